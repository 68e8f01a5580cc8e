//! A cluster client that sends WAIT down the connection that carried a write.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Debug;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::Memory;
use super::work::Shared;
use crate::support::{Client, PATIENCE, Reply, Words};

pub struct Router<'a> {
    shared: &'a Shared,
    connections: HashMap<u16, Client>,
    /// By hash tag.
    homes: HashMap<&'static str, u16>,
    last_port: u16,
}

/// A reply, and the times between which the server decided it.
pub struct Outcome {
    pub reply: Reply,
    pub asked: Instant,
    pub answered: Instant,
    /// An earlier try lost its connection, so it may have taken effect.
    pub was_repeated: bool,
    /// It came from a primary that was cut off, and that another may already have replaced.
    pub is_cut_off: bool,
}

impl<'a> Router<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, connections: HashMap::new(), homes: HashMap::new(), last_port: shared.ports[0] }
    }

    /// Tries until a node answers. An error that no fault explains fails the run.
    pub fn call(&mut self, tag: &'static str, command: impl Words + Copy + Debug) -> Outcome {
        let outcome = self.try_call(tag, command);
        assert!(!outcome.reply.is_error(), "{command:?}: {:?}", outcome.reply);
        outcome
    }

    /// Sends a command without keys to the primary that has `tag`, once. Says whether it was carried out.
    pub fn call_primary(&mut self, tag: &'static str, command: &str) -> bool {
        self.call(tag, ["EXISTS", tag]);
        let Some(reply) = self.exchange(self.last_port, command) else { return false };
        let Reply::Error(error) = reply else { return true };
        let demoted = ["READONLY", "UNBLOCKED", "LOADING", "CLUSTERDOWN", "ERR the purge was cut short"];
        assert!(demoted.iter().any(|start| error.starts_with(start)), "{command}: {error}");
        false
    }

    /// Like `call`, for a command that may be refused with `ERR`.
    pub fn try_call(&mut self, tag: &'static str, command: impl Words + Copy + Debug) -> Outcome {
        let (asked, mut was_repeated, mut is_asking) = (Instant::now(), false, false);
        let mut port = *self.homes.get(tag).unwrap_or(&self.last_port);
        loop {
            assert!(asked.elapsed() < PATIENCE, "no node answers {command:?}");
            if std::mem::take(&mut is_asking) {
                self.exchange(port, "ASKING");
            }
            let was_cut_off = self.shared.cut_off_port.load(SeqCst) == port;
            let error = match self.exchange(port, command) {
                Some(Reply::Error(error)) if !error.starts_with("ERR") => error,
                Some(reply) => {
                    let is_cut_off = was_cut_off || self.shared.cut_off_port.load(SeqCst) == port;
                    return Outcome { reply, asked, answered: Instant::now(), was_repeated, is_cut_off };
                }
                None => "LOST".into(),
            };
            match error.split([' ', ':']).collect::<Vec<_>>()[..] {
                ["MOVED", .., home] => {
                    port = self.shared.behind(home);
                    self.homes.insert(tag, port);
                }
                ["ASK", .., host] => (port, is_asking) = (self.shared.behind(host), true),
                [code @ ("LOST" | "UNBLOCKED" | "CLUSTERDOWN" | "LOADING" | "TRYAGAIN"), ..] => {
                    was_repeated |= code == "LOST";
                    let ports = &self.shared.ports;
                    port = ports[(ports.iter().position(|known| *known == port).unwrap() + 1) % ports.len()];
                    std::thread::sleep(Duration::from_millis(10));
                }
                // The server can fail to evict for a moment, as in an atomic slot move.
                ["OOM", ..] if self.shared.memory == Memory::Full && may_need_memory(&command) => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                _ => panic!("{command:?}: {error}"),
            }
        }
    }

    /// Whether the replica has the last call's write.
    pub fn confirm(&mut self) -> bool {
        self.exchange(self.last_port, "WAIT 1 100") == Some(Reply::Int(1))
    }

    /// As a client that crashes.
    pub fn hang_up(&mut self) {
        self.connections.remove(&self.last_port);
    }

    fn exchange(&mut self, port: u16, command: impl Words) -> Option<Reply> {
        self.last_port = port;
        let client = match self.connections.entry(port) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Client::connect(port).ok()?),
        };
        self.shared.commands.fetch_add(1, Relaxed);
        let reply = client.try_send(command).ok().and_then(|()| client.try_receive().ok());
        if reply.is_none() {
            self.hang_up();
        }
        reply
    }
}

fn may_need_memory(command: &impl Words) -> bool {
    let always_work = ["LOCK.RELEASE", "CACHE.FILL", "CACHE.FAIL", "CACHE.MARKSTALE"];
    !always_work.map(str::as_bytes).contains(&command.words()[0])
}
