//! A server of one's own, from `CACHEWALL_SERVER` and `CACHEWALL_MODULE`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use redis::{Client, FromRedisValue, ToRedisArgs};
use tempfile::TempDir;

/// For what should happen at once, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(20);

pub struct Server {
    pub port: u16,
    process: Child,
    _folder: TempDir,
}

impl Server {
    pub fn start(options: &[&str]) -> Self {
        // Another process may take the port first.
        (0..5).find_map(|_| Self::try_start(options)).expect("the server starts with the module")
    }

    fn try_start(options: &[&str]) -> Option<Self> {
        let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let folder = TempDir::new().unwrap();
        let process = Command::new(variable("CACHEWALL_SERVER"))
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(["--loadmodule", &variable("CACHEWALL_MODULE"), "--dir", folder.path().to_str().unwrap()])
            .args(options)
            .stdout(Stdio::piped())
            .spawn();
        let mut server = Self { port, process: process.expect("CACHEWALL_SERVER runs"), _folder: folder };
        let log = BufReader::new(server.process.stdout.take().unwrap());
        let mut log = log.lines().map_while(Result::ok);
        log.any(|line| line.contains("Ready to accept connections")).then_some(server)
    }

    pub fn client(&self) -> Client {
        Client::open(("127.0.0.1", self.port)).unwrap()
    }

    pub fn call<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> T {
        redis::Cmd::new().arg(words).query(&mut self.client()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub async fn until(what: &str, mut is_true: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_true().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
