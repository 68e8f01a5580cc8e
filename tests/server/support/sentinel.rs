//! One Sentinel that watches a primary, with its periods cut from seconds to milliseconds.

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Client, Server, free_port, server_binary, wait_until};

/// Dropping it kills the process.
pub struct Sentinel {
    port: u16,
    process: Child,
    folder: TempDir,
}

impl Sentinel {
    /// Returns once it knows of a replica. It is too patient to fail over unasked.
    pub fn watch(primary: &Server) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let config = folder.path().join("sentinel.conf");
        std::fs::write(&config, format!("port {port}\nbind 127.0.0.1\nlogfile sentinel.log\n")).unwrap();
        let mut command = Command::new(server_binary());
        command.arg(config).arg("--sentinel").current_dir(folder.path()).stdin(Stdio::null());
        let sentinel = Self { port, process: command.spawn().unwrap(), folder };
        wait_until("the Sentinel starts", || sentinel.log().contains("Sentinel ID"));

        let mut client = sentinel.client();
        client.ok("SENTINEL DEBUG info-period 100 ping-period 100 publish-period 100 tilt-period 100");
        client.ok(format!("SENTINEL MONITOR main 127.0.0.1 {} 1", primary.port));
        client.ok("SENTINEL SET main failover-timeout 2000");
        wait_until("the Sentinel finds the replica", || sentinel.log().contains("+slave"));
        sentinel
    }

    /// Returns once the replica is promoted. On a busy machine an attempt can be refused or given up.
    pub fn fail_over(&self) {
        let mut client = self.client();
        wait_until("the Sentinel promotes the replica", || {
            let is_promoted = self.has_promoted();
            if !is_promoted {
                client.call("SENTINEL FAILOVER main");
            }
            is_promoted
        });
    }

    /// Lets it notice by itself that the primary is dead, and returns once the replica is promoted.
    pub fn await_failover(&self) {
        self.client().ok("SENTINEL SET main down-after-milliseconds 500");
        wait_until("the Sentinel promotes the replica", || self.has_promoted());
        self.client().ok("SENTINEL SET main down-after-milliseconds 60000");
    }

    fn has_promoted(&self) -> bool {
        self.log().contains("+promoted-slave")
    }

    fn client(&self) -> Client {
        Client::connect(self.port).expect("the Sentinel accepts a connection")
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("sentinel.log")).unwrap_or_default()
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
