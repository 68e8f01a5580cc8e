//! The filter commands, and what the cache asks of a filter.
//!
//! `BF.*` and `CF.*` take and answer what RedisBloom's do, down to the texts of its errors and the order in which
//! it checks for them, so they parse their own arguments.
//!
//! A write does all that can fail first. Then it changes the key, replicates and notifies.
//!
//! Replicas decide nothing. A new filter reaches them as the first chunk of its dump, which has its seed, and
//! an add as the items that the primary stored. A mark follows them as a chunk of its own.

pub mod bloom;
mod budget;
pub mod counting;
pub mod cuckoo;
mod dump;
mod guard;
mod items;
mod syntax;
mod trust;
mod value;

pub use guard::{reply_info, rules_out};

use crate::host::Command;

pub const COMMANDS: &[Command] = &[trust::TRUST];
