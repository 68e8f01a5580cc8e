//! The default run: the work that a user chooses by, beside what would do it otherwise.

use super::Repeat::{Once, PerKey};
use super::recipes::*;
use super::{Metric, Row, Side, Target, USUAL, cachewall, plain, row, short};
use crate::library::Library::{self, Redisson, Rockscache};
use crate::trials::Limit::AtMost;
use crate::trials::Trial;
use crate::work::{Scale, op};

pub fn rows() -> Vec<Row> {
    let groups = [commands(), filters(), threads(), storage(), end_to_end(), idle(), large_values()];
    groups.into_iter().flatten().collect()
}

fn commands() -> Vec<Row> {
    let hits = vec![hit(), plain_hit().target(0.65), rockscache_hit().target(4.0), rockscache_hit().by_sha()];
    let options = vec![package_hit(), hit().named("no options").target(0.87)];
    let fills = vec![fill(), rockscache_fill().target(3.5), rockscache_fill().by_sha()];
    let guarded = vec![package_fill(" TAGS 2 table row:{n}"), rockscache_fill().target(2.0)];
    let pages = vec![page(100), plain_page(100).target(0.6), rockscache_page().target(3.5)];
    let locks = vec![lock(), redisson_lock().target(4.0), set_nx_lua().target(1.5), set_nx_delex()];
    vec![
        row("hit", "hit", USUAL, hits),
        row("hit-options", "hit with the packages' options", USUAL, options),
        row("fill", "miss and fill", USUAL, fills),
        row("fill-options", "miss and fill with those options and 2 tags", USUAL, guarded),
        row("mget", "CACHE.MGET of 100", Scale { batch: 100, ..USUAL }, pages),
        row("lock", "lock and release", USUAL, locks),
        row("rate", "RATE.TAKE", USUAL, vec![rate(), redis_cell().target(2.0)]),
    ]
}

fn filters() -> Vec<Row> {
    let versus = |name, title, batch, ours: Side, speed| {
        row(name, title, Scale { batch, ..USUAL }, vec![ours.clone(), redisbloom(&ours).target(speed)])
    };
    let bf = |command| bloom(CAPACITY, op(command, "{answers}"));
    let cf = |command| cuckoo(CAPACITY, op(command, "{answers}"));
    vec![
        versus("bf-madd", "BF.MADD of 100", 100, bf("BF.MADD filter {new}"), 3.0),
        versus("bf-add", "BF.ADD", 1, bf("BF.ADD filter {new}"), 1.0),
        versus("cf-add", "CF.ADD", 1, cf("CF.ADD filter {new}"), 1.0),
        versus("cf-insert", "CF.INSERT", 1, cf("CF.INSERT filter ITEMS {new}"), 1.0),
        versus("bf-reserve", "BF.RESERVE 1k, DEL", 1, reserve("BF.RESERVE small 0.01 1000"), 1.0),
        versus("cf-reserve", "CF.RESERVE 1k, DEL", 1, reserve("CF.RESERVE small 1000"), 1.0),
    ]
}

fn threads() -> Vec<Row> {
    let threaded = |name, work, sides| Row {
        io_threads: 4,
        ..row(format!("threads-{name}"), format!("{work}, io-threads 4"), USUAL, sides)
    };
    vec![
        threaded("hit", "hit", vec![hit(), plain_hit()]),
        threaded("fill", "miss and fill", vec![fill(), rockscache_fill()]),
        threaded("lock", "lock and release", vec![lock(), redisson_lock()]),
    ]
}

