//! The wide run: every command once, and the main ones from tiny to huge, to show cost that outgrows the work.

use super::Repeat::{Once, PerKey};
use super::filters::{self, beside_redisbloom};
use super::recipes::*;
use super::{FEW, Metric, Row, Side, USUAL, cachewall, options, protection, row, short};
use crate::work::{Scale, op};

pub fn rows() -> Vec<Row> {
    let groups = [
        commands(),
        options::rows(),
        filters::rows(),
        values(),
        keys(),
        batches(),
        holders(),
        durability(),
        snapshots(),
        protection::rows(),
    ];
    groups.into_iter().flatten().collect()
}

/// A command that ends something is timed together with the one that begins it.
fn commands() -> Vec<Row> {
    let sides = [cache_commands(), lock_commands()].into_iter().flatten();
    sides.map(|(title, sides)| row(format!("command-{title}"), title, FEW, sides)).collect()
}

fn cache_commands() -> Vec<(String, Vec<Side>)> {
    let miss =
        |options| op(&format!("CACHE.GETOREXPIRE key:{{n}}{options}"), "load nil {positive} {positive}");
    let warm = |command, reply| reading(fill(), op(command, reply));
    let set = op("CACHE.SET key:{any} {value} 3600000 STALE 3600000", "OK");
    let trust = op("CACHE.TRUST filter", "OK");
    let screened = op("CACHE.GETOREXPIRE key:{n} FILTER filter none:{n}", "absent nil nil 0");
    let grouped = miss(" GROUP db 1000 BREAKER 5 1000").then("CACHE.FILL key:{n} {2} {value} 3600000", "1");
    let refresh = op("CACHE.GETOREXPIRE key:0 REFRESH", "refresh {value} {positive} {positive}");
    let refresh = refresh.and("CACHE.SET key:0 {value} 3600000", "OK");
    let untracked = hit().after(Once, op("CONFIG SET cachewall.hot-keys no", "OK"));
    let hot = warm("CACHE.HOTKEYS", "...").after(PerKey, hit().operation);
    alone([
        ("CACHE.GET", warm("CACHE.GET key:{any}", "hit {value} nil {positive}")),
        ("CACHE.INFO", warm("CACHE.INFO key:{any}", "kind entry ...")),
        ("CACHE.HOTKEYS", hot),
        ("hit, hot keys untracked", untracked),
        ("CACHE.SET", cachewall(set.clone())),
        ("CACHE.SET, MARKSTALE", cachewall(set.and("CACHE.MARKSTALE key:{any}", "1"))),
        ("CACHE.GETOREXPIRE, ABSENT", cachewall(miss("").then("CACHE.ABSENT key:{n} {2}", "1"))),
        ("CACHE.GETOREXPIRE, FAIL", cachewall(miss("").then("CACHE.FAIL key:{n} {2}", "1"))),
        ("CACHE.GETOREXPIRE GROUP, FILL", cachewall(grouped)),
        ("CACHE.GETOREXPIRE REFRESH, SET", reading(fill(), refresh)),
        (
            "CACHE.GETOREXPIRE FILTER",
            cachewall(screened)
                .after(Once, op("BF.RESERVE filter 0.01 1000000", "OK"))
                .after(Once, trust.clone()),
        ),
        ("CACHE.TRUST", bloom(CAPACITY, trust)),
    ])
}

fn lock_commands() -> Vec<(String, Vec<Side>)> {
    let acquire = op("LOCK.ACQUIRE lock:{n} holder 600000", "{positive}");
    let held = |command, reply| cachewall(op(command, reply)).after(PerKey, acquire.clone());
    let pair = |option| {
        let acquire = op(&format!("LOCK.ACQUIRE lock:{{n}} {{token}} 30000 {option}"), "{positive}");
        cachewall(acquire.then("LOCK.RELEASE lock:{n} {token}", "1"))
    };
    let latch = op("LATCH.SET latch:{n} 1 600000", "1").then("LATCH.DOWN latch:{n} {token}", "0");
    alone([
        ("LOCK.ACQUIRE refused", held("LOCK.ACQUIRE lock:{any} {token} 30000", "nil")),
        ("LOCK.ACQUIRE REENTRANT, RELEASE", pair("REENTRANT")),
        ("LOCK.ACQUIRE KEEPALIVE, RELEASE", pair("KEEPALIVE 600000")),
        ("LOCK.RENEW", held("LOCK.RENEW lock:{any} holder 600000", "1")),
        ("LOCK.INFO", held("LOCK.INFO lock:{any}", "mode exclusive ...")),
        ("LATCH.SET, DOWN", cachewall(latch.clone())),
        ("LATCH.WAIT", cachewall(op("LATCH.WAIT latch:{any} 1000", "1")).after(PerKey, latch)),
        ("RATE.BAN", cachewall(op("RATE.BAN user:{any} 600000", "OK"))),
    ])
}

fn alone<const N: usize>(sides: [(&str, Side); N]) -> Vec<(String, Vec<Side>)> {
    sides.into_iter().map(|(title, side)| (title.to_owned(), vec![side])).collect()
}

fn values() -> Vec<Row> {
    let rows = [10, 1_000, 100_000, 1_000_000].map(|value_bytes| {
        let scale = Scale { value_bytes, keys: USUAL.keys.min(100_000_000 / value_bytes), ..USUAL };
        let size = short(value_bytes);
        let sized =
            |work, sides| row(format!("value-{work}-{size}"), format!("{work}, {size} bytes"), scale, sides);
        [sized("hit", vec![hit(), plain_hit()]), sized("fill", vec![fill(), plain_fill()])]
    });
    by_work(rows)
}

