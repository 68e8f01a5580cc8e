//! The lock commands.

mod eviction;
mod holding;
mod info;
mod strays;
mod turns;

pub use eviction::on_event;
pub use turns::{KIND, SEEKERS};

use crate::host::Command;

pub const COMMANDS: &[Command] = &[holding::ACQUIRE, holding::RELEASE, holding::RENEW, info::INFO];
