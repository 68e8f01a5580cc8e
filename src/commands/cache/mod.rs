//! The cache commands. Each parses its call and runs one step of the domain's machine (`steps.rs`).

mod answer;
mod entry;
mod groups;
mod hot_keys;
mod info;
mod page;
mod purge;
mod read;
mod state;
mod steps;
mod sweeps;
mod write;

pub use entry::DATA_TYPE;
pub use state::{info_lines, on_event};
pub use steps::READERS;

use crate::host::Command;

pub const COMMANDS: &[Command] = &[
    read::GET_OR_EXPIRE,
    write::FILL,
    write::ABSENT,
    write::FAIL,
    write::SET,
    read::GET,
    page::MGET,
    purge::MARK_STALE,
    purge::PURGE,
    purge::PURGE_TAGS,
    info::INFO,
    hot_keys::HOT_KEYS,
    groups::RESET,
];
