//! The cache: what an entry holds, who may reload it, and how the database is spared.

mod age;
mod breaker;
mod entry;
mod groups;
mod hot_keys;
mod leases;
mod read;
#[cfg(test)]
mod tests;

pub use age::Age;
pub use breaker::BreakerRule;
pub use entry::{Entry, Head, View};
pub use groups::{Ending, GroupAsk, Groups};
pub use hot_keys::HotKeys;
pub use read::{Decision, Hindrance, Need, Reading};
