//! A connection that can send without reading, so that one thread can drive many blocked clients.

use std::io::Write;
use std::net::TcpStream;

use super::{PATIENCE, Read, Reply, wait_until};

/// A command: a line that is split at spaces, or its words as they are.
pub trait Words {
    fn words(&self) -> Vec<&[u8]>;
}

impl Words for &str {
    fn words(&self) -> Vec<&[u8]> {
        self.split(' ').filter(|word| !word.is_empty()).map(str::as_bytes).collect()
    }
}

impl Words for String {
    fn words(&self) -> Vec<&[u8]> {
        self.split(' ').filter(|word| !word.is_empty()).map(str::as_bytes).collect()
    }
}

impl<W: AsRef<[u8]>, const N: usize> Words for [W; N] {
    fn words(&self) -> Vec<&[u8]> {
        self.iter().map(W::as_ref).collect()
    }
}

impl<W: AsRef<[u8]>> Words for Vec<W> {
    fn words(&self) -> Vec<&[u8]> {
        self.iter().map(W::as_ref).collect()
    }
}

pub struct Client {
    stream: TcpStream,
    parser: redis::Parser,
}

impl Client {
    pub fn connect(port: u16) -> std::io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { stream, parser: redis::Parser::new() })
    }

    /// Switches to RESP3.
    pub fn resp3(mut self) -> Self {
        assert_eq!(*self.call("HELLO 3").field("proto"), 3);
        self
    }

    pub fn try_send(&mut self, command: impl Words) -> std::io::Result<()> {
        self.stream.write_all(&pack(&command))
    }

    pub fn try_receive(&mut self) -> redis::RedisResult<Reply> {
        self.parser.parse_value(&self.stream).map(Reply::from)
    }

    #[track_caller]
    pub fn send(&mut self, command: impl Words) {
        self.try_send(command).expect("the server takes a command");
    }

    #[track_caller]
    pub fn receive(&mut self) -> Reply {
        self.try_receive().expect("the server replies")
    }

    /// The reply, which may be an error.
    #[track_caller]
    pub fn call(&mut self, command: impl Words) -> Reply {
        self.send(command);
        self.receive()
    }

    /// The reply of a command that must succeed.
    #[track_caller]
    pub fn ok(&mut self, command: impl Words) -> Reply {
        let reply = self.call(command);
        assert!(!reply.is_error(), "{reply:?}");
        reply
    }

    /// `CACHE.GETOREXPIRE` with these arguments.
    #[track_caller]
    pub fn read(&mut self, arguments: &str) -> Read {
        self.call(format!("CACHE.GETOREXPIRE {arguments}")).read()
    }

    /// Sends the commands in batches, each batch in one write.
    #[track_caller]
    pub fn pipeline(&mut self, commands: impl IntoIterator<Item = impl Words>) -> Vec<Reply> {
        let (mut commands, mut replies) = (commands.into_iter().peekable(), Vec::new());
        while commands.peek().is_some() {
            let batch: Vec<_> = commands.by_ref().take(1_000).map(|command| pack(&command)).collect();
            self.stream.write_all(&batch.concat()).expect("the server takes a batch");
            replies.extend(batch.iter().map(|_| self.receive()));
        }
        replies
    }

    /// A field of any section of INFO.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.ok("INFO everything").text();
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("no {field} in INFO")).to_owned()
    }

    #[track_caller]
    pub fn statistic(&mut self, field: &str) -> i64 {
        self.info(field).parse().unwrap()
    }

    /// A counter of `INFO cachewall`, named without its prefix.
    #[track_caller]
    pub fn counter(&mut self, name: &str) -> i64 {
        self.statistic(&format!("cachewall_{name}"))
    }

    /// Waits until exactly this many clients are blocked in the module.
    #[track_caller]
    pub fn await_waiters(&mut self, count: i64) {
        wait_until(&format!("{count} clients wait"), || self.counter("waiters") == count);
    }

    /// The server's clock in milliseconds.
    pub fn now(&mut self) -> i64 {
        let time = self.ok("TIME");
        let part = |index: usize| time.items()[index].text().parse::<i64>().unwrap();
        part(0) * 1_000 + part(1) / 1_000
    }

    /// Waits until the server's clock has moved on by more than `ms`, for a deadline that leaves no other trace.
    pub fn outlast(&mut self, ms: i64) {
        let until = self.now() + ms;
        wait_until("a deadline passes", || self.now() > until);
    }
}

fn pack(command: &impl Words) -> Vec<u8> {
    let mut packed = redis::Cmd::new();
    for word in command.words() {
        packed.arg(word);
    }
    packed.get_packed_command()
}
