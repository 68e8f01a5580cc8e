//! The cache: what an entry holds, who may reload it, and how the database is spared.
//!
//! Every command and timer is one [`Step`] on one key. Start there.

mod age;
mod answer;
mod entry;
mod groups;
mod hot_keys;
mod leases;
mod packed;
mod popularity;
mod record;
mod step;
#[cfg(test)]
mod tests;

pub use age::{Age, Life, View};
pub use answer::{Answer, Status};
pub use groups::{BreakerRule, Ending, Group, GroupAsk, Groups, Woken};
pub use hot_keys::HotKeys;
pub use packed::{Glance, Packed};
pub use step::{Cause, Changed, Failure, Found, Outcome, Reading, Request, Step, Write};

/// What one node keeps beside its keyspace.
pub struct Cache {
    pub groups: Groups,
}

impl Cache {
    pub fn new(seed: u64) -> Self {
        Self { groups: Groups::new(seed) }
    }
}
