//! The clients. Some keys are contended for the whole run; others are used once, so that a leak per key shows.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU16, AtomicU64};
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Memory;
use super::history::{Grant, History, Hold, Invalidation, Lease, Mode, Served};
use super::pages::PARTS;
use super::router::{Outcome, Router};
use crate::support::{Cluster, Reply};

pub const WORKERS: usize = 12;

/// One on each shard, at first. Each has one lock, one semaphore and one row.
pub const TAGS: [&str; 3] = ["{b}", "{c}", "{a}"];

/// Each kind, and its arguments to RESERVE.
const FILTERS: [(&str, &str); 3] = [("BF", "0.001 1000"), ("CF", "1000"), ("CBF", "0.001 1000")];
const IDS: u32 = 200;
const LEASE_MS: u64 = 200;
/// Far shorter than most loads, which only the keep-alive then covers.
const KEPT_LEASE_MS: u64 = 2;

/// Asks for an id, after building the filter again if it was evicted. Nothing is evicted within a script.
const REBUILD_AND_ASK: &str = "
    local key, kind, size, ids, id = KEYS[1], unpack(ARGV)
    if redis.call('EXISTS', key) == 0 then
        local words = {}
        for word in size:gmatch('%S+') do table.insert(words, word) end
        redis.call('CW.' .. kind .. '.RESERVE', key, unpack(words))
        for each = 0, ids - 1 do redis.call('CW.' .. kind .. '.ADD', key, each) end
    end
    return redis.call('CW.' .. kind .. '.EXISTS', key, id)";

pub struct Shared {
    pub ports: Vec<u16>,
    announced_ports: Vec<u16>,
    /// Of the node that is cut off, or 0.
    pub cut_off_port: AtomicU16,
    /// Rises before and after each fault that may close connections or change a primary, so it is odd during one.
    pub severed: AtomicU64,
    /// Whether each tag's keeper has a confirmed hold.
    pub is_kept: [AtomicBool; TAGS.len()],
    pub memory: Memory,
    pub is_over: AtomicBool,
    pub commands: AtomicU64,
    /// The database: the version of each tag's row.
    rows: [AtomicI64; TAGS.len()],
    /// The version of each part of the pages.
    pub parts: [AtomicI64; PARTS],
    /// Each tag's table has the ids from 1 to this.
    pub newest_ids: [AtomicI64; TAGS.len()],
}

impl Shared {
    pub fn new(cluster: &Cluster, memory: Memory) -> Self {
        for tag in TAGS {
            let mut client = cluster.client(cluster.owner(tag));
            for (kind, size) in FILTERS {
                client.ok(format!("CW.{kind}.RESERVE {tag}{kind} {size}"));
                client.pipeline((0..IDS).map(|id| format!("CW.{kind}.ADD {tag}{kind} {id}")));
            }
            assert_eq!(client.call("WAIT 1 0"), 1);
        }
        Self {
            ports: cluster.nodes.iter().map(|node| node.port).collect(),
            announced_ports: (0..cluster.nodes.len()).map(|node| cluster.announced_port(node)).collect(),
            cut_off_port: 0.into(),
            severed: 0.into(),
            is_kept: Default::default(),
            memory,
            is_over: false.into(),
            commands: 0.into(),
            rows: Default::default(),
            parts: Default::default(),
            newest_ids: Default::default(),
        }
    }

    /// The node's own port for one that a redirect names. Clients go round the proxies, so that they still
    /// reach a primary that is cut off from the other nodes.
    pub fn behind(&self, announced: &str) -> u16 {
        let announced: u16 = announced.parse().unwrap();
        self.ports[self.announced_ports.iter().position(|port| *port == announced).unwrap()]
    }
}

pub struct Worker<'a> {
    shared: &'a Shared,
    router: Router<'a>,
    rng: SmallRng,
    history: History,
    /// The index of the tag that this step works on.
    key: usize,
    /// Unique to this step.
    token: String,
}

impl<'a> Worker<'a> {
    pub fn run(id: usize, shared: &'a Shared) -> History {
        let (router, rng) = (Router::new(shared), SmallRng::seed_from_u64(id as u64));
        let mut worker =
            Self { shared, router, rng, history: History::default(), key: 0, token: String::new() };
        for step in (0_u64..).take_while(|_| !shared.is_over.load(SeqCst)) {
            (worker.key, worker.token) = (worker.rng.random_range(0..TAGS.len()), format!("{id}.{step}"));
            match worker.rng.random_range(0..20) {
                0..4 => worker.hold(Mode::Exclusive),
                4..6 => worker.hold(Mode::Read),
                6..9 => worker.hold(Mode::Permit),
                9..15 => worker.read(),
                15..17 => worker.update(),
                17 => worker.ask_filter(),
                _ => worker.use_new_keys(),
            }
            worker.rest(20);
        }
        std::mem::take(&mut worker.history)
    }

    /// `@` stands for the step's hash tag.
    fn call(&mut self, command: &str) -> Outcome {
        self.router.call(TAGS[self.key], command.replace('@', TAGS[self.key]).as_str())
    }

    fn rest(&mut self, most_ms: u64) {
        std::thread::sleep(Duration::from_micros(self.rng.random_range(0..most_ms * 1_000)));
    }

    fn grant(&self, number: i64, outcome: &Outcome) -> Grant {
        Grant { key: self.key, number, asked: outcome.asked, answered: outcome.answered }
    }

