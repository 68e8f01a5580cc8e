//! An entry under its key.

use super::state::{FREED, with_cache};
use super::{READERS, sweeps};
use crate::commands::NUMBERS;
use crate::domain::cache::Packed;
use crate::domain::key::{Db, KeyId};
use crate::host::{Arrival, Ctx, DataType, Layout, Result, Str, Value};

pub static DATA_TYPE: DataType = DataType::journaled::<Packed>(c"cw-entry-");

impl Value for Packed {
    const LAYOUT: Layout<Self> = Layout::block(unlinked);

    #[inline]
    fn data_type() -> &'static DataType {
        &DATA_TYPE
    }

    fn heap_bytes(&self) -> usize {
        self.bytes()
    }

    fn replaying(&mut self, ctx: &Ctx, replay: impl FnOnce(&mut Self) -> Result) -> Result {
        let before = self.membership();
        replay(self)?;
        if let Some(before) = before.filter(|_| self.member().is_none()) {
            with_cache(ctx, |cache| cache.index.release(&before));
        }
        Ok(())
    }

    fn arrived(&mut self, ctx: &Ctx, db: Db, name: &Str, arrival: Arrival) {
        NUMBERS.with(ctx, |numbers| numbers.observe(self.entry().newest_lease()));
        READERS.recheck_soon(ctx, db, name.bytes());
        if self.tags().is_empty() {
            return;
        }
        with_cache(ctx, |cache| cache.enrol(&KeyId::new(db, name.bytes()), self));
        if arrival == Arrival::Moved
            && ctx.is_primary()
            && let Some((sweep, purge)) = with_cache(ctx, |cache| cache.catch_up(db, self, ctx.now()))
        {
            sweeps::run_unasked(ctx, sweep, purge);
        }
    }

    /// A copy shares the fate of an original that is waiting for its turn in a purge. The record of purges
    /// cannot tell: it goes by the database's number, and by the last minute.
    fn copied_from(&mut self, original: &Self, ctx: &Ctx, db: Db) {
        if let Some(is_soft) = original.member().and_then(|member| sweeps::will_purge(ctx, member))
            && let Some((sweep, purge)) =
                with_cache(ctx, |cache| cache.purge_arrival(db, self, is_soft, ctx.now()))
        {
            sweeps::run_unasked(ctx, sweep, purge);
        }
    }

    fn freed(self) {
        if let Some(membership) = self.membership()
            && let Ok(mut freed) = FREED.lock()
        {
            freed.push(membership);
        }
    }
}

fn unlinked(block: &mut [u8], ctx: &Ctx, db: Db, name: &Str) {
    with_cache(ctx, |cache| Packed::unlink(block, &mut cache.index));
    READERS.recheck_soon(ctx, db, name.bytes());
}
