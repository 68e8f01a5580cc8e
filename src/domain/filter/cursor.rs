//! SCANDUMP's iterator: the number of a chunk, and above it a check of the filter's state when the dump began.

use super::hash::mix;

/// With the bit that tells the two checks apart, this keeps an iterator exact in Lua and JavaScript.
const CHECK_BITS: u32 = 20;

/// The chunks that are still to come would not fit those already given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Changed;

/// The filter that is being dumped, as it is now.
#[derive(Clone, Copy, Debug)]
pub struct Dumped {
    pub stamp: u64,
    /// Only if it has a mark.
    pub epoch: Option<u64>,
}

impl Dumped {
    fn plain_check(self) -> i64 {
        (self.stamp % ((1 << CHECK_BITS) - 1) + 1) as i64
    }

    /// A dump that opened with a mark must not go on in another epoch. After a failover or a RESTORE the filter
    /// has the same stamp, but may lack items that the mark covers.
    fn marked_check(self) -> Option<i64> {
        Some(1 << CHECK_BITS | (mix(self.stamp ^ mix(self.epoch?)) % (1 << CHECK_BITS)) as i64)
    }
}

/// The number of the chunk that came with this iterator.
pub fn chunk_number(iterator: i64) -> u32 {
    if iterator < 0 { u32::MAX } else { iterator as u32 }
}

/// The iterator of the next chunk, if there can be one. An iterator that is only a number is not checked.
pub fn advance(iterator: i64, filter: Dumped) -> Result<Option<i64>, Changed> {
    let Some(next) = chunk_number(iterator).checked_add(1) else { return Ok(None) };
    let (mut check, plain, marked) = (iterator >> 32, filter.plain_check(), filter.marked_check());
    if check != 0 && check != plain && Some(check) != marked {
        return Err(Changed);
    }
    if check == 0 || chunk_number(iterator) == 0 {
        check = marked.unwrap_or(plain);
    }
    Ok(Some(check << 32 | i64::from(next)))
}
