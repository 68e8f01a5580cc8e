//! The commands, each declared beside its handler.

pub mod cache;
pub mod filter;
pub mod latch;
pub mod lock;
pub mod rate;

use crate::domain::sequence::Sequence;
use crate::host::{Ctx, Global};

/// Leases and fences come from one sequence.
static NUMBERS: Global<Sequence> = Global::new(Sequence::new());

/// Lends out the sequence to draw from.
#[inline]
fn draw_numbers<T>(ctx: &Ctx, draw: impl FnOnce(&mut Sequence) -> T) -> T {
    NUMBERS.with(ctx, |numbers| {
        numbers.catch_up(ctx.clock());
        draw(numbers)
    })
}
