//! cachewall: a Redis module that keeps a database alive behind a cache.
//!
//! A command flows one way: [`host`] hands it the server's bytes, its handler in `commands` parses them and
//! runs a transition of [`domain`], and the host replicates the change and writes the reply.

mod commands;
mod counters;
pub mod domain;
pub mod host;
#[cfg(test)]
mod manual;
mod settings;

use commands::{cache, filter, latch, lock, rate};

pub static MODULE: host::Module = host::Module {
    name: c"cachewall",
    commands: &[
        cache::COMMANDS,
        filter::COMMANDS,
        lock::COMMANDS,
        latch::COMMANDS,
        rate::COMMANDS,
        filter::bloom::COMMANDS,
        filter::cuckoo::COMMANDS,
        filter::counting::COMMANDS,
        &[host::APPLY, host::PROBE],
    ],
    data_types: &[
        &cache::DATA_TYPE,
        &lock::DATA_TYPE,
        &latch::DATA_TYPE,
        &rate::DATA_TYPE,
        &filter::bloom::DATA_TYPE,
        &filter::cuckoo::DATA_TYPE,
        &filter::counting::DATA_TYPE,
    ],
    settings: settings::ALL,
    short_names: &settings::SHORT_NAMES,
    counters: counters::ALL,
    more_info: cache::info_lines,
    rooms: &[&cache::READERS, &lock::SEEKERS, &latch::WATCHERS],
    on_event: &[cache::on_event, lock::on_event],
};

export_module!(MODULE);
