//! The storage of every filter: cache lines, allocated fallibly, with the same bytes on every platform.

use bytemuck::{Pod, Zeroable};

use super::{Budget, Refusal};

pub(super) const LINE_BYTES: usize = 64;
/// No table is longer (64 TiB), which keeps every sum of sizes far from overflow.
pub(super) const MAX_LINES: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine(pub [u8; LINE_BYTES]);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Table(pub(super) Vec<CacheLine>);

impl Table {
    /// An empty table for a filter that already has `others`.
    pub(super) fn beside(others: &[Table], lines: usize, budget: Budget) -> Result<Self, Refusal> {
        let more = lines as u64 * LINE_BYTES as u64;
        budget(bytes(others) as u64 + more, more)?;
        bytemuck::try_zeroed_vec(lines).map(Self).map_err(|()| Refusal::NoMemory)
    }

    /// Appends whole lines to a table that will end `lines` long. It takes memory in steps of eight times what
    /// it holds, so a header's claim costs nothing until data backs it, and a seventh of the data is moved twice.
    pub(super) fn extend(&mut self, data: &[u8], lines: usize) -> Result<(), Refusal> {
        let needed = self.0.len() + data.len() / LINE_BYTES;
        if needed > self.0.capacity() {
            let mut step = lines;
            while step / 8 >= needed {
                step /= 8;
            }
            self.0.try_reserve_exact(step - self.0.len()).map_err(|_| Refusal::NoMemory)?;
        }
        self.0.extend(
            data.as_chunks::<LINE_BYTES>()
                .0
                .iter()
                .map(|line| bytemuck::pod_read_unaligned::<CacheLine>(line)),
        );
        Ok(())
    }

    pub(super) fn try_clone(&self) -> Result<Self, Refusal> {
        let mut copy = Self::default();
        copy.extend(self.cells(), self.0.len())?;
        Ok(copy)
    }

    #[inline]
    pub(super) fn cells<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline]
    pub(super) fn cells_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

pub(super) fn bytes(tables: &[Table]) -> usize {
    tables.iter().map(|table| table.0.capacity() * LINE_BYTES).sum()
}

/// The length of a table that holds `bytes`, if there can be one.
pub(super) fn lines_for(bytes: u128) -> Option<usize> {
    let lines = bytes.div_ceil(LINE_BYTES as u128);
    usize::try_from(lines).ok().filter(|_| lines <= MAX_LINES.into())
}