fn keys() -> Vec<Row> {
    // One command a key, because five million misses and fills would take most of the run.
    let written = |side, set| Side { preparation: vec![(PerKey, op(set, "OK"))], ..side };
    let rows = [1_000, 5_000_000].map(|keys| {
        let (scale, count) = (Scale { keys, ..USUAL }, short(keys));
        let entries = written(hit(), "CACHE.SET key:{n} {value} 3600000");
        let strings = written(plain_hit(), "SET key:{n} {value} PX 3600000");
        row(format!("keys-hit-{count}"), format!("hit among {count} keys"), scale, vec![entries, strings])
    });
    rows.into()
}

fn batches() -> Vec<Row> {
    let rows = [1, 100, 10_000].map(|batch| {
        let (scale, size) = (Scale { batch, ..USUAL }, short(batch));
        let sized = |work: &str, sides| {
            row(format!("batch-{work}-{size}"), format!("{work} of {size}"), scale, sides)
        };
        let answers = |command| op(command, "{answers}");
        let entries = op("CACHE.SET item:{n} {value} 3600000 STALE 3600000", "OK");
        [
            sized("BF.MEXISTS", beside_redisbloom(bloom(CAPACITY, answers("BF.MEXISTS filter {mixed}")))),
            sized("BF.MADD", beside_redisbloom(bloom(CAPACITY, answers("BF.MADD filter {new}")))),
            sized("CF.MEXISTS", beside_redisbloom(cuckoo(CAPACITY, answers("CF.MEXISTS filter {mixed}")))),
            sized("CBF.MEXISTS", vec![counting(CAPACITY, answers("CBF.MEXISTS filter {mixed}"))]),
            sized("CBF.MADD", vec![counting(CAPACITY, answers("CBF.MADD filter {new}"))]),
            sized(
                "CACHE.MARKSTALE",
                vec![cachewall(op("CACHE.MARKSTALE {known}", "{int}")).after(PerKey, entries)],
            ),
        ]
    });
    by_work(rows)
}

fn holders() -> Vec<Row> {
    let rows = [1, 10_000].map(|keys| {
        let (scale, count) = (Scale { keys, ..USUAL }, short(keys));
        let shared = |name, work, mode, operation| {
            let hold = op(&format!("LOCK.ACQUIRE lock holder:{{n}} 600000 {mode}"), "{positive}");
            let sides = vec![cachewall(operation).after(PerKey, hold)];
            row(format!("holders-{name}-{count}"), format!("{work}, {count} holding"), scale, sides)
        };
        let visit = |mode| {
            let acquire = op(&format!("LOCK.ACQUIRE lock {{token}} 30000 {mode}"), "{positive}");
            acquire.and("LOCK.RELEASE lock {token}", "1")
        };
        [
            shared("read", "READ lock and release", "READ", visit("READ")),
            shared("permits", "permit and release", "PERMITS 20000", visit("PERMITS 20000")),
            shared("renew", "LOCK.RENEW", "READ", op("LOCK.RENEW lock holder:{any} 600000", "1")),
        ]
    });
    by_work(rows)
}

fn durability() -> Vec<Row> {
    let setups = [("none", "no replica or AOF", false, false), ("aof", "with AOF alone", false, true)];
    let rows = setups.map(|(setup, described, replica, aof)| {
        let durable = |work, scale, sides| {
            let title = format!("{work}, {described}");
            Row { replica, aof, ..row(format!("durable-{work}-{setup}"), title, scale, sides) }
        };
        let add = bloom(CAPACITY, op("BF.MADD filter {new}", "{answers}"));
        [
            durable("fill", FEW, vec![fill(), rockscache_fill()]),
            durable("lock", FEW, vec![lock(), set_nx_lua()]),
            durable("rate", FEW, vec![rate(), redis_cell()]),
            durable("BF.MADD of 100", Scale { batch: 100, ..FEW }, beside_redisbloom(add)),
        ]
    });
    by_work(rows)
}

fn snapshots() -> Vec<Row> {
    let rows = [("save", Metric::Save), ("load", Metric::Load)].map(|(verb, metric)| {
        let snapshot = |name, what, keys, sides| {
            row(format!("{verb}-{name}"), format!("{verb} {what}"), Scale { keys, ..USUAL }, sides)
                .measuring(metric)
        };
        let bloom = bloom(CAPACITY, op("BF.EXISTS filter {known}", "1"));
        let cuckoo = cuckoo(CAPACITY, op("CF.EXISTS filter {known}", "1"));
        [
            snapshot("bloom", "a Bloom filter, capacity 20M", 2_000_000, beside_redisbloom(bloom)),
            snapshot("cuckoo", "a cuckoo filter, capacity 20M", 2_000_000, beside_redisbloom(cuckoo)),
        ]
    });
    by_work(rows)
}

/// Reorders rows made size by size so that the sizes of one piece of work stand together.
fn by_work<const WORKS: usize, const SIZES: usize>(rows: [[Row; WORKS]; SIZES]) -> Vec<Row> {
    let mut rows: Vec<_> = rows.into_iter().flat_map(|works| works.into_iter().enumerate()).collect();
    rows.sort_by_key(|(work, _)| *work);
    rows.into_iter().map(|(_, row)| row).collect()
}