fn storage() -> Vec<Row> {
    let memory = |name: &str, what: &str, value_bytes, ours, string: Side| {
        let string = Side { target: Some(Target::ExtraBytes(40.0)), ..string.named("string") };
        let scale = Scale { value_bytes, ..USUAL };
        row(format!("memory-{name}"), format!("memory, {what} bytes"), scale, vec![ours, string])
            .measuring(Metric::Memory)
    };
    let sized = |bytes| memory(&short(bytes), &short(bytes), bytes, hit(), plain_hit());
    let mut rows = Vec::from([10, 100, 1_000].map(sized));

    // At any one size, the allocator's rounding hides or magnifies the difference.
    let fill = op("CACHE.GETOREXPIRE key:{n}", LOAD).then("CACHE.FILL key:{n} {2} {part} 3600000", "1");
    let entries = reading(cachewall(fill), op("CACHE.GET key:{any}", "hit ..."));
    let strings = reading(plain("", op("SET key:{n} {part} PX 3600000", "OK")), op("EXISTS key:{any}", "1"));
    rows.push(memory("mixed", "10 to 1k", 1_000, entries, strings));

    rows.extend([("save", Metric::Save), ("load", Metric::Load)].map(|(verb, metric)| {
        let sides = vec![hit(), plain_hit().named("strings").target(0.85)];
        row(verb, format!("{verb} 200k entries"), Scale { keys: 200_000, ..USUAL }, sides).measuring(metric)
    }));
    rows
}

/// The sides lend their prepared keys; the library's program does the work.
fn end_to_end() -> Vec<Row> {
    let through = |library: Library, work, title, ours: Side, theirs: Side| {
        let sides = vec![Side { library: Some(library), ..ours }, theirs];
        row(format!("library-{work}"), title, USUAL, sides).measuring(Metric::EndToEnd(work))
    };
    vec![
        through(Rockscache, "hit", "hit", hit(), rockscache_hit()),
        through(Rockscache, "fill", "miss and fill", fill(), rockscache_fill()),
        through(Rockscache, "page", "page of 100 hits", page(100), rockscache_page()),
        through(Redisson, "lock", "lock and release", lock(), redisson_lock()),
        through(Redisson, "hand-off", "one lock for all", lock(), redisson_lock()),
    ]
}

fn idle() -> Vec<Row> {
    let blocked = |name, title, ours: Side| {
        let sides = [ours, plain("BLPOP", op("BLPOP list:{n} 600", "..."))].map(|side| side.clients(5_000));
        row(name, title, Scale { keys: 5_000, ..USUAL }, sides.into()).trying(Trial::Idle, &[AtMost(0.03)])
    };
    let queued = cachewall(op("CACHE.GETOREXPIRE key:{n} GROUP db 1 MAXWAIT 600000", "..."))
        .after(Once, op("CACHE.GETOREXPIRE slow LEASE 600000 GROUP db 1", LOAD));
    let waiting = cachewall(op("LOCK.ACQUIRE lock:{n} {token} 30000 MAXWAIT 600000", "..."))
        .after(PerKey, op("SET lock:{n} holder NX PX 600000", "OK"));
    vec![
        blocked("idle-group", "5,000 keys queued in a group", queued),
        blocked("idle-strings", "5,000 waiters on SET NX strings", waiting),
    ]
}

fn large_values() -> Vec<Row> {
    let large = |name, title, keys, value_bytes, readers, sides: [Side; 2], limits| {
        let sides = sides.map(|side| side.clients(readers)).into();
        row(name, title, Scale { keys, value_bytes, ..USUAL }, sides)
            .trying(Trial::LargeValue, limits)
            .alone()
    };
    let limit = op("CONFIG SET maxmemory 300mb maxmemory-policy allkeys-lru", "OK");
    let read = op("CACHE.GETOREXPIRE key:0", HIT).or_busy("_ nil ...");
    let get = op("GET key:0", "{value}").or_busy("nil");
    let crowd = [reading(fill(), read), reading(plain_fill(), get).named("plain GET")];
    let crowd = crowd.map(|side| side.after(Once, limit.clone()));

    let parked = op("CACHE.GETOREXPIRE key LEASE 600000", LOAD)
        .then("CACHE.FILL key {2} {value} 3600000", "1")
        .then("CACHE.GETOREXPIRE key MAXWAIT 600000", HIT);
    let unparked = op("SET key {value} PX 3600000", "OK").then("GET key", "{value}");
    let fill = [cachewall(parked), plain("SET, then GET", unparked)];
    vec![
        large("large-readers", "500 readers of 1 MB", 150, 1_000_000, 500, crowd, &[AtMost(0.0)]),
        large("large-fill", "50 MB fill to 40 parked readers", 1, 50_000_000, 40, fill, &[]),
    ]
}
