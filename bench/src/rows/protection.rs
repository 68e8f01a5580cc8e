//! The default run's rows for what protects a database beyond one key: turns, tags, catching up and pages.

use std::time::Duration;

use super::Repeat::{Once, PerKey, PerStockBatch};
use super::recipes::*;
use super::{MILLION, Metric, Row, Side, Target, USUAL, cachewall, plain, row, short};
use crate::trials::Limit::{AtLeast, AtMost};
use crate::trials::Reader::{Blocking, Polling, Quitting};
use crate::trials::{CAP, Crowd, Outage, Trial};
use crate::work::{Scale, op};

const LOAD: &str = "load nil {positive} {positive}";

pub fn rows() -> Vec<Row> {
    let groups = [turns(), large_purges(), vec![small_purge()], tag_memory(), catching_up(), replicated()];
    groups.into_iter().flatten().collect()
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
    let rows = [("", "", false), ("-replica", ", with a replica", true)].map(|(name, setup, replica)| {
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
    });
    rows.into()
}

fn replicated() -> Vec<Row> {
    let page = Scale { batch: 100, ..USUAL };
    let mget = |name: &str| op(&format!("{name} {{known}}"), &["{value}"; 100].join(" "));
    let items = op("CACHE.GETOREXPIRE item:{n}", LOAD).then("CACHE.FILL item:{n} {2} {value} 3600000", "1");
    let pages = vec![
        cachewall(mget("CACHE.MGET")).after(PerKey, items),
        plain("plain MGET", mget("MGET")).after(PerKey, op("SET item:{n} {value} PX 3600000", "OK")),
    ];

    let guarded = op("CACHE.GETOREXPIRE key:{n} KEEPALIVE 60000 GROUP db 1000", LOAD)
        .then("CACHE.FILL key:{n} {2} {value} 3600000 TAGS 2 table row:{n}", "1");
    let fills = vec![cachewall(guarded), lua_fill(), fill().named("no options")];

    // In this order, since a value that is stored after the purge is gone when the settle time ends.
    let purges = vec![
        cachewall(op("CACHE.SET key:{n} {value} 3600000", "OK").then("CACHE.PURGE key:{n} SETTLE 1000", "1")),
        plain("plain SET and DEL", op("SET key:{n} {value} PX 3600000", "OK").then("DEL key:{n}", "1")),
    ];

    let screened = op("CACHE.GETOREXPIRE key:{any} FILTER filter item:{any}", "hit {value} nil {positive}");
    let screened = reading(fill(), screened)
        .after(Once, op("BF.RESERVE filter 0.01 1000000", "OK"))
        .after(PerStockBatch, op("BF.MADD filter {stock}", "{answers}"))
        .after(Once, op("CACHE.TRUST filter", "OK"));
    let hits = vec![screened, lua_hit(), hit().named("no FILTER")];

    let with_replica = |name, work, scale, sides| Row {
        replica: true,
        ..row(format!("replica-{name}"), format!("{work}, with a replica"), scale, sides)
    };
    vec![
        with_replica("mget", "CACHE.MGET of 100", page, pages),
        with_replica("fill", "miss and fill with GROUP, KEEPALIVE and 2 tags", USUAL, fills),
        with_replica("purge", "CACHE.SET and CACHE.PURGE with SETTLE", USUAL, purges),
        with_replica("filter", "hit with FILTER", USUAL, hits),
    ]
}
