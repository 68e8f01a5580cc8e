//! Locks and latches. An exclusive lock, a read-write lock and a semaphore are one state machine: holders
//! and an admission rule.

mod holder;
mod holders;
mod latch;
mod older;
mod pressure;
mod set_aside;
#[cfg(test)]
mod simulation;
mod state;
mod step;
#[cfg(test)]
mod tests;

pub use holder::{Ask, Holder, Mode};
pub use latch::Latch;
pub use pressure::{Census, Fate, Pressure};
pub use set_aside::{Memory, SetAside};
pub use state::{Change, Lock};
pub use step::{Acquired, Cause, Outcome, Step};
