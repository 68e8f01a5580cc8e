//! A throwaway server on loopback, with the `SET NX` lock's script loaded.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::connection::{Connection, Reply};
use crate::work::SCRIPTS;

const POLL: Duration = Duration::from_millis(5);

pub struct Server {
    pub connection: Connection,
    replica: Option<Box<Server>>,
    process: Process,
    setup: Setup,
}

struct Process(Child);

impl Process {
    fn kill(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a server keeps through a restart.
struct Setup {
    binary: PathBuf,
    module: Option<PathBuf>,
    port: u16,
    io_threads: u8,
    directory: TempDir,
}

impl Setup {
    async fn launch(&self) -> Result<(Process, Connection)> {
        let (log, port) = (self.directory.path().join("log"), self.port);
        let mut command = Command::new(&self.binary);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        // Not `local`: Redis 8 would look up the client's address whenever a module asks for its context's
        // flags, which RedisBloom does for every item.
        command.args(["--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0"]);
        command.args(["--auto-aof-rewrite-percentage", "0", "--dir"]).arg(self.directory.path());
        command.args(["--io-threads", &self.io_threads.to_string()]);
        // A replica that falls behind while keys are prepared must not be dropped.
        command.args(["--client-output-buffer-limit", "replica", "0", "0", "0"]);
        if let Some(module) = &self.module {
            command.arg("--loadmodule").arg(module);
        }
        let child = command.stdout(File::create(&log)?).spawn();
        let mut process = Process(child.with_context(|| format!("cannot run {}", self.binary.display()))?);

        let mut connection = loop {
            if let Some(status) = process.0.try_wait()? {
                let log = fs::read_to_string(log)?;
                bail!("the server stopped ({status}): {}", log.lines().last().unwrap_or_default().trim());
            }
            if let Ok(mut connection) = Connection::open(port).await
                && let Ok(info) = connection.info("server").await
            {
                // Rows flush their server, so it must not be a stranger that took the port first.
                ensure!(info.number("process_id")? == f64::from(process.0.id()), "port {port} is taken");
                if connection.info("persistence").await?.number("loading")? == 0.0 {
                    break connection;
                }
            }
            sleep(POLL).await;
        };
        for (_, script) in SCRIPTS {
            connection.call(&["SCRIPT", "LOAD", script]).await?;
        }
        Ok((process, connection))
    }
}

impl Server {
    pub async fn start(binary: &Path, module: Option<&Path>, io_threads: u8) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let directory = tempfile::tempdir()?;
        let setup =
            Setup { binary: binary.into(), module: module.map(Path::to_owned), port, io_threads, directory };
        let (process, connection) = setup.launch().await?;
        Ok(Self { connection, replica: None, process, setup })
    }

    /// Kills the server, and starts it from its last snapshot.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.kill();
        (self.process, self.connection) = self.setup.launch().await?;
        Ok(())
    }

    /// Kills the server, and goes on with its replica.
    pub async fn fail_over(&mut self) -> Result<()> {
        *self = *self.replica.take().context("no replica to promote")?;
        self.connection.call(&["REPLICAOF", "NO", "ONE"]).await.map(drop)
    }

    pub fn port(&self) -> u16 {
        self.setup.port
    }

    pub async fn connect(&self) -> Result<Connection> {
        Connection::open(self.setup.port).await
    }

    pub async fn connect_many(&self, count: usize) -> Result<Vec<Connection>> {
        let mut connections = Vec::new();
        // In small groups, each accepted before the next, or the listen queue overflows.
        while connections.len() < count {
            let group = (connections.len()..count).take(100).map(|_| async {
                let mut connection = self.connect().await?;
                connection.call(&["PING"]).await?;
                anyhow::Ok(connection)
            });
            connections.extend(try_join_all(group).await?);
        }
        Ok(connections)
    }

    pub async fn attach_replica(&mut self) -> Result<()> {
        let mut replica = Self::start(&self.setup.binary, self.setup.module.as_deref(), 1).await?;
        replica.connection.call(&["REPLICAOF", "127.0.0.1", &self.setup.port.to_string()]).await?;
        // The primary counts it as online before it has loaded the snapshot.
        replica.await_field("replication", "master_link_status", "up").await?;
        self.replica = Some(Box::new(replica));
        self.await_field("replication", "slave0", "state=online").await?;
        self.await_replica().await
    }

    pub async fn await_replica(&mut self) -> Result<()> {
        if self.replica.is_some() {
            let replicas = self.connection.call(&["WAIT", "1", "30000"]).await?;
            ensure!(replicas == Reply::Integer(1), "the replica fell behind");
        }
        Ok(())
    }

    pub async fn turn_on_aof(&mut self) -> Result<()> {
        self.connection.call(&["CONFIG", "SET", "appendonly", "yes"]).await?;
        self.await_field("persistence", "aof_rewrite_in_progress", "0").await
    }

    /// After a flush, cachewall frees its index of tags bit by bit.
    pub async fn await_empty_tag_index(&mut self) -> Result<()> {
        while self
            .connection
            .info("cachewall")
            .await?
            .text("cachewall_tagged_keys")
            .is_some_and(|keys| keys != "0")
        {
            sleep(POLL).await;
        }
        Ok(())
    }

    pub async fn await_blocked(&mut self, clients: usize) -> Result<()> {
        let start = Instant::now();
        while self.connection.info("clients").await?.number("blocked_clients")? != clients as f64 {
            ensure!(start.elapsed().as_secs() < 60, "not all {clients} clients came to wait");
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn await_field(&mut self, section: &str, field: &str, part: &str) -> Result<()> {
        while !self.connection.info(section).await?.text(field).is_some_and(|text| text.contains(part)) {
            sleep(POLL).await;
        }
        Ok(())
    }

    /// User and system time of all the server's threads so far.
    pub async fn cpu_seconds(&mut self) -> Result<f64> {
        let info = self.connection.info("cpu").await?;
        Ok(info.number("used_cpu_user")? + info.number("used_cpu_sys")?)
    }

    /// Closes the other connections first, so that their buffers do not count.
    pub async fn used_bytes(&mut self) -> Result<f64> {
        self.connection.call(&["CLIENT", "KILL", "TYPE", "normal"]).await?;
        self.connection.info("memory").await?.number("used_memory")
    }

    pub async fn has_command(&mut self, name: &str) -> Result<bool> {
        Ok(self.connection.call(&["COMMAND", "INFO", name]).await? != Reply::Array(vec![Reply::Null]))
    }

    pub async fn version(&mut self) -> Result<String> {
        let info = self.connection.info("server").await?;
        Ok(match info.text("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", info.text("redis_version").context("INFO has no version")?),
        })
    }
}
