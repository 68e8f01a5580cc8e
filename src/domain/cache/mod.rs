//! The cache: what an entry holds, who may reload it, and how the database is spared.
//!
//! Every command and timer is one [`Step`] on one key. Start there.

mod age;
mod answer;
mod entry;
mod forgotten;
mod groups;
mod hot_keys;
mod leases;
mod packed;
mod popularity;
mod purge_log;
mod record;
mod settling;
mod state;
mod step;
mod tags;
mod tail;
#[cfg(test)]
mod tests;

pub use age::{Age, Life, View};
pub use answer::{Answer, Status};
pub use groups::{BreakerRule, Ending, Group, GroupAsk, Groups, Woken};
pub use hot_keys::HotKeys;
pub use packed::{Glance, Packed};
pub use state::Cache;
pub use step::{Cause, Changed, Failure, Found, Outcome, Purge, Reading, Request, Step, Stored, Write};
pub use tags::{Member, Membership, Sweep, TagList, Tags};
