//! The wide run's rows for pages, purges, tags and the options of leases, each small and large.

use super::Repeat::{Once, PerKey, PerStockBatch};
use super::recipes::*;
use super::{FEW, Metric, Row, Side, USUAL, cachewall, plain, row, short};
use crate::work::{Scale, op};

pub fn rows() -> Vec<Row> {
    [pages(), tags(), purges(), leases(), filters()].into_iter().flatten().collect()
}

fn pages() -> Vec<Row> {
    let warm = [1, 10_000].map(|batch| {
        let (size, sides) = (short(batch), vec![page(batch), plain_page(batch)]);
        row(format!("mget-{size}"), format!("CACHE.MGET of {size}"), Scale { batch, ..USUAL }, sides)
    });
    let cold = [1, 100].map(|count| {
        let load = |options: &str| {
            let read = |place| format!("CACHE.GETOREXPIRE key{place}:{{n}} GROUP db 100000{options}");
            // A round trip of a page's reads would leave only its last lease to quote, so each key has its own.
            let fill = |place| format!("CACHE.FILL key{place}:{{n}} {{2}} {{value}} 3600000");
            let first = op(&read(0), LOAD).then(&fill(0), "1");
            cachewall(
                (1..count).fold(first, |all, place| all.and(&read(place), LOAD).then(&fill(place), "1")),
            )
        };
        let sides = vec![load(" BATCH {token}"), load("").named("no BATCH")];
        row(format!("batch-token-{count}"), format!("miss and fill of {count} with one BATCH"), FEW, sides)
    });
    warm.into_iter().chain(cold).collect()
}

fn tags() -> Vec<Row> {
    let rows = [1, 1_000].map(|batch| {
        let tags = format!("TAGS {batch} {{known}}");
        let miss = op("CACHE.GETOREXPIRE key:{n}", LOAD);
        let fill = miss.clone().then(&format!("CACHE.FILL key:{{n}} {{2}} {{value}} 3600000 {tags}"), "1");
        let absent = miss.then(&format!("CACHE.ABSENT key:{{n}} {{2}} {tags}"), "1");
        let set = op(&format!("CACHE.SET key:{{any}} {{value}} 3600000 {tags}"), "OK");
        let tagged = op(&format!("CACHE.SET key:{{n}} {{value}} 3600000 {tags}"), "OK");
        let reading = |command, reply| cachewall(op(command, reply)).after(PerKey, tagged.clone());
        let purge = |options| cachewall(op(&format!("CACHE.PURGETAGS {batch} {{new}}{options}"), "0"));
        let (size, scale) = (short(batch), Scale { batch, keys: 1_000, ..USUAL });
        [
            ("fill", "miss and fill", cachewall(fill)),
            ("absent", "miss and ABSENT", cachewall(absent)),
            ("set", "CACHE.SET", cachewall(set)),
            ("hit", "hit", reading("CACHE.GETOREXPIRE key:{any}", HIT)),
            ("info", "CACHE.INFO", reading("CACHE.INFO key:{any}", "kind entry ...")),
            ("unused", "CACHE.PURGETAGS that finds nothing", purge("")),
            ("settle", "CACHE.PURGETAGS SETTLE that finds nothing", purge(" SETTLE 1000")),
        ]
        .map(|(name, work, side)| {
            row(format!("tags-{name}-{size}"), format!("{work}, TAGS {size}"), scale, vec![side])
        })
    });
    let soft = cachewall(op("CACHE.PURGETAGS 1 tag:{n} SOFT", "1").then(SET_TAGGED, "OK"))
        .after(PerKey, op(SET_TAGGED, "OK"));
    let soft = row("tags-soft", "CACHE.PURGETAGS SOFT of 1 key", FEW, vec![soft]).measuring(Metric::Removal);
    rows.into_iter().flatten().chain([soft]).collect()
}

const SET_TAGGED: &str = "CACHE.SET key:{n} {value} 3600000 STALE 3600000 TAGS 1 tag:{n}";

fn purges() -> Vec<Row> {
    let purge = |name: &str, options: &str, value_bytes| {
        // In this order, since a value that is stored after the purge is gone when the settle time ends.
        let ours = op("CACHE.SET key:{n} {value} 3600000 STALE 1000", "OK")
            .then(&format!("CACHE.PURGE key:{{n}}{options}"), "1");
        let del = op("SET key:{n} {value} PX 3600000", "OK").then("DEL key:{n}", "1");
        let title =
            format!("CACHE.SET, PURGE{}, {} bytes", options.replace(" {value}", ""), short(value_bytes));
        let sides = vec![cachewall(ours), plain("plain SET, DEL", del)];
        row(format!("purge-{name}"), title, Scale { value_bytes, ..FEW }, sides)
    };
    let settle = cachewall(op("CACHE.SET key:{n} {value} 3600000 SETTLE 1000", "OK"));
    let set = plain("plain SET", op("SET key:{n} {value} PX 3600000", "OK"));
    vec![
        purge("strict", "", 200),
        purge("soft", " SOFT", 200),
        purge("settle", " SETTLE 1000", 200),
        purge("ifeq", " IFEQ {value}", 200),
        purge("ifeq-1m", " IFEQ {value}", 1_000_000),
        row("set-settle", "CACHE.SET SETTLE", FEW, vec![settle, set]),
    ]
}

