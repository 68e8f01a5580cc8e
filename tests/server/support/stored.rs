//! What a server holds, and what it has written to its AOF.

use std::collections::BTreeMap;

use super::{Call, Reply, Server};

/// The databases that tests use.
const DATABASES: [u8; 2] = [0, 1];

/// By database and key: the value's digest and the key's expiry, which `DEBUG DIGEST` leaves out.
pub struct Contents {
    digest: Reply,
    keys: BTreeMap<(u8, String), (Reply, i64)>,
    /// When the reading ended. A key that had expired by then may or may not be listed.
    read_by: i64,
}

impl Contents {
    #[track_caller]
    pub fn assert_same_as(&self, other: &Self, what: &str) {
        let now = self.read_by.max(other.read_by);
        for key in self.keys.keys().chain(other.keys.keys()) {
            let [ours, theirs] = [self, other]
                .map(|side| side.keys.get(key).filter(|(_, expiry)| *expiry == -1 || *expiry > now));
            assert_eq!(ours, theirs, "{what}: digest and expiry of {key:?}");
        }
        assert_eq!(self.digest, other.digest, "{what}");
    }
}

impl Server {
    pub fn contents(&self) -> Contents {
        let (mut client, mut keys) = (self.client(), BTreeMap::new());
        let digest = client.ok("DEBUG DIGEST");
        for db in DATABASES {
            client.ok(format!("SELECT {db}"));
            for key in client.ok("KEYS *").items() {
                let digest = client.ok([b"DEBUG", &b"DIGEST-VALUE"[..], key.bytes()]);
                let expiry = client.ok([b"PEXPIRETIME", key.bytes()]).int();
                keys.insert((db, key.bytes().escape_ascii().to_string()), (digest, expiry));
            }
        }
        Contents { digest, keys, read_by: client.now() }
    }

    /// The base file and the later ones, joined. The server must run without a preamble and with `appendfsync always`.
    pub fn aof(&self) -> Vec<u8> {
        let folder = self.folder().join("appendonlydir");
        let manifest = std::fs::read_to_string(folder.join("appendonly.aof.manifest")).unwrap();
        let files = manifest.lines().filter(|line| !line.contains("type h"));
        files.flat_map(|line| std::fs::read(folder.join(line.split(' ').nth(1).unwrap())).unwrap()).collect()
    }

    /// A server whose `aof` can be read.
    pub fn with_plain_aof(config: &[&str]) -> Self {
        Self::with(&[&["appendonly yes", "appendfsync always", "aof-use-rdb-preamble no"], config].concat())
    }

    /// Sends a file of commands as any client would, and asserts that each is accepted.
    #[track_caller]
    pub fn replay(&self, commands: &[u8]) {
        let calls = parse_calls(commands);
        for (call, reply) in calls.iter().zip(self.client().pipeline(&calls)) {
            let replies = if call.name().eq_ignore_ascii_case("EXEC") {
                reply.items()
            } else {
                std::slice::from_ref(&reply)
            };
            assert!(!replies.iter().any(Reply::is_error), "{call:?}: {reply:?}");
        }
    }
}

/// Splits an AOF, or other input for `redis-cli --pipe`.
pub fn parse_calls(mut commands: &[u8]) -> Vec<Call> {
    let mut parser = redis::Parser::new();
    let values = std::iter::from_fn(|| match parser.parse_value(&mut commands) {
        Err(error) if error.is_io_error() => None,
        value => Some(Reply::from(value.unwrap())),
    });
    values.map(|words| Call::of(words.items().iter().map(Reply::bytes).collect::<Vec<_>>())).collect()
}
