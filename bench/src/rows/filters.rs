//! The wide run's rows for filters: every command, and look-ups in filters from small to huge.

use super::recipes::*;
use super::{FEW, MILLION, Row, Side, USUAL, row};
use crate::work::{Operation, Scale, op};

pub fn rows() -> Vec<Row> {
    let commands =
        commands().into_iter().map(|(title, sides)| row(format!("command-{title}"), title, FEW, sides));
    commands.chain(sizes()).collect()
}

pub fn beside_redisbloom(ours: Side) -> Vec<Side> {
    vec![ours.clone(), redisbloom(&ours)]
}

fn sizes() -> Vec<Row> {
    let bf = |capacity, command| {
        let ours = bloom(capacity, op(command, "{answers}"));
        vec![ours.clone(), redisbloom(&ours), valkey_bloom(&ours)]
    };
    let small = Scale { keys: MILLION, batch: 100, ..USUAL };
    let large = Scale { keys: 10 * MILLION, ..small };
    let (probe, add) = ("BF.MEXISTS filter {mixed}", "BF.MADD filter {new}");
    let cf = beside_redisbloom(cuckoo(50 * MILLION, op("CF.MEXISTS filter {mixed}", "{answers}")));
    vec![
        row("bf-mexists-1m", "BF.MEXISTS of 100, capacity 1M", small, bf(MILLION, probe)),
        row("bf-mexists-grown", "BF.MEXISTS of 100, grown from 100 to 1M", small, bf(100, probe)),
        row("bf-mexists-100m", "BF.MEXISTS of 100, capacity 100M", large, bf(100 * MILLION, probe)),
        row("bf-madd-100m", "BF.MADD of 100, capacity 100M", large, bf(100 * MILLION, add)),
        row("cf-mexists-50m", "CF.MEXISTS of 100, capacity 50M", large, cf),
    ]
}

fn commands() -> Vec<(String, Vec<Side>)> {
    let on_filter = |(command, reply): (&str, &str)| {
        let name = command.split(' ').next().unwrap_or_default();
        let operation = op(command, reply);
        let sides = match name.split('.').next() {
            Some("BF") => beside_redisbloom(bloom(CAPACITY, operation)),
            Some("CF") => beside_redisbloom(cuckoo(CAPACITY, operation)),
            _ => vec![counting(CAPACITY, operation)],
        };
        (name.to_owned(), sides)
    };
    let mut all = Vec::from(
        [
            ("BF.INSERT filter ITEMS {new}", "{answers}"),
            ("BF.EXISTS filter {mixed}", "{answers}"),
            ("BF.CARD filter", "{positive}"),
            ("BF.INFO filter", "Capacity ..."),
            ("BF.DEBUG filter", "..."),
            ("CF.ADDNX filter {new}", "{answers}"),
            ("CF.INSERTNX filter ITEMS {new}", "{answers}"),
            ("CF.EXISTS filter {mixed}", "{answers}"),
            ("CF.COUNT filter {known}", "{positive}"),
            ("CF.INFO filter", "Size ..."),
            ("CF.COMPACT filter", "OK"),
            ("CF.DEBUG filter", "..."),
            ("CBF.EXISTS filter {mixed}", "{answers}"),
            ("CBF.COUNT filter {known}", "{positive}"),
            ("CBF.INFO filter", "..."),
        ]
        .map(on_filter),
    );
    let add_del = |kind| {
        op(&format!("{kind}.ADD filter {{new}}"), "{answers}")
            .then(&format!("{kind}.DEL filter {{new}}"), "1")
    };
    all.extend(
        [
            ("CF.ADD, DEL", beside_redisbloom(cuckoo(CAPACITY, add_del("CF")))),
            ("CBF.ADD, DEL", vec![counting(CAPACITY, add_del("CBF"))]),
            ("CBF.RESERVE 1k, DEL", vec![reserve("CBF.RESERVE small 0.01 1000")]),
            ("BF.SCANDUMP, LOADCHUNK 20k", beside_redisbloom(bloom(2 * FEW.keys, copy("BF")))),
            ("CF.SCANDUMP, LOADCHUNK 20k", beside_redisbloom(cuckoo(2 * FEW.keys, copy("CF")))),
            ("CBF.SCANDUMP, LOADCHUNK 20k", vec![counting(2 * FEW.keys, copy("CBF"))]),
        ]
        .map(|(title, sides)| (title.to_owned(), sides)),
    );
    all
}

/// Copies a filter that fits in a header and one chunk.
fn copy(kind: &str) -> Operation {
    let load = format!("{kind}.LOADCHUNK copy:{{n}} {{0}} {{1}}");
    op(&format!("{kind}.SCANDUMP filter 0"), "{positive} ...")
        .then(&load, "OK")
        .and(&format!("{kind}.SCANDUMP filter {{0}}"), "{positive} ...")
        .then(&load, "OK")
        .and(&format!("{kind}.EXISTS copy:{{n}} {{known}}"), "1")
        .and("DEL copy:{n}", "1")
}
