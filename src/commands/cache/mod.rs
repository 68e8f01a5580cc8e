//! The cache commands.

mod answer;
mod entry;
mod groups;
mod hot_keys;
mod info;
mod leasing;
mod read;
mod write;

pub use entry::KIND;
pub use groups::group_lines;
pub use leasing::READERS;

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
];
