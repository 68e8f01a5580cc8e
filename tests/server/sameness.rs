//! The data is the same wherever it goes: on replicas, in every kind of file, and under another key.

use std::collections::BTreeSet;

use rand::RngExt;

use crate::support::calls::{BRIEF_OR_LASTING, Bystanders, Calls, LASTING, LASTING_DEFAULTS, family_of};
use crate::support::{Call, Client, Reply, SPECIMENS, Server, wait_until};

/// Random traffic on a few keys: every command of the module, and the server's own that touch those keys.
struct Mix<'a> {
    server: &'a Server,
    client: Client,
    calls: Calls,
    bystanders: Bystanders,
    succeeded: BTreeSet<String>,
}

impl<'a> Mix<'a> {
    fn new(server: &'a Server, durations: &'static [u64]) -> Self {
        let (client, calls) = (server.client(), Calls::new(server, durations));
        Self { server, client, calls, bystanders: Bystanders::default(), succeeded: BTreeSet::new() }
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            let call = self.calls.any();
            match self.calls.rng.random_range(0..20) {
                0..3 => self.plain_command(),
                3 => {
                    let script = "EVAL return(redis.call(unpack(ARGV))) 0";
                    let reply = self.client.call(&call.after(script));
                    self.note(&call, &reply);
                }
                4..7 => {
                    let other = self.calls.any();
                    let replies = self.client.atomically(&[&call, &other]).unwrap();
                    self.note(&call, &replies[0]);
                }
                _ if call.may_wait() => self.bystanders.send(self.server, &call),
                _ => self.call(&call),
            }
        }
    }

    fn plain_command(&mut self) {
        let family = self.calls.family();
        let (key, other, ms) = (self.calls.key(family), self.calls.key(family), self.calls.duration());
        let db = self.calls.pick(&[0, 0, 0, 1]);
        let calls = match self.calls.rng.random_range(0..100) {
            0..10 => Vec::from_iter(self.client.restore_call(&key, &other)),
            10..30 if key != other => {
                let mut chunks = self.client.loadchunk_calls(family, &key, &other);
                chunks.insert(0, Call::of(["DEL", &other]));
                chunks.truncate(self.calls.pick(&[2, 99, 99, 99]));
                chunks
            }
            roll => vec![Call::of(match roll {
                ..45 => format!("DEL {key}"),
                45..55 => format!("UNLINK {key}"),
                55..62 => format!("SET {key} a NX PX {ms}"),
                62..68 => format!("RENAME {key} {other}"),
                68..76 => format!("COPY {key} {other} DB {db} REPLACE"),
                76..80 => format!("MOVE {key} {}", 1 - db),
                80..87 => format!("PEXPIRE {key} {ms}"),
                87..92 => format!("PERSIST {key}"),
                92..98 => format!("SELECT {db}"),
                _ => "SWAPDB 0 1".to_owned(),
            })],
        };
        calls.iter().for_each(|call| self.call(call));
    }

    fn call(&mut self, call: &Call) {
        let reply = self.client.call(call);
        self.note(call, &reply);
    }

    fn note(&mut self, call: &Call, reply: &Reply) {
        self.calls.learn(call, reply);
        if !reply.is_error() {
            self.succeeded.insert(call.name());
        }
    }

    fn untried(&self) -> Vec<&str> {
        let for_users = self.calls.commands.iter().filter(|command| command.family() != "CW");
        for_users
            .map(|command| command.name.as_str())
            .filter(|name| !self.succeeded.contains(*name))
            .collect()
    }

    /// Ends the traffic, and leaves no deadline that could pass during a comparison.
    fn settle(self) {
        let mut client = self.server.client();
        drop(self);
        wait_until("the other clients are gone", || {
            client.ok("CLIENT LIST TYPE normal").text().lines().count() == 1
        });
        client.outlast(100);
        let prolong = "for db = 0, 1 do
            redis.call('SELECT', db)
            for _, key in ipairs(redis.call('KEYS', '*')) do
                redis.pcall('LOCK.RELEASE', key, 'nobody')
                local left = redis.call('PTTL', key)
                if left >= 0 and left < 600000 then redis.call('PEXPIRE', key, 600000) end
            end
        end";
        client.ok(["EVAL", prolong, "0"]);
        wait_until("expired keys are gone", || {
            let replies = client.pipeline(["SELECT 0", "DBSIZE", "KEYS *", "SELECT 1", "DBSIZE", "KEYS *"]);
            replies.chunks(3).all(|db| db[1] == db[2].items().len() as i64)
        });
    }
}

