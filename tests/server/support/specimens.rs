//! A key of every type in each of its states, and what must be true of it wherever it turns up.
//!
//! The stored fixtures were made by these, so a specimen's content never changes; add another instead.

use std::ops::Range;

use super::{Call, Client, Reply};

/// The longest duration there is, which keeps the fixtures from expiring.
const CENTURY: i64 = 36_525 * 86_400_000;
const BINARY: &[u8] = b"\0\xff\r\n%s{}";

pub struct Specimen {
    /// It starts with the family of the commands that work on it.
    pub key: &'static str,
    make: fn(&mut Client, &str),
    check: fn(&mut Client, &str),
}

impl Specimen {
    pub fn make(&self, client: &mut Client) {
        (self.make)(client, self.key);
    }

    /// Asserts that `key` holds this specimen, and changes nothing.
    pub fn check(&self, client: &mut Client, key: &str) {
        println!("checking {} under {key}", self.key);
        (self.check)(client, key);
    }
}

impl Client {
    pub fn make_specimens(&mut self) {
        SPECIMENS.iter().for_each(|specimen| specimen.make(self));
    }

    pub fn check_specimens(&mut self) {
        SPECIMENS.iter().for_each(|specimen| specimen.check(self, specimen.key));
    }

    /// DUMP and RESTORE with the same expiry, as MIGRATE does.
    pub fn restore_call(&mut self, key: &str, new_key: &str) -> Option<Call> {
        let [expiry, dump] = &self.pipeline([["PEXPIRETIME", key], ["DUMP", key]])[..] else {
            unreachable!()
        };
        let expiry = expiry.int().max(0).to_string();
        let Reply::Bulk(dump) = dump else { return None };
        Some(Call::of([b"RESTORE", new_key.as_bytes(), expiry.as_bytes(), dump, b"ABSTTL", b"REPLACE"]))
    }

    /// The LOADCHUNK calls that copy a filter of this family; none for any other key.
    pub fn loadchunk_calls(&mut self, family: &str, key: &str, new_key: &str) -> Vec<Call> {
        let (mut calls, mut cursor) = (Vec::new(), "0".to_owned());
        while let Reply::Array(pair) = self.call(format!("{family}.SCANDUMP {key} {cursor}"))
            && pair[0] != 0
        {
            cursor = pair[0].int().to_string();
            calls.push(Call::of([pair[1].bytes()]).after(format!("{family}.LOADCHUNK {new_key} {cursor}")));
        }
        calls
    }
}

