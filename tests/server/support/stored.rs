//! What a server holds, and what it has written to its AOF.

use std::collections::BTreeMap;

use super::{Call, Client, Reply, Server};

/// The databases that tests use.
const DATABASES: [u8; 2] = [0, 1];

/// By database and key: the value's digest and the key's expiry, which `DEBUG DIGEST` leaves out.
pub struct Contents {
    digest: Reply,
    keys: BTreeMap<(u8, String), (Reply, i64)>,
    /// The tokens, fences and holds of each lock with a keep-alive.
    kept_alive: BTreeMap<(u8, String), Vec<Reply>>,
    /// When the reading ended. A key that had expired by then may or may not be listed.
    read_by: i64,
}

impl Contents {
    #[track_caller]
    pub fn assert_same_as(&self, other: &Self, what: &str) {
        self.assert_keys_match(other, what, |_| false);
        assert_eq!(self.digest, other.digest, "{what}");
    }

    /// For a primary that got the data from another: it gives kept-alive holds deadlines of its own.
    /// Their locks are compared by who holds them, so none of those holds may end between the two readings.
    #[track_caller]
    pub fn assert_carried_over_from(&self, other: &Self, what: &str) {
        let is_kept = |key: &_| self.kept_alive.contains_key(key) && other.kept_alive.contains_key(key);
        self.assert_keys_match(other, what, is_kept);
    }

    #[track_caller]
    fn assert_keys_match(&self, other: &Self, what: &str, by_holders: impl Fn(&(u8, String)) -> bool) {
        let now = self.read_by.max(other.read_by);
        for key in self.keys.keys().chain(other.keys.keys()) {
            let [ours, theirs] = [self, other].map(|side| {
                let (digest, expiry) =
                    side.keys.get(key).filter(|(_, expiry)| *expiry == -1 || *expiry > now)?;
                Some((
                    if by_holders(key) { Reply::Array(side.kept_alive[key].clone()) } else { digest.clone() },
                    expiry,
                ))
            });
            assert_eq!(ours, theirs, "{what}: content and expiry of {key:?}");
        }
    }
}

impl Client {
    fn kept_alive_holders(&mut self, key: &[u8]) -> Option<Vec<Reply>> {
        let info = Some(self.call([b"LOCK.INFO", key])).filter(|info| matches!(info, Reply::Array(_)))?;
        let holders = info.field("holders").items();
        let lasting =
            holders.iter().flat_map(|holder| ["token", "fence", "holds"].map(|name| holder.field(name)));
        holders.iter().any(|holder| *holder.field("keepalive-ms") != 0).then(|| lasting.cloned().collect())
    }
}

impl Server {
    pub fn contents(&self) -> Contents {
        let (mut client, mut keys, mut kept_alive) = (self.client(), BTreeMap::new(), BTreeMap::new());
        let digest = client.ok("DEBUG DIGEST");
        for db in DATABASES {
            client.ok(format!("SELECT {db}"));
            for key in client.ok("KEYS *").items() {
                let digest = client.ok([b"DEBUG", &b"DIGEST-VALUE"[..], key.bytes()]);
                let expiry = client.ok([b"PEXPIRETIME", key.bytes()]).int();
                let id = (db, key.bytes().escape_ascii().to_string());
                kept_alive
                    .extend(client.kept_alive_holders(key.bytes()).map(|holders| (id.clone(), holders)));
                keys.insert(id, (digest, expiry));
            }
        }
        Contents { digest, keys, kept_alive, read_by: client.now() }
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
