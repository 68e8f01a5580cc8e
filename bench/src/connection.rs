//! A RESP2 connection with nothing between the socket and the caller, so that one thread can load a server.

use anyhow::{Context, Result, bail, ensure};
use redis_protocol::resp2::decode::decode;
pub use redis_protocol::resp2::types::OwnedFrame as Reply;
use redis_protocol::resp2::types::Resp2Frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub struct Connection {
    socket: TcpStream,
    output: Vec<u8>,
    input: Vec<u8>,
    decoded: usize,
}

impl Connection {
    pub async fn open(port: u16) -> Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port)).await?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, output: Vec::new(), input: Vec::new(), decoded: 0 })
    }

    pub fn begin_command(&mut self, arguments: usize) {
        self.header(b'*', arguments);
    }

    /// Queues one argument, made of `parts` end to end.
    pub fn argument(&mut self, parts: &[&[u8]]) {
        self.header(b'$', parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| self.output.extend_from_slice(part));
        self.output.extend_from_slice(b"\r\n");
    }

    fn header(&mut self, kind: u8, length: usize) {
        self.output.push(kind);
        self.output.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.output.extend_from_slice(b"\r\n");
    }

    pub async fn send(&mut self) -> Result<()> {
        self.socket.write_all(&self.output).await?;
        self.output.clear();
        Ok(())
    }

    pub async fn receive(&mut self) -> Result<Reply> {
        loop {
            if let Some(reply) = self.already_received()? {
                return Ok(reply);
            }
            self.input.drain(..std::mem::take(&mut self.decoded));
            self.input.reserve(4096);
            ensure!(self.socket.read_buf(&mut self.input).await? > 0, "the server closed the connection");
        }
    }

    pub fn already_received(&mut self) -> Result<Option<Reply>> {
        let Some((reply, length)) = decode(&self.input[self.decoded..])? else { return Ok(None) };
        self.decoded += length;
        Ok(Some(reply))
    }

    /// Runs one command, and turns an error reply into an error.
    pub async fn call(&mut self, command: &[&str]) -> Result<Reply> {
        self.begin_command(command.len());
        command.iter().for_each(|word| self.argument(&[word.as_bytes()]));
        self.send().await?;
        match self.receive().await? {
            Reply::Error(error) => bail!("{}: {error}", command[0]),
            reply => Ok(reply),
        }
    }

    pub async fn info(&mut self, section: &str) -> Result<Info> {
        Ok(Info(self.call(&["INFO", section]).await?.to_string().context("INFO is not text")?))
    }
}

pub struct Info(String);

impl Info {
    pub fn text(&self, field: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
    }

    pub fn number(&self, field: &str) -> Result<f64> {
        Ok(self.text(field).with_context(|| format!("INFO has no {field}"))?.parse()?)
    }
}