pub const SPECIMENS: &[Specimen] = &[
    Specimen {
        key: "CACHE:filled",
        make: |client, key| {
            let lease = client.read(key).lease().to_string();
            let fill = Call::of([b"CACHE.FILL", key.as_bytes(), lease.as_bytes(), BINARY]);
            client.ok(&Call::of(format!("{CENTURY} STALE {CENTURY} JITTER 0")).after(&fill));
        },
        check: |client, key| {
            let (read, info) = (client.read(key), client.ok(["CACHE.INFO", key]));
            assert_eq!((read.status.as_str(), read.value.as_deref()), ("hit", Some(BINARY)));
            assert_far_off(read.ms);
            assert_eq!(*info.field("stale-ms"), CENTURY);
            assert_far_off(client.ok(["PTTL", key]).int() - CENTURY);
        },
    },
    Specimen {
        key: "CACHE:empty-forever",
        make: |client, key| _ = client.ok(["CACHE.SET", key, "", "FOREVER"]),
        check: |client, key| {
            let read = client.read(key);
            assert_eq!((read.shown(), read.ms), (("hit", Some("")), -1));
            assert_eq!(client.ok(["PTTL", key]), -1);
        },
    },
    Specimen {
        key: "CACHE:sliding",
        make: |client, key| _ = client.ok(format!("CACHE.SET {key} row {CENTURY} SLIDING JITTER 0")),
        check: |client, key| {
            let read = client.ok(["CACHE.GET", key]).read();
            assert_eq!(read.shown(), ("hit", Some("row")));
            assert_far_off(read.ms);
        },
    },
    Specimen {
        key: "CACHE:stale",
        make: |client, key| {
            client.ok(format!("CACHE.SET {key} old 60000 STALE {CENTURY}"));
            client.ok(["CACHE.MARKSTALE", key]);
        },
        check: |client, key| {
            assert_eq!(client.ok(["CACHE.GET", key]).read().shown(), ("stale", Some("old")));
            assert_far_off(client.ok(["CACHE.INFO", key]).field("stale-ms").int());
        },
    },
    Specimen {
        key: "CACHE:absent",
        make: |client, key| {
            let lease = client.read(key).lease();
            client.ok(format!("CACHE.ABSENT {key} {lease} TTL {CENTURY}"));
        },
        check: |client, key| {
            let read = client.read(key);
            assert_eq!(read.shown(), ("absent", None));
            assert_far_off(read.ms);
        },
    },
    Specimen {
        key: "CACHE:loading",
        make: |client, key| _ = client.read(&format!("{key} LEASE {CENTURY}")).lease(),
        check: |client, key| assert_eq!(*client.ok(["CACHE.INFO", key]).field("status"), "miss"),
    },
    Specimen {
        key: "CACHE:failed",
        make: |client, key| {
            let lease = client.read(key).lease();
            client.ok(format!("CACHE.FAIL {key} {lease} BACKOFF {CENTURY}"));
        },
        check: |client, key| {
            let read = client.read(key);
            assert_eq!(read.shown(), ("failed", None));
            assert_far_off(read.ms);
        },
    },
    Specimen {
        key: "CACHE:tagged",
        make: |client, key| {
            let set = Call::of(format!("CACHE.SET {key} row {CENTURY} TAGS 3 shop"));
            client.ok(&Call::of([BINARY, "long".repeat(40).as_bytes()]).after(&set));
        },
        check: |client, key| {
            let (info, long) = (client.ok(["CACHE.INFO", key]), "long".repeat(40));
            let tags = Vec::from_iter(info.field("tags").items().iter().map(Reply::bytes));
            assert_eq!(tags, [BINARY, long.as_bytes(), b"shop"]);
            assert_eq!(client.read(key).shown(), ("hit", Some("row")));
        },
    },
    Specimen {
        key: "CACHE:tagged-absent",
        make: |client, key| {
            let lease = client.read(key).lease();
            client.ok(format!("CACHE.ABSENT {key} {lease} TTL {CENTURY} TAGS 1 shop"));
        },
        check: |client, key| {
            assert_eq!(client.ok(["CACHE.INFO", key]).field("tags").items(), ["shop"]);
            assert_eq!(client.read(key).shown(), ("absent", None));
        },
    },
    Specimen {
        key: "LOCK:reentered",
        make: |client, key| {
            let acquire = Call::of(format!("LOCK.ACQUIRE {key} a {CENTURY} REENTRANT"));
            client.pipeline([&acquire; 3]);
            client.ok(["LOCK.RELEASE", key, "a"]);
        },
        check: |client, key| assert_held(client, key, "exclusive", &[("a", 2)]),
    },
    Specimen {
        key: "LOCK:read",
        make: |client, key| {
            client
                .pipeline(["c", "b", "a"].map(|token| format!("LOCK.ACQUIRE {key} {token} {CENTURY} READ")));
            client.ok(["LOCK.RELEASE", key, "b"]);
            client.ok(format!("LOCK.ACQUIRE {key} lapses 1 READ"));
            client.outlast(1);
            client.ok(format!("LOCK.RENEW {key} a {CENTURY}"));
        },
        check: |client, key| assert_held(client, key, "read", &[("c", 1), ("a", 1)]),
    },
    Specimen {
        key: "LOCK:permits",
        make: |client, key| {
            client
                .pipeline(["a", "b"].map(|token| format!("LOCK.ACQUIRE {key} {token} {CENTURY} PERMITS 2")));
        },
        check: |client, key| {
            assert_held(client, key, "permits", &[("a", 1), ("b", 1)]);
            assert_eq!(client.ok(format!("LOCK.ACQUIRE {key} c 60000 PERMITS 9")), Reply::Nil);
        },
    },
    Specimen {
        key: "LOCK:kept-alive",
        make: |client, key| _ = client.ok(format!("LOCK.ACQUIRE {key} a {CENTURY} KEEPALIVE {CENTURY}")),
        check: |client, key| assert_held(client, key, "exclusive", &[("a", 1)]),
    },
    Specimen {
        key: "LATCH:closed",
        make: |client, key| {
            client.ok(format!("LATCH.SET {key} 3 {CENTURY}"));
            client.pipeline(["a", "b"].map(|token| ["LATCH.DOWN", key, token]));
        },
        check: |client, key| {
            assert_eq!(client.ok(["LATCH.DOWN", key, "a"]), 1);
            assert_eq!(client.ok(["LATCH.DOWN", key, "b"]), 1);
            assert_far_off(client.ok(["PTTL", key]).int());
        },
    },
    Specimen {
        key: "LATCH:open",
        make: |client, key| {
            client.ok(format!("LATCH.SET {key} 1 {CENTURY}"));
            client.ok(["LATCH.DOWN", key, "a"]);
        },
        check: |client, key| assert_eq!(client.ok(["LATCH.WAIT", key, "1"]), 1),
    },
    Specimen {
        key: "RATE:spent",
        make: |client, key| _ = client.ok(format!("RATE.TAKE {key} 1 {CENTURY}")),
        check: assert_rate_refused,
    },
    Specimen {
        key: "RATE:banned",
        make: |client, key| _ = client.ok(format!("RATE.BAN {key} {CENTURY}")),
        check: assert_rate_refused,
    },
    Specimen {
        key: "BF:grown",
        make: |client, key| {
            client.ok(format!("BF.RESERVE {key} 1e-9 10"));
            client.ok(format!("BF.MADD {key} {}", items(0..100)));
        },
        check: |client, key| {
            assert_members(client, "BF", key, 0..100);
            assert_eq!(client.ok(["BF.CARD", key]), 100);
            assert_eq!(*client.ok(["BF.INFO", key]).field("Number of filters"), 4);
        },
    },
    Specimen {
        key: "BF:fixed",
        make: |client, key| {
            client.ok(format!("BF.INSERT {key} CAPACITY 1000 ERROR 0.01 NONSCALING ITEMS {}", items(0..50)));
            client.ok(["BF.ADD", key, "item-50"]);
        },
        check: |client, key| {
            assert_members(client, "BF", key, 0..51);
            assert_eq!(*client.ok(["BF.INFO", key]).field("Expansion rate"), Reply::Nil);
        },
    },
    Specimen {
        key: "BF:partly-loaded",
        make: |client, key| {
            client.ok(format!("BF.INSERT source CAPACITY 10 ITEMS {}", items(0..20)));
            let chunks = client.loadchunk_calls("BF", "source", key);
            client.pipeline([&chunks[0], &chunks[1], &Call::of("DEL source")]);
        },
        check: |client, key| {
            assert!(client.call(["BF.EXISTS", key, "item-0"]).error().contains("partly loaded"))
        },
    },
    Specimen {
        key: "CF:grown",
        make: |client, key| {
            client.ok(format!("CF.RESERVE {key} 64"));
            client.ok(format!("CF.INSERT {key} ITEMS {}", items(0..200)));
            client.pipeline([["CF.ADD", key, "repeated"]; 10]);
            client.ok(["CF.DEL", key, "item-0"]);
            client.ok(["CF.COMPACT", key]);
        },
        check: |client, key| {
            assert_members(client, "CF", key, 1..200);
            assert!(client.ok(["CF.COUNT", key, "repeated"]).int() >= 10);
            assert_eq!(*client.ok(["CF.INFO", key]).field("Number of items inserted"), 209);
        },
    },
    Specimen {
        key: "CBF:counted",
        make: |client, key| {
            client.ok(format!("CBF.RESERVE {key} 1e-6 200"));
            client.ok(format!("CBF.MADD {key} {}", items(0..50)));
            client.pipeline([["CBF.ADD", key, "repeated"]; 3]);
            client.ok(["CBF.DEL", key, "item-0"]);
        },
        check: |client, key| {
            assert_members(client, "CBF", key, 1..50);
            assert_eq!(client.ok(["CBF.COUNT", key, "repeated"]), 3);
            assert_eq!(client.ok(["CBF.EXISTS", key, "item-0"]), 0);
        },
    },
    Specimen {
        key: "BF:marked",
        make: |client, key| {
            client.ok(format!("BF.RESERVE {key} 1e-9 10"));
            client.ok(format!("BF.MADD {key} {}", items(0..5)));
            client.ok(["CACHE.TRUST", key, "MARK", "4"]);
            client.ok(format!("BF.MADD {key} {}", items(5..20)));
            client.ok([b"CACHE.TRUST", key.as_bytes(), b"MARK", BINARY]);
            client.ok(format!("BF.MADD {key} {}", items(20..40)));
        },
        check: |client, key| {
            assert_members(client, "BF", key, 0..40);
            assert_eq!(client.ok(["CACHE.INFO", key]).field("mark").bytes(), BINARY);
        },
    },
    Specimen {
        key: "BF:partly-loaded-marked",
        make: |client, key| {
            client.ok("BF.RESERVE source 0.01 10");
            client.ok(format!("BF.MADD source {}", items(0..20)));
            client.ok("CACHE.TRUST source MARK 19");
            let chunks = client.loadchunk_calls("BF", "source", key);
            client.pipeline([&chunks[0], &chunks[1], &Call::of("DEL source")]);
        },
        check: |client, key| {
            assert!(client.call(["BF.EXISTS", key, "item-0"]).error().contains("partly loaded"));
            assert_eq!(*client.ok(["CACHE.INFO", key]).field("mark"), Reply::Nil);
        },
    },
];

