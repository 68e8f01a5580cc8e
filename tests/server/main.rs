//! Tests against real servers on loopback, each test with its own.
//!
//! `CACHEWALL_SERVER` names the server binary (default: `redis-server` on the PATH), and `CACHEWALL_MODULE`
//! the module (default: the one that Cargo built with these tests). `CACHEWALL_SETUP=production` gives every
//! server I/O threads and an AOF.

mod bad_input;
mod cache;
mod cluster;
mod command_table;
mod failover;
mod filter;
mod followers;
mod io_threads;
mod latch;
mod lock;
mod manual;
mod monitoring;
mod rate;
mod recipes;
mod sameness;
mod scripts;
mod server_features;
mod settings;
mod soak;
mod stored_data;
pub mod support;
mod timers;
mod upgrade;
mod versions;
