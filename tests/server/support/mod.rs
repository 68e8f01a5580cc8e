//! Servers, clients and waiting, for all tests.

pub mod calls;
mod client;
mod cluster;
mod fixtures;
mod network;
mod reply;
mod scene;
mod sentinel;
mod server;
mod setup;
mod specimens;
mod stored;

use std::time::{Duration, Instant};

pub use calls::Call;
pub use client::{Client, Words};
pub use cluster::{Cluster, Move, Routed};
pub use fixtures::compile_fixture;
pub use network::Network;
pub use reply::{Read, Reply};
pub use scene::Scene;
pub use sentinel::Sentinel;
pub use server::{Server, free_port, module_path, server_binary};
pub use setup::Setup;
pub use specimens::SPECIMENS;
pub use stored::parse_calls;

/// How long anything may take before a test gives up. It is generous because machines are busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks again and again until `attempt` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