    fn hold(&mut self, mode: Mode) {
        let (name, how) = match mode {
            Mode::Exclusive => ("lock", String::new()),
            Mode::Read => ("lock", "READ".into()),
            Mode::Permit => ("semaphore", format!("PERMITS {}", Mode::PERMITS)),
            Mode::Kept => unreachable!("that lock is the keeper's"),
        };
        // Most ttls outlast a failover. A few holds are left to run out, which a timer has to notice.
        let (token, crashes) = (self.token.clone(), self.rng.random_ratio(1, 20));
        let ttl = if crashes { 20 } else { 1_000 };
        let keep = if self.rng.random() { "KEEPALIVE 2000" } else { "" };
        let taken = self.call(&format!("LOCK.ACQUIRE @{name} {token} {ttl} MAXWAIT 100 {how} {keep}"));
        let Reply::Int(fence) = taken.reply else { return };
        let is_confirmed = self.router.confirm();
        let deadline = taken.asked + Duration::from_millis(ttl - 1);
        let (mut until, mut was_lost) = (deadline, false);
        if crashes {
            self.router.hang_up();
        } else {
            let most_ms = if self.rng.random_ratio(1, 10) { 150 } else { 10 };
            self.rest(most_ms);
            let released = self.call(&format!("LOCK.RELEASE @{name} {token}"));
            until = deadline.min(released.asked);
            was_lost = released.reply == 0
                && !released.was_repeated
                && !released.is_cut_off
                && released.answered < deadline;
        }
        self.history.holds.push(Hold {
            grant: self.grant(fence, &taken),
            mode,
            until,
            is_confirmed,
            was_lost,
        });
    }

    fn read(&mut self) {
        let (is_kept_alive, severed) = (self.rng.random(), self.shared.severed.load(SeqCst));
        let length = if is_kept_alive {
            format!("{KEPT_LEASE_MS} KEEPALIVE {LEASE_MS}")
        } else {
            LEASE_MS.to_string()
        };
        let outcome = self.call(&format!("CACHE.GETOREXPIRE @row LEASE {length} MAXWAIT 100 GROUP db 2"));
        let read = outcome.reply.read();
        if let (status, Some(value)) = read.shown()
            && !outcome.is_cut_off
        {
            let (version, is_hit) = (value.parse().unwrap(), status == "hit");
            self.history.served.push(Served { key: self.key, version, is_hit, asked: outcome.asked });
        }
        let Some(lease) = read.lease else { return };
        let version = self.shared.rows[self.key].load(SeqCst);
        self.rest(30);
        let deadline = outcome.asked + Duration::from_millis(LEASE_MS - 1);
        let mut sole_until = None;
        match self.rng.random_range(0..40) {
            0 => self.router.hang_up(),
            1 => _ = self.call(&format!("CACHE.FAIL @row {lease} BACKOFF 20")),
            _ => {
                let filled = self.call(&format!("CACHE.FILL @row {lease} {version} 100 STALE 2000"));
                sole_until = (filled.reply == 1 && !filled.is_cut_off).then(|| deadline.min(filled.asked));
            }
        }
        let stayed_connected = severed.is_multiple_of(2) && self.shared.severed.load(SeqCst) == severed;
        let sole_until = sole_until.filter(|_| stayed_connected || !is_kept_alive);
        // One loader is a promise of one primary.
        if !outcome.is_cut_off {
            self.history.leases.push(Lease { grant: self.grant(lease, &outcome), sole_until, is_kept_alive });
        }
    }

    fn update(&mut self) {
        let version = self.shared.rows[self.key].fetch_add(1, SeqCst) + 1;
        let is_strict = self.rng.random();
        let outcome = self.call(if is_strict { "DEL @row" } else { "CACHE.MARKSTALE @row" });
        // A DEL that finds nothing replicates nothing, so WAIT cannot speak for it.
        if outcome.reply == 1 && self.router.confirm() {
            self.history.invalidations.push(Invalidation {
                key: self.key,
                version,
                is_strict,
                at: Instant::now(),
            });
        }
    }

    fn ask_filter(&mut self) {
        let (kind, size) = FILTERS[self.rng.random_range(0..FILTERS.len())];
        let (tag, id) = (TAGS[self.key], self.rng.random_range(0..IDS).to_string());
        let found = match self.shared.memory {
            Memory::Ample => self.call(&format!("CW.{kind}.EXISTS @{kind} {id}")),
            Memory::Full => {
                let (key, ids) = (format!("{tag}{kind}"), IDS.to_string());
                self.router.call(tag, ["EVAL", REBUILD_AND_ASK, "1", &key, kind, size, &ids, &id])
            }
        };
        assert_eq!(found.reply, 1, "{kind} lost {id}");
    }

    fn use_new_keys(&mut self) {
        let (token, name) = (self.token.clone(), format!("@{}", self.token));
        self.call(&format!("RATE.TAKE {name}:rate 10 1000"));
        self.call(&format!("LOCK.ACQUIRE {name}:lock {token} 50 KEEPALIVE 200"));
        self.call(&format!("LATCH.SET {name}:latch 2 200"));
        self.call(&format!("LATCH.DOWN {name}:latch {token}"));
        self.call(&format!("LATCH.WAIT {name}:latch 2"));
        if let Some(lease) =
            self.call(&format!("CACHE.GETOREXPIRE {name}:row GROUP once 50")).reply.read().lease
        {
            self.call(&format!("CACHE.ABSENT {name}:row {lease} TTL 200"));
        }
    }
}

/// A worker that fails ends the run.
impl Drop for Worker<'_> {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
    }
}
