//! A server process with the module, in a folder of its own.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Client, Reply, Setup, wait_for, wait_until};

pub fn server_binary() -> PathBuf {
    std::env::var_os("CACHEWALL_SERVER").map_or("redis-server".into(), PathBuf::from)
}

pub fn module_path() -> PathBuf {
    let beside_tests = || std::env::current_exe().unwrap().with_file_name(LIBRARY);
    std::path::absolute(std::env::var_os("CACHEWALL_MODULE").map_or_else(beside_tests, PathBuf::from))
        .unwrap()
}

const LIBRARY: &str = if cfg!(target_os = "macos") { "libcachewall.dylib" } else { "libcachewall.so" };

/// From below the ephemeral range, so that no outgoing connection takes it while its server restarts.
pub fn free_port() -> u16 {
    use rand::RngExt;
    let mut rng = rand::make_rng::<rand::rngs::SmallRng>();
    let mut ports = std::iter::repeat_with(|| rng.random_range(10_000..32_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Dropping it kills the server, and fails the test if the server had crashed or the module had panicked.
pub struct Server {
    pub port: u16,
    folder: TempDir,
    process: Child,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// With further lines of configuration.
    #[track_caller]
    pub fn with(config: &[&str]) -> Self {
        let load = format!("loadmodule {:?}", module_path());
        Self::launch(&[&[load.as_str()], config].concat()).unwrap_or_else(|log| panic!("no start:\n{log}"))
    }

    /// With an AOF that holds every write by the time it is answered.
    pub fn durable() -> Self {
        Self::with(&["appendonly yes", "appendfsync always"])
    }

    /// Loads only the modules that `config` names. If the server does not start, this gives its log.
    pub fn launch(config: &[&str]) -> Result<Self, String> {
        loop {
            let (folder, port) = (TempDir::new().unwrap(), free_port());
            let base = [
                &format!("port {port}"),
                "bind 127.0.0.1",
                "save \"\"",
                "enable-debug-command yes",
                "enable-module-command yes",
                "repl-diskless-sync-delay 0",
            ];
            let lines = [&base[..], &Setup::of_this_run().config(), config].concat();
            std::fs::write(folder.path().join("server.conf"), lines.join("\n") + "\n").unwrap();
            let mut server = Self { port, process: spawn(folder.path()), folder };
            match server.await_start(0) {
                Ok(()) => return Ok(server),
                // Another test took the port first.
                Err(log) if log.contains("Address already in use") => {}
                Err(log) => return Err(log),
            }
        }
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).expect("the server accepts a connection")
    }

    pub fn clients(&self, count: usize) -> Vec<Client> {
        (0..count).map(|_| self.client()).collect()
    }

    /// A client that has sent `command` and is now blocked in the module, behind those blocked before.
    #[track_caller]
    pub fn blocked(&self, command: impl super::Words) -> Client {
        let (mut client, mut observer) = (self.client(), self.client());
        let before = observer.counter("waiters");
        client.send(command);
        observer.await_waiters(before + 1);
        client
    }

    /// Sends a command that works in slices, runs `meanwhile` right after the first, and leaves writes paused.
    /// It gives a connection with which to end the pause.
    #[track_caller]
    pub fn interrupt(&self, caller: &mut Client, command: &str, meanwhile: &[&str]) -> Client {
        const PAUSE: &str = "CLIENT PAUSE 600000 WRITE";
        let (mut admin, mut other) = (self.client(), self.client());
        // A pause lines the two up, since the server takes them up again in the order in which they came.
        other.pipeline([&["MULTI", "PUBLISH nobody nothing"], meanwhile, &[PAUSE]].concat());
        admin.ok(PAUSE);
        caller.send(command);
        wait_until("the caller is held", || admin.statistic("blocked_clients") == 1);
        other.send("EXEC");
        wait_until("the other client is held", || admin.statistic("blocked_clients") == 2);
        admin.ok("CLIENT UNPAUSE");
        let replies = other.receive();
        assert!(!replies.items().iter().any(Reply::is_error), "{replies:?}");
        assert_eq!(admin.statistic("blocked_clients"), 1, "the command took only one slice");
        admin
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder().join("server.log")).unwrap_or_default())
            .into_owned()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Kills the server and starts it again on the same port and files.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        let logged = self.log().len();
        self.process = spawn(self.folder.path());
        self.await_start(logged).unwrap_or_else(|log| panic!("no restart:\n{log}"));
    }

    /// Starts a replica of this server and waits until it has caught up.
    pub fn replica(&self, config: &[&str]) -> Self {
        let follow = format!("replicaof 127.0.0.1 {}", self.port);
        let replica = Self::with(&[&[follow.as_str()], config].concat());
        replica.catch_up_with(self);
        replica
    }

    /// Waits until this replica has applied all that `primary` has done so far.
    #[track_caller]
    pub fn catch_up_with(&self, primary: &Self) {
        let (mut client, mut primary) = (self.client(), primary.client());
        wait_until("the replica is linked", || client.info("master_link_status") == "up");
        // Until the primary has reaped the child that sent the snapshot, it refuses SAVE and DEBUG RELOAD.
        wait_until("the snapshot is over", || primary.statistic("rdb_bgsave_in_progress") == 0);
        // A primary holds its stream back until the first acknowledgement, which this asks for.
        primary.call("WAIT 1 1");
        let offset = primary.statistic("master_repl_offset");
        wait_until("the replica catches up", || client.statistic("slave_repl_offset") >= offset);
    }

    /// Ends this replica's link once it has caught up.
    pub fn promote(&self, primary: &Self) {
        self.catch_up_with(primary);
        self.client().ok("REPLICAOF NO ONE");
    }

    /// Rewrites the AOF and waits for that to finish.
    pub fn rewrite_aof(&self) {
        let mut client = self.client();
        let is_idle = |client: &mut Client| {
            client.statistic("aof_rewrite_in_progress") + client.statistic("aof_rewrite_scheduled") == 0
        };
        wait_until("no AOF rewrite runs", || is_idle(&mut client));
        client.ok("BGREWRITEAOF");
        wait_until("the AOF is rewritten", || is_idle(&mut client));
        assert_eq!(client.info("aof_last_bgrewrite_status"), "ok");
    }

    pub fn digest(&self) -> Reply {
        self.client().ok("DEBUG DIGEST")
    }

    pub fn is_valkey(&self) -> bool {
        self.client().ok("INFO server").text().contains("valkey_version")
    }

    /// The oldest supported server, which lacks some of the module API.
    pub fn is_redis_7_0(&self) -> bool {
        self.client().info("redis_version").starts_with("7.0.")
    }

    pub fn is_before_7_4(&self) -> bool {
        let version = self.client().info(if self.is_valkey() { "valkey_version" } else { "redis_version" });
        version.starts_with("7.0.") || version.starts_with("7.2.")
    }

    /// Goes by the log, so that nothing is sent to a port before it is known to be this server's.
    fn await_start(&mut self, logged_before: usize) -> Result<(), String> {
        wait_for("the server starts", || {
            let has_exited = self.process.try_wait().unwrap().is_some();
            let log = self.log();
            if has_exited {
                return Some(Err(log));
            }
            log[logged_before..].contains("Ready to accept connections").then_some(Ok(()))
        })
    }
}

fn spawn(folder: &Path) -> Child {
    let log = File::options().create(true).append(true).open(folder.join("server.log")).unwrap();
    let binary = server_binary();
    let mut command = Command::new(&binary);
    command.arg(folder.join("server.conf")).current_dir(folder).stdin(Stdio::null());
    command.stdout(log.try_clone().unwrap()).stderr(log);
    command
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {binary:?}: {error}; `make test` installs a server"))
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        let alarming =
            ["BUG REPORT", "bug in cachewall", "== CRITICAL =="].iter().any(|sign| log.contains(sign));
        if alarming && std::thread::panicking() {
            eprintln!("{log}");
        } else {
            assert!(!alarming, "{log}");
        }
    }
}
