//! The configuration that every server of a run starts from, named by `CACHEWALL_SETUP`.
//! A test's own lines come later, so they win.

use std::process::Command;
use std::sync::LazyLock;

use super::server_binary;

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// The server's own defaults.
    Default,
    /// I/O threads and an AOF.
    Production,
    /// The same, and Valkey uses its threads for every command instead of only under load. They spin, so
    /// without a free core for each a round trip takes over 10 ms.
    Awake,
}

impl Setup {
    pub fn of_this_run() -> Self {
        match std::env::var("CACHEWALL_SETUP").unwrap_or_default().as_str() {
            "" | "default" => Self::Default,
            "production" => Self::Production,
            "awake" => Self::Awake,
            other => panic!("CACHEWALL_SETUP is default, production or awake, not {other}"),
        }
    }

    pub fn config(self) -> Vec<&'static str> {
        // Redis 7.0 threads only its writes unless told otherwise; the later servers ignore that setting.
        let production = ["io-threads 4", "io-threads-do-reads yes", "appendonly yes"];
        match self {
            Self::Default => Vec::new(),
            Self::Awake if *IS_VALKEY => [&production[..], &["io-threads-always-active yes"]].concat(),
            Self::Production | Self::Awake => production.to_vec(),
        }
    }
}

static IS_VALKEY: LazyLock<bool> = LazyLock::new(|| {
    let version = Command::new(server_binary()).arg("--version").output();
    version.is_ok_and(|version| version.stdout.starts_with(b"Valkey"))
});
