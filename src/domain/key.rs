//! The identity of a key, for state that is kept beside the keyspace.

use crc::{CRC_16_XMODEM, Crc};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A user's bytes, inline up to the length of a UUID in text.
pub type Name = SmallVec<u8, 40>;

pub type Db = i32;

/// A value that is one block of bytes leaves its first few to the host, which notes the block's length there.
pub const BLOCK_LENGTH_BYTES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId {
    pub db: Db,
    pub name: Name,
}

impl KeyId {
    pub fn new(db: Db, name: &[u8]) -> Self {
        Self { db, name: Name::from(name) }
    }

    /// Where this key's value is after `SWAPDB first second`.
    pub fn swapped(&self, first: Db, second: Db) -> Self {
        let db = match self.db {
            db if db == first => second,
            db if db == second => first,
            db => db,
        };
        Self::new(db, &self.name)
    }
}

/// The heap memory behind a name, for `MEMORY USAGE`.
pub fn spilled_bytes(name: &Name) -> usize {
    if name.spilled() { name.capacity() } else { 0 }
}

/// For state that goes by a key or a tag without keeping its name. Each database has hashes of its own.
#[inline]
pub fn hash_in(db: Db, name: &[u8], seed: u64) -> u64 {
    xxh3_64_with_seed(name, seed.wrapping_add(db as u64))
}

/// The part of a name that decides its slot in a cluster, if its braces mark one.
pub fn hash_tag(name: &[u8]) -> Option<&[u8]> {
    let inside = &name[name.iter().position(|byte| *byte == b'{')? + 1..];
    Some(&inside[..inside.iter().position(|byte| *byte == b'}')?]).filter(|tag| !tag.is_empty())
}

/// Redis 7.0 has no function for this.
pub fn slot(name: &[u8]) -> u16 {
    static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
    CRC.checksum(hash_tag(name).unwrap_or(name)) % 16_384
}