fn leases() -> Vec<Row> {
    let load = |options: &str, end: &str| {
        cachewall(op(&format!("CACHE.GETOREXPIRE key:{{n}}{options}"), LOAD).then(end, "1"))
    };
    let filled = "CACHE.FILL key:{n} {2} {value} 3600000";
    let kept = load(" KEEPALIVE 30000", filled);
    let among =
        kept.clone().after(PerKey, op("CACHE.GETOREXPIRE key:{n} LEASE 600000 KEEPALIVE 600000", LOAD));
    let reset =
        op("CACHE.GETOREXPIRE key:{n} GROUP group:{n} 1", LOAD).and("CACHE.GROUPRESET group:{n}", "1");
    let take = |place| format!("CACHE.GETOREXPIRE key{place}:{{n}} GROUP group:{{n}} 1000");
    let taken = (1..1_000).fold(op(&take(0), LOAD), |all, place| all.and(&take(place), LOAD));
    let queued = |options: &str, reply, keys| {
        let read = op(&format!("CACHE.GETOREXPIRE key:{{any}} GROUP db 1{options}"), reply);
        let slow = op("CACHE.GETOREXPIRE slow LEASE 600000 GROUP db 1", LOAD);
        Side { keys: Some(keys), ..cachewall(read).after(Once, slow) }
    };
    let (wait, batch) = ("wait nil nil {positive}", "queued nil nil {positive}");
    let single = |(name, title, side): (&str, &str, _)| row(name, title, USUAL, vec![side]);
    let mut rows = Vec::from(
        [
            ("lease-keepalive", "miss with KEEPALIVE, fill", kept),
            ("lease-keepalive-100k", "the same among 100k such leases", among),
            ("lease-snapshot", "miss, fill with SNAPSHOT", load("", &format!("{filled} SNAPSHOT"))),
            ("lease-keyonly", "miss, FAIL KEYONLY", load(PACKAGE_OPTIONS, "CACHE.FAIL key:{n} {2} KEYONLY")),
            ("group-reset", "miss in a new group, GROUPRESET", cachewall(reset)),
            ("group-wait-10", "asking for a turn among 10 keys", queued("", wait, 10)),
            ("group-wait-50k", "asking for a turn among 50k keys", queued("", wait, 50_000)),
            ("group-queued-10", "asking with BATCH among 10 pages", queued(" BATCH page:{any}", batch, 10)),
            (
                "group-queued-50k",
                "asking with BATCH among 50k pages",
                queued(" BATCH page:{any}", batch, 50_000),
            ),
        ]
        .map(single),
    );
    let full = vec![cachewall(taken.and("CACHE.GROUPRESET group:{n}", "1"))];
    // The batch only shortens the pipeline.
    rows.push(row(
        "group-reset-1k",
        "1k misses in a group, GROUPRESET",
        Scale { batch: 10_000, ..FEW },
        full,
    ));
    rows
}

fn filters() -> Vec<Row> {
    let screened = reading(fill(), op("CACHE.GETOREXPIRE key:{any} FILTER filter item:{any}", HIT))
        .after(Once, op("BF.RESERVE filter 0.01 1000000", "OK"))
        .after(PerStockBatch, op("BF.MADD filter {stock}", "{answers}"))
        .after(Once, op("CACHE.TRUST filter", "OK"));
    let marks = [8, 256].map(|value_bytes| {
        let info = op("CACHE.INFO filter", "kind bloom trusted 1 mark {value} epoch {positive}");
        let side = bloom(CAPACITY, info.then("CACHE.TRUST filter MARK {value} EPOCH {7}", "OK"))
            .after(Once, op("CACHE.TRUST filter MARK {value}", "OK"));
        let title = format!("CACHE.INFO, TRUST with EPOCH and a MARK of {value_bytes} bytes");
        row(format!("trust-mark-{value_bytes}"), title, Scale { value_bytes, ..FEW }, vec![side])
    });
    let hits = row("hit-filter", "hit with FILTER", USUAL, vec![screened, hit().named("no FILTER")]);
    marks.into_iter().chain([hits]).collect()
}
