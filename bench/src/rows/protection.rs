//! The wide run's rows for what protects a database beyond one key: waiting, turns, tags and catching up.

use std::time::Duration;

use super::Repeat::{Once, PerKey, PerStockBatch};
use super::recipes::*;
use super::{MILLION, Metric, Row, Side, Target, USUAL, cachewall, row, short};
use crate::trials::Limit::{AtLeast, AtMost};
use crate::trials::Reader::{Blocking, Polling, Quitting};
use crate::trials::{CAP, Crowd, Outage, Trial};
use crate::work::{Scale, op};

pub fn rows() -> Vec<Row> {
    let groups = [waiting(), turns(), large_purges(), vec![small_purge()], tag_memory(), catching_up()];
    groups.into_iter().flatten().collect()
}

fn waiting() -> Vec<Row> {
    let acquire = op("LOCK.ACQUIRE lock {token} 30000 MAXWAIT 60000", "{positive}");
    let queue = cachewall(acquire.then("LOCK.RELEASE lock {token}", "1"));
    let crowds = vec![queue.clone().clients(5000), queue.clients(10).named("10 contenders").target(0.8)];

    let wait = fill().operation.then("CACHE.GETOREXPIRE key:{n} MAXWAIT 5000", HIT);
    let poll = rockscache_fill().operation.then("@read key:{n}", "{value} nil").or_busy("nil ...");
    let waiters = vec![cachewall(wait).clients(200), rockscache(poll).clients(200).target(10.0)];
    vec![
        row("hand-off-5k", "lock hand-off, 5,000 contenders", USUAL, crowds).measuring(Metric::HandOff),
        row("fill-to-reply", "fill to reply, 200 waiters", USUAL, waiters).measuring(Metric::FillToReply),
    ]
}

fn turns() -> Vec<Row> {
    let read = format!("CACHE.GETOREXPIRE key:{{n}} GROUP db {CAP}");
    let operation = op(&read, "...")
        .then(&format!("{read} MAXWAIT 60000"), LOAD)
        .then("CACHE.FILL key:{n} {2} {value} 3600000", "1");
    let (fair, busy) = ([AtLeast(0.9), AtMost(1.25)], [AtLeast(0.75)]);
    let crowds: [(_, _, &[_], &[_]); 4] = [
        ("polling", "200 polling", &[(200, Polling)], &fair),
        ("mixed", "100 polling, 100 blocking", &[(100, Polling), (100, Blocking)], &fair),
        ("quitting", "100 quitting", &[(100, Quitting)], &busy),
        ("polling-quitting", "100 polling, 100 quitting", &[(100, Polling), (100, Quitting)], &busy),
    ];
    let rows = [100, 20, 5].map(|ms| {
        crowds.map(|(name, who, readers, limits)| {
            let crowd = Crowd { readers, load_time: Duration::from_millis(ms) };
            let title = format!("cap of {CAP}, {ms} ms loads, {who}");
            row(format!("turns-{ms}ms-{name}"), title, USUAL, vec![cachewall(operation.clone())])
                .trying(Trial::Turns(crowd), if ms == 100 { limits } else { &[] })
        })
    });
    rows.into_iter().flatten().collect()
}

fn large_purges() -> Vec<Row> {
    let scale = Scale { keys: MILLION, ..USUAL };
    let purge = cachewall(op("CACHE.PURGETAGS 1 all", &MILLION.to_string()))
        .after(PerKey, op("CACHE.SET key:{n} {value} 3600000 TAGS 1 all", "OK"));
    let rows = [("", "", true), ("-alone", ", no replica", false)].map(|(name, setup, replica)| {
        let title = format!("purge a tag of 1M keys{setup}");
        Row { replica, ..row(format!("tags-purge-1m{name}"), title, scale, vec![purge.clone()]) }
            .trying(Trial::Purge, &[AtMost(3.0), AtMost(0.005)])
    });
    rows.into()
}

