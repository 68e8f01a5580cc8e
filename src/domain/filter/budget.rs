//! How much memory a filter may take.

use super::Refusal;

/// Decides whether a filter may take `more` bytes and so reach `total`: `budget(total, more)`. It is asked only
/// when a filter is made or grows, so other adds work when memory is full.
pub type Budget<'a> = &'a dyn Fn(u64, u64) -> Result<(), Refusal>;

/// The [`Budget`] for changes that a primary has already accepted.
pub fn unlimited(_total: u64, _more: u64) -> Result<(), Refusal> {
    Ok(())
}

/// What a client's filter is held to.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    pub max_filter_bytes: u64,
    pub maxmemory: Option<u64>,
    /// The share of `maxmemory` that is in use. It may be above 1.
    pub used_share: f64,
}

impl MemoryLimits {
    /// `can_evict` says whether the server can free memory by evicting, which is costly to find out.
    pub fn allow(self, total: u64, more: u64, can_evict: impl FnOnce() -> bool) -> Result<(), Refusal> {
        if total > self.max_filter_bytes {
            return Err(Refusal::TooLarge);
        }
        let Some(maxmemory) = self.maxmemory else { return Ok(()) };
        let is_free = more as f64 <= maxmemory as f64 * (1.0 - self.used_share);
        // A cache that evicts is always full, and its filters must still grow, but not push out everything else.
        if is_free || total <= maxmemory / 2 && can_evict() { Ok(()) } else { Err(Refusal::NoMemory) }
    }
}
