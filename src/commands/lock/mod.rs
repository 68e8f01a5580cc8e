//! The lock commands.

mod eviction;
mod holding;
mod info;
mod state;
mod steps;
mod strays;

pub use state::on_event;
pub use steps::{DATA_TYPE, SEEKERS};

use crate::host::Command;

pub const COMMANDS: &[Command] = &[holding::ACQUIRE, holding::RELEASE, holding::RENEW, info::INFO];
