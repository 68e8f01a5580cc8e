//! The cache commands. Each parses its call and runs one step of the domain's machine (`steps.rs`).

mod answer;
mod entry;
mod groups;
mod hot_keys;
mod info;
mod read;
mod state;
mod steps;
mod write;

pub use entry::DATA_TYPE;
pub use groups::group_lines;
pub use steps::READERS;

use crate::host::Command;

pub const COMMANDS: &[Command] = &[
    read::GET_OR_EXPIRE,
    write::FILL,
    write::ABSENT,
    write::FAIL,
    write::SET,
    read::GET,
    write::MARK_STALE,
    info::INFO,
    hot_keys::HOT_KEYS,
    groups::RESET,
];
