//! The commands, each declared beside its handler.

pub mod cache;
pub mod filter;
pub mod latch;
pub mod lock;
pub mod rate;

use crate::domain::sequence::Sequence;
use crate::host::Global;

/// Leases and fences come from one sequence.
static NUMBERS: Global<Sequence> = Global::new(Sequence::new());