fn after_a_mix(server: &Server, durations: &'static [u64]) {
    let mut mix = Mix::new(server, durations);
    mix.run(1_500);
    mix.settle();
    server.client().make_specimens();
}

#[test]
fn replicas_follow_every_command_and_timer() {
    let primary = Server::start();
    let replica = primary.replica(&["appendonly yes"]);
    let chained = replica.replica(&[]);
    // From here on, the replica's AOF is what it wrote of the stream.
    replica.rewrite_aof();
    let (mut mix, mut admin) = (Mix::new(&primary, BRIEF_OR_LASTING), primary.client());
    for round in 0.. {
        mix.run(200);
        // The pause stops timers and expiry in mid-flight, with waiters parked and keep-alives running.
        admin.ok("CLIENT PAUSE 600000 WRITE");
        let expected = primary.contents();
        for (follower, what) in [(&replica, "replica"), (&chained, "chained replica")] {
            follower.catch_up_with(&primary);
            follower.contents().assert_same_as(&expected, &format!("{what} in round {round}"));
        }
        admin.ok("CLIENT UNPAUSE");
        if round >= 20 && mix.untried().is_empty() {
            break;
        }
        assert!(round < 200, "the mix never gets {:?} to succeed", mix.untried());
    }
    drop(admin);
    mix.settle();
    replica.promote(&primary);
    replica.client().ok("DEBUG LOADAOF");
    replica.contents().assert_carried_over_from(&primary.contents(), "the replica's own AOF");
}

#[test]
fn a_hold_whose_time_runs_out_during_a_pause_leaves_the_data_the_same() {
    let primary = Server::start();
    let (replica, mut client) = (primary.replica(&[]), primary.client());
    client.ok("LOCK.ACQUIRE lock kept 600000 READ KEEPALIVE 600000");
    let (hold, pause) = (Call::of("LOCK.ACQUIRE lock brief 300 READ"), Call::of("CLIENT PAUSE 600000 WRITE"));
    assert!(client.atomically(&[&hold, &pause]).unwrap()[0].int() > 0);
    let expected = primary.contents();
    wait_until("the brief hold is over", || client.ok("LOCK.INFO lock").field("holders").items().len() == 1);
    replica.catch_up_with(&primary);
    replica.contents().assert_same_as(&expected, "replica");
}

#[test]
fn grants_by_timers_reach_the_replica_and_the_aof() {
    let primary = Server::durable();
    let replica = primary.replica(&[]);
    let (mut client, mut keeper) = (primary.client(), primary.client());
    keeper.ok("LOCK.ACQUIRE kept a 30 KEEPALIVE 600000");
    client.ok("LOCK.ACQUIRE lock a 20");
    assert!(client.ok("LOCK.ACQUIRE lock b 600000 MAXWAIT 60000").int() > 0);
    client.read("row LEASE 20");
    assert_eq!(client.read("row LEASE 600000 MAXWAIT 60000").status, "load");
    client.outlast(60);
    keeper.ok("LOCK.RENEW kept a 600000");

    let expected = primary.contents();
    replica.catch_up_with(&primary);
    replica.contents().assert_same_as(&expected, "replica");
    client.ok("DEBUG LOADAOF");
    primary.contents().assert_carried_over_from(&expected, "AOF");
}

#[test]
fn every_kind_of_file_gives_the_data_back() {
    let mut server = Server::with(&["appendonly yes"]);
    after_a_mix(&server, BRIEF_OR_LASTING);
    let expected = server.contents();
    let check = |server: &Server, what: &str| {
        server.contents().assert_carried_over_from(&expected, what);
        server.client().check_specimens();
    };
    server.restart();
    check(&server, "AOF as it was appended");
    server.client().ok("DEBUG RELOAD");
    check(&server, "RDB");
    for preamble in ["yes", "no"] {
        server.client().ok(["CONFIG", "SET", "aof-use-rdb-preamble", preamble]);
        server.rewrite_aof();
        server.restart();
        check(&server, &format!("rewritten AOF, preamble {preamble}"));
    }
}