fn items(numbers: Range<u32>) -> String {
    numbers.map(|number| format!("item-{number} ")).collect()
}

/// A filter that says yes to everything would lose nothing either, so this asks for strangers too.
fn assert_members(client: &mut Client, family: &str, key: &str, members: Range<u32>) {
    let mut found = |numbers| {
        let answers = client.ok(format!("{family}.MEXISTS {key} {}", items(numbers)));
        answers.items().iter().map(Reply::int).sum::<i64>() as usize
    };
    assert_eq!(found(members.clone()), members.len());
    assert!(found(1_000..1_100) < 10);
}

/// For what is left of a century, for decades to come.
#[track_caller]
fn assert_far_off(ms: i64) {
    assert!((CENTURY / 4..=CENTURY + 1).contains(&ms), "{ms} ms");
}

/// `holders` are tokens and their holds, oldest first.
fn assert_held(client: &mut Client, key: &str, mode: &str, holders: &[(&str, i64)]) {
    let info = client.ok(["LOCK.INFO", key]);
    assert_eq!(*info.field("mode"), mode);
    assert_eq!(info.field("holders").items().len(), holders.len());
    for (found, (token, holds)) in info.field("holders").items().iter().zip(holders) {
        assert_eq!(*found.field("token"), *token);
        assert_eq!(*found.field("holds"), *holds);
        assert_far_off(found.field("ttl-ms").int());
    }
    assert_eq!(client.ok(["LOCK.ACQUIRE", key, "newcomer", "60000"]), Reply::Nil);
}

fn assert_rate_refused(client: &mut Client, key: &str) {
    let verdict = client.ok(format!("RATE.TAKE {key} 1 {CENTURY}"));
    assert_eq!(verdict.items()[..2], [0, 0]);
    assert_far_off(verdict.items()[2].int());
}