/// DEL shows what a large keyspace costs by itself, as it no longer fits the CPU's cache.
fn small_purge() -> Row {
    let names = || (0..10).map(|place| format!("key{place}:{{n}}"));
    let all = Vec::from_iter(names()).join(" ");
    let tens = |remove: &str, set: fn(String) -> String, keys: u64| {
        let operation = names().fold(op(remove, "10"), |so_far, name| so_far.then(&set(name), "OK"));
        // A pass for each of a tag's keys, so that they do not lie side by side in memory.
        let preparation = names().map(|name| (PerKey, op(&set(name), "OK"))).collect();
        // Reading the keys finishes their rehashing. It would not for their TTLs, so they have none.
        Side { preparation, keys: Some(keys / 10), ..cachewall(operation) }
            .after(PerKey, op(&format!("EXISTS {all}"), "10"))
    };
    let tagged = |keys| {
        tens("CACHE.PURGETAGS 1 tag:{n}", |name| format!("CACHE.SET {name} 1 FOREVER TAGS 1 tag:{{n}}"), keys)
    };
    let strings = |keys| {
        let del = format!("DEL {all}");
        Side { module: None, ..tens(&del, |name| format!("SET {name} one"), keys) }
            .named(&format!("DEL among {}", short(keys)))
    };
    let (few, many) = (10_000, 5 * MILLION);
    let sides = vec![tagged(many), tagged(few).named("among 10k").target(0.8), strings(many), strings(few)];
    row("tags-purge-10", "purge a tag of 10 keys among 5M", Scale { keys: few / 10, ..USUAL }, sides)
        .measuring(Metric::Removal)
        .alone()
}

fn tag_memory() -> Vec<Row> {
    // Most unique names are a byte longer, which counts against cachewall.
    const NAME_BYTES: usize = 9;
    let tagged = |name: &str, title: &str, key: &str, tags: Vec<String>| {
        // Without TTLs, whose table may still be rehashing on one side and not on the other.
        let entries = |options: &str| {
            let read = format!("CACHE.GETOREXPIRE {key}");
            let fill =
                op(&read, LOAD).then(&format!("CACHE.FILL {key} {{2}} {{value}} FOREVER{options}"), "1");
            reading(cachewall(fill), op(&read, "hit {value} nil -1"))
        };
        let target = Some(Target::ExtraBytes((tags.len() * (64 + NAME_BYTES)) as f64));
        let sides = vec![
            entries(&format!(" TAGS {} {}", tags.len(), tags.join(" "))),
            Side { target, ..entries("").named("no tags") },
        ];
        let title = format!("memory with {NAME_BYTES}-byte tags: {title}");
        row(format!("tags-memory-{name}"), title, USUAL, sides).measuring(Metric::Memory)
    };
    let shared = |count| (0..count).map(|tag| format!("shared:t{tag}")).collect();
    let unique = |count| (0..count).map(|tag| format!("tag{tag}:{{n}}")).collect();
    let long_key = "shop:catalogue:product-page:en-GB:v2:{n}";
    vec![
        tagged("shared-1", "1 shared", "key:{n}", shared(1)),
        tagged("unique-1", "1 unique", "key:{n}", unique(1)),
        tagged("shared-4", "4 shared", "key:{n}", shared(4)),
        tagged("unique-4", "4 unique", "key:{n}", unique(4)),
        tagged("long-key", "1 shared, 42-byte key", long_key, shared(1)),
    ]
}

fn catching_up() -> Vec<Row> {
    let keys = 10 * MILLION;
    let screened = "CACHE.GETOREXPIRE key:{n} FILTER filter none:{n}";
    let operation = op(screened, LOAD)
        .and("DEL key:{n}", "1")
        .then("BF.MADD filter {new}", "{answers}")
        .and("CACHE.INFO filter", "kind bloom trusted 0 mark last epoch {positive}")
        .then("CACHE.TRUST filter EPOCH {7}", "OK")
        .then(screened, "absent nil nil 0")
        .and("BF.MEXISTS filter {known}", "{answers}");
    let side = cachewall(operation)
        .after(Once, op(&format!("BF.RESERVE filter 0.000001 {}", keys + MILLION), "OK"))
        .after(PerStockBatch, op("BF.MADD filter {stock}", "{answers}"))
        .after(Once, op("CACHE.TRUST filter MARK last", "OK"));
    let rows = [("restart", Outage::Restart), ("failover", Outage::Failover)].map(|(name, outage)| {
        let title = format!("filter of 10M ids and 1k after its mark, {name}");
        row(format!("catch-up-{name}"), title, Scale { keys, batch: 1_000, ..USUAL }, vec![side.clone()])
            .trying(Trial::CatchUp(outage), &[AtMost(1.0)])
            .alone()
    });
    rows.into()
}