#[test]
fn every_kind_of_full_sync_gives_the_data_back() {
    let primary = Server::start();
    after_a_mix(&primary, BRIEF_OR_LASTING);
    let expected = primary.contents();
    for (diskless, load) in [("no", "disabled"), ("yes", "on-empty-db"), ("yes", "swapdb")] {
        primary.client().ok(["CONFIG", "SET", "repl-diskless-sync", diskless]);
        // With an AOF, Valkey makes the snapshot its base, and leaves no file to tell the kind of load by.
        let replica = primary.replica(&["appendonly no", &format!("repl-diskless-load {load}")]);
        replica.contents().assert_same_as(&expected, load);
        let is_from_disk = load == "disabled" || load == "swapdb" && replica.is_before_7_4();
        assert_eq!(replica.folder().join("dump.rdb").exists(), is_from_disk, "{}", replica.log());
        replica.promote(&primary);
        replica.client().check_specimens();
    }
}

#[test]
fn an_aof_replays_through_a_plain_client() {
    let server = Server::with_plain_aof(&[LASTING_DEFAULTS]);
    // A client's replay expires keys on the way, as it does the server's own types.
    after_a_mix(&server, LASTING);
    for what in ["as it was appended", "rewritten"] {
        let copy = Server::start();
        copy.replay(&server.aof());
        copy.contents().assert_carried_over_from(&server.contents(), what);
        copy.client().check_specimens();
        server.rewrite_aof();
    }
}

#[test]
fn restore_and_copy_make_an_equal_key_of_its_own() {
    let server = Server::start();
    let mut client = server.client();
    for specimen in SPECIMENS {
        let key = specimen.key;
        specimen.make(&mut client);
        let restore = client.restore_call(key, "restored").unwrap();
        let copy = Call::of(["COPY", key, "copied", "REPLACE"]);
        // Before a timer takes over a keep-alive.
        let digests = Call::of(["DEBUG", "DIGEST-VALUE", key, "restored", "copied"]);
        let digests = client.atomically(&[&restore, &copy, &digests]).unwrap().remove(2);
        assert!(digests.items().iter().all(|digest| *digest == digests.items()[0]), "{key}: {digests:?}");
        client.ok(["DEL", key]);
        specimen.check(&mut client, "restored");
        specimen.check(&mut client, "copied");
    }
}

#[test]
fn there_is_a_specimen_of_every_family_and_the_digest_tells_them_apart() {
    let server = Server::start();
    let families = Calls::new(&server, LASTING).commands.iter().map(|command| command.family());
    let with_specimens = SPECIMENS.iter().map(|specimen| family_of(specimen.key));
    assert_eq!(BTreeSet::from_iter(families), with_specimens.chain(["CW"]).collect());

    let mut client = server.client();
    client.make_specimens();
    let digests = client.pipeline(SPECIMENS.iter().map(|specimen| ["DEBUG", "DIGEST-VALUE", specimen.key]));
    let distinct: BTreeSet<_> = digests.iter().map(|digest| digest.items()[0].text()).collect();
    assert_eq!(distinct.len(), SPECIMENS.len());
}

#[test]
fn hits_and_refusals_replicate_nothing() {
    let server = Server::with_plain_aof(&[]);
    let mut client = server.client();
    client.make_specimens();
    client.ok("SET plain row");
    let (before, changes) = (server.aof(), client.statistic("rdb_changes_since_last_save"));
    client.check_specimens();
    for command in [
        "CACHE.GETOREXPIRE plain",
        "CACHE.GETOREXPIRE CACHE:loading",
        "CACHE.GETOREXPIRE CACHE:loading MAXWAIT 1",
        "CACHE.FILL CACHE:loading 1 row 60000",
        "CACHE.ABSENT CACHE:loading 1",
        "CACHE.FAIL CACHE:loading 1",
        "CACHE.MARKSTALE missing LOCK:read",
        "LOCK.ACQUIRE LOCK:read writer 60000 MAXWAIT 1",
        "LOCK.ACQUIRE plain token 60000",
        "LOCK.RELEASE LOCK:read nobody",
        "LOCK.RENEW missing nobody 60000",
        "LATCH.SET LATCH:open 1 60000",
        "LATCH.DOWN LATCH:open late",
        "LATCH.WAIT LATCH:closed 1",
        "RATE.TAKE missing 5 60000 COST 0",
        "RATE.TAKE RATE:banned 5 60000 BAN 60000",
    ] {
        client.ok(command);
        assert!(server.aof() == before, "{command}");
    }
    assert_eq!(client.statistic("rdb_changes_since_last_save"), changes);
}
