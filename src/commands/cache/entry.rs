//! An entry under its key.

use super::READERS;
use crate::commands::NUMBERS;
use crate::domain::cache::Packed;
use crate::domain::key::Db;
use crate::host::{Arrival, Ctx, DataType, Layout, Str, Value};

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

    fn arrived(&mut self, ctx: &Ctx, db: Db, name: &Str, _: Arrival) {
        NUMBERS.with(ctx, |numbers| numbers.observe(self.entry().newest_lease()));
        READERS.recheck_soon(ctx, db, name.bytes());
    }
}

fn unlinked(block: &mut [u8], ctx: &Ctx, db: Db, name: &Str) {
    Packed::unlink(block);
    READERS.recheck_soon(ctx, db, name.bytes());
}
