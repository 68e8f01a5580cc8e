//! The default run: the work that cachewall has a speed or memory target for.

use super::Repeat::Once;
use super::recipes::*;
use super::{MILLION, Metric, Row, Side, Target, USUAL, cachewall, plain, protection, row};
use crate::work::{Scale, op};

pub fn rows() -> Vec<Row> {
    [cache_and_locks(), filters(), waiting(), protection::rows()].into_iter().flatten().collect()
}

fn cache_and_locks() -> Vec<Row> {
    let tracking = |on: &str| hit().after(Once, op(&format!("CONFIG SET cachewall.hot-keys {on}"), "OK"));
    let string = Side { target: Some(Target::ExtraBytes(64.0)), ..plain_hit().named("string with a TTL") };
    let locks =
        vec![lock(), redisson_lock().target(3.0), set_nx_lua().target(1.5), set_nx_delex().target(0.85)];
    vec![
        row(
            "hit",
            "hit, 200-byte value",
            USUAL,
            vec![hit(), lua_hit().target(2.5), plain_hit().target(0.65)],
        ),
        row(
            "hot-keys",
            "hit, hot keys tracked",
            USUAL,
            vec![tracking("yes"), tracking("no").named("untracked")],
        ),
        row("fill", "miss and fill", USUAL, vec![fill(), lua_fill().target(2.0)]),
        row("memory", "memory of a 200-byte entry", USUAL, vec![hit(), string, lua_hit()])
            .measuring(Metric::Memory),
        row("lock", "lock and release", USUAL, locks),
        row("rate", "RATE.TAKE", USUAL, vec![rate(), redis_cell().target(2.0)]),
    ]
}

fn filters() -> Vec<Row> {
    let bf = |capacity, command, speed| {
        let ours = bloom(capacity, op(command, "{answers}"));
        vec![ours.clone(), redisbloom(&ours).target(speed), valkey_bloom(&ours)]
    };
    let cf = |capacity, operation, speed| {
        let ours = cuckoo(capacity, operation);
        vec![ours.clone(), redisbloom(&ours).target(speed)]
    };
    let single = Scale { keys: MILLION, ..USUAL };
    let small = Scale { batch: 100, ..single };
    let large = Scale { keys: 10 * MILLION, ..small };
    let (probe, add) = ("BF.MEXISTS filter {mixed}", "BF.MADD filter {new}");
    let cf_probe = op("CF.MEXISTS filter {mixed}", "{answers}");
    let cf_exists = op("CF.EXISTS filter {mixed}", "{answers}");
    let cf_add_del = op("CF.ADD filter {new}", "1").then("CF.DEL filter {new}", "1");
    vec![
        row("bf-mexists-100m", "BF.MEXISTS of 100, capacity 100M", large, bf(100 * MILLION, probe, 3.0)),
        row("bf-madd-100m", "BF.MADD of 100, capacity 100M", large, bf(100 * MILLION, add, 4.0)),
        row("bf-mexists-1m", "BF.MEXISTS of 100, capacity 1M", small, bf(MILLION, probe, 1.4)),
        row("bf-mexists-grown", "BF.MEXISTS of 100, grown from 100 to 1M", small, bf(100, probe, 2.0)),
        row("cf-mexists-50m", "CF.MEXISTS of 100, capacity 50M", large, cf(50 * MILLION, cf_probe, 2.0)),
        row("bf-exists", "BF.EXISTS", single, bf(MILLION, "BF.EXISTS filter {mixed}", 1.0)),
        row("bf-add", "BF.ADD", single, bf(10 * MILLION, "BF.ADD filter {new}", 1.0)),
        row("cf-exists", "CF.EXISTS", single, cf(2 * MILLION, cf_exists, 1.0)),
        row("cf-add-del", "CF.ADD and CF.DEL", single, cf(2 * MILLION, cf_add_del, 1.0)),
    ]
}

fn waiting() -> Vec<Row> {
    let acquire = op("LOCK.ACQUIRE lock {token} 30000 MAXWAIT 60000", "{positive}");
    let queue = cachewall(acquire.then("LOCK.RELEASE lock {token}", "1"));
    let attempt = op("EVALSHA lock.lua 1 lock 30000 {token}", "nil").or_busy("{positive}");
    let retry =
        plain("subscribe and retry", attempt.then("EVALSHA unlock.lua 2 lock receipt:{n} {token}", "1"));
    let crowds =
        vec![queue.clone().clients(5000), queue.clone().clients(10).named("10 contenders").target(0.8)];

    let wait = fill().operation.then("CACHE.GETOREXPIRE key:{n} MAXWAIT 5000", "hit {value} nil {positive}");
    let read = format!("EVALSHA read.lua 1 key:{{n}} {LUA_LEASE}");
    let poll = lua_fill().operation.then(&read, "{value} nil").or_busy("nil ...");
    let waiters =
        vec![cachewall(wait).clients(200), plain("polling every 50 ms", poll).clients(200).target(10.0)];
    vec![
        row("hand-off", "lock hand-off, 50 contenders", USUAL, vec![queue, retry.target(2.0)])
            .measuring(Metric::HandOff),
        row("hand-off-5k", "lock hand-off, 5,000 contenders", USUAL, crowds).measuring(Metric::HandOff),
        row("fill-to-reply", "fill to reply, 200 waiters", USUAL, waiters).measuring(Metric::FillToReply),
    ]
}
