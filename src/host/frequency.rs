//! What the server's eviction policies go by.
//!
//! LFU takes first what is new and seldom read, which describes a pending miss, a ban and a shut latch. So such
//! a key gets the highest frequency there is.

use super::timer::Timer;
use super::{API_OK, Ctx, Held, Key, OwnedStr, Value};
use crate::domain::key::KeyId;
use crate::domain::time::Instant;

impl Key<'_> {
    /// The server's LFU counter. `None` under another policy, and for a missing key.
    #[inline]
    pub fn frequency(&self) -> Option<u8> {
        let mut counter = -1;
        // SAFETY: the key is open, and exists.
        let is_known =
            self.has_frequency() && unsafe { api!(RedisModule_GetLFU)(self.raw(), &mut counter) } == API_OK;
        counter.try_into().ok().filter(|_| is_known)
    }

    /// Under other policies than LFU it does nothing.
    pub fn set_frequency(&mut self, counter: u8) {
        if self.has_frequency() {
            // SAFETY: the key is open, and exists.
            unsafe { api!(RedisModule_SetLFU)(self.raw(), counter.into()) };
        }
    }

    /// Makes the key the last choice of the LFU policies.
    pub fn mark_hottest(&mut self) {
        self.set_frequency(u8::MAX);
    }

    #[inline]
    fn has_frequency(&self) -> bool {
        self.ctx().evicts_by_frequency() && self.exists()
    }

    #[inline]
    pub(super) fn shelter<T: Value>(&mut self) {
        if self.ctx().evicts_by_frequency()
            && matches!(self.held::<T>(), Ok(Held::Value(value)) if value.needs_shelter(self.ctx()))
        {
            self.mark_hottest();
        }
    }
}

/// For a value that is not under its key yet.
pub(super) fn shelter_soon<T: Value>(ctx: &Ctx, key: KeyId) {
    Timer::at(ctx, Instant::PAST, move |ctx| {
        if ctx.select(key.db) {
            ctx.read(&OwnedStr::new(&key.name)).shelter::<T>();
        }
    })
    .detach();
}
