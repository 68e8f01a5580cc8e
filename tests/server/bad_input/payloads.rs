//! Damaged RESTORE, LOADCHUNK and CW.APPLY payloads. Their checksums are made right again, or the damage would
//! never reach a decoder.

use rand::RngExt;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{assert_sound, attempt, exercise, server};
use crate::support::calls::{BRIEF_OR_LASTING, Calls, family_of};
use crate::support::{Call, Client, SPECIMENS, Server, parse_calls};

/// A DUMP payload taken apart.
#[derive(Clone)]
struct Dump {
    /// The server's type byte, then the name of the module's type with its version in the last ten bits.
    head: [u8; 10],
    chunks: Vec<Vec<u8>>,
    rdb_version: [u8; 2],
}

impl Dump {
    const STRING: u8 = 5;
    const LONG_LENGTH: u8 = 0x80;

    /// The server must not compress.
    fn of(client: &mut Client, key: &str) -> Self {
        let payload = client.ok(["DUMP", key]);
        let (head, mut rest) = payload.bytes().split_first_chunk().unwrap();
        let mut chunks = Vec::new();
        while let [Self::STRING, first, after @ ..] = rest {
            let (length, after) = match first >> 6 {
                0 => (usize::from(*first), after),
                1 => (usize::from(first & 63) << 8 | usize::from(after[0]), &after[1..]),
                _ => panic!("a specimen has a long or encoded chunk"),
            };
            chunks.push(after[..length].to_vec());
            rest = &after[length..];
        }
        Self { head: *head, chunks, rdb_version: [rest[1], rest[2]] }
    }

    fn body(&self) -> Vec<u8> {
        let framed = |chunk: &Vec<u8>| {
            [&[Self::STRING, Self::LONG_LENGTH][..], &(chunk.len() as u32).to_be_bytes(), chunk].concat()
        };
        self.chunks.iter().flat_map(framed).chain([0]).collect()
    }

    fn restore(&self, key: &str, body: &[u8]) -> Call {
        let mut payload = [&self.head[..], body, &self.rdb_version].concat();
        payload.extend(crc::Crc::<u64>::new(&crc::CRC_64_REDIS).checksum(&payload).to_le_bytes());
        Call::of([b"RESTORE", key.as_bytes(), b"0", &payload, b"REPLACE"])
    }
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 127 {
        bytes.push(number as u8 | 128);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// Mostly it puts an extreme number in the place of one, since records are rows of variable-length integers.
fn damage(calls: &mut Calls, bytes: &mut Vec<u8>) {
    let at = calls.rng.random_range(0..=bytes.len());
    match calls.rng.random_range(0..10) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, calls.rng.random()),
        2 => bytes[at..].fill(calls.pick(&[0, 255])),
        3 if at < bytes.len() => bytes[at] ^= 1 << calls.rng.random_range(0..8),
        _ => {
            let mut numbers: Vec<_> = bytes.split_inclusive(|byte| *byte < 128).map(Vec::from).collect();
            let power = 1_u64 << calls.rng.random_range(0..64);
            let extreme = calls.pick(&[0, 1, 2, power - 1, power, (1 << 53) - 1, u64::MAX - 1, u64::MAX]);
            let at = calls.rng.random_range(0..numbers.len().max(1));
            numbers.get_mut(at).into_iter().for_each(|number| *number = varint(extreme));
            *bytes = numbers.concat();
        }
    }
}

/// The bytes of a filter's chunk before its payload, and those of its checksum.
const FRAME: (usize, usize) = (9, 8);

fn seal(chunk: &mut [u8], stamp: u64) {
    let (body, checksum) = chunk.split_last_chunk_mut().unwrap();
    *checksum = xxh3_64_with_seed(body, stamp).to_le_bytes();
}

/// Damages a filter's header or one of its tables.
fn damage_filter(calls: &mut Calls, chunks: &mut [Vec<u8>]) {
    let at = if calls.rng.random() { 0 } else { calls.rng.random_range(0..chunks.len()) };
    let stamp = if at == 0 { 0 } else { stamp_of(chunks) };
    let chunk = &mut chunks[at];
    let mut payload = chunk[FRAME.0..chunk.len() - FRAME.1].to_vec();
    match (at, calls.rng.random()) {
        // The header of a blank filter, which needs no chunk to back what it claims.
        (0, true) => *payload.last_mut().unwrap() = 1,
        (1.., true) => calls.rng.fill(&mut payload[..]),
        _ => {}
    }
    damage(calls, &mut payload);
    chunk.splice(FRAME.0..chunk.len() - FRAME.1, payload);
    seal(chunk, stamp);
}

/// What seeds the tables' checksums: a hash of the filter's seed, which opens its header, and a small revision.
fn stamp_of(chunks: &[Vec<u8>]) -> u64 {
    let (seed, _) = postcard::take_from_bytes(&chunks[0][FRAME.0..]).unwrap();
    let mut stamps = (0..1_000_u64).map(|revision| xxh3_64_with_seed(&revision.to_le_bytes(), seed));
    let (body, checksum) = chunks[1].split_last_chunk().unwrap();
    stamps.find(|stamp| xxh3_64_with_seed(body, *stamp).to_le_bytes() == *checksum).unwrap()
}

fn is_filter(chunks: &[Vec<u8>]) -> bool {
    chunks[0].starts_with(b"CWF")
}

/// Guards against a test that proves nothing because all its damage is caught, or none.
#[track_caller]
fn assert_both_occur(accepted: &[bool]) {
    let share = accepted.iter().filter(|accepted| **accepted).count() * 100 / accepted.len();
    assert!((10..90).contains(&share), "{share}% were accepted");
}

fn with_specimens() -> (Server, Client, Calls) {
    let server = server();
    let (mut client, calls) = (server.client(), Calls::new(&server, BRIEF_OR_LASTING));
    client.make_specimens();
    (server, client, calls)
}

#[test]
fn a_damaged_restore_is_refused_or_usable() {
    let (server, mut client, mut calls) = with_specimens();
    let dumps: Vec<_> = SPECIMENS.iter().map(|specimen| Dump::of(&mut client, specimen.key)).collect();
    let mut accepted = Vec::new();
    for (specimen, whole) in SPECIMENS.iter().zip(&dumps) {
        client.ok(&whole.restore("whole", &whole.body()));
        for round in 0..100 {
            let (mut dump, key) = (whole.clone(), format!("{}-{}", specimen.key, round % 10));
            let (count, other) = (dump.chunks.len(), &dumps[calls.rng.random_range(0..dumps.len())]);
            let at = calls.rng.random_range(0..count);
            match calls.rng.random_range(0..12) {
                0 => _ = dump.chunks.remove(at),
                1 => dump.chunks.swap(at, calls.rng.random_range(0..count)),
                2 => _ = dump.chunks.splice(at..at, other.chunks[..2].to_vec()),
                3 => dump.chunks = other.chunks.clone(),
                _ if is_filter(&dump.chunks) => damage_filter(&mut calls, &mut dump.chunks[..count - 1]),
                _ => damage(&mut calls, &mut dump.chunks[at.min(count - 2) & !1]),
            }
            accepted
                .push(!attempt(&mut client, key.as_bytes(), &dump.restore(&key, &dump.body())).is_error());
            if accepted.last() == Some(&true) {
                exercise(&mut client, &mut calls, family_of(&key), &key);
            }
        }
    }
    assert_both_occur(&accepted);
    assert_sound(&server);
}

/// Memory has no bound here: the server reserves whatever length a string claims, for its own types too.
#[test]
fn a_restore_with_damaged_framing_is_refused_or_usable() {
    let (_server, mut client, mut calls) = with_specimens();
    for specimen in SPECIMENS {
        let dump = Dump::of(&mut client, specimen.key);
        for _ in 0..20 {
            let mut body = dump.body();
            damage(&mut calls, &mut body);
            if !attempt(&mut client, b"key", &dump.restore("key", &body)).is_error() {
                exercise(&mut client, &mut calls, family_of(specimen.key), "key");
            }
        }
    }
}

#[test]
fn a_restore_that_is_cut_short_or_of_an_unknown_version_is_refused() {
    let (server, mut client, _) = with_specimens();
    for specimen in SPECIMENS {
        let mut dump = Dump::of(&mut client, specimen.key);
        let body = dump.body();
        // The server may take the bytes that follow for the last few.
        let cuts = (0..body.len() - 12).filter(|cut| *cut < 100 || cut % 50 == 0);
        let mut restores: Vec<_> = cuts.map(|cut| dump.restore("key", &body[..cut])).collect();
        for version in [0, dump.head[9] + 1, 255] {
            dump.head[9] = version;
            restores.push(dump.restore("key", &body));
        }
        for (restore, reply) in restores.iter().zip(client.pipeline(&restores)) {
            assert!(reply.is_error(), "{}: {restore:?}", specimen.key);
        }
    }
    assert!(server.log().contains("cannot load the key 'key': damaged data: its format version is unknown"));
}

#[test]
fn a_damaged_chunk_is_refused_or_usable() {
    let (server, mut client, mut calls) = with_specimens();
    let mut accepted = Vec::new();
    for specimen in SPECIMENS {
        let family = family_of(specimen.key);
        let whole = client.loadchunk_calls(family, specimen.key, "key");
        for _ in 0..if whole.is_empty() { 0 } else { 250 } {
            let (mut loads, mut chunks) =
                (whole.clone(), Vec::from_iter(whole.iter().map(|load| load.0[3].clone())));
            damage_filter(&mut calls, &mut chunks);
            loads.iter_mut().zip(chunks).for_each(|(load, chunk)| load.0[3] = chunk);
            if calls.rng.random_ratio(1, 10) {
                loads.swap(1, calls.rng.random_range(0..whole.len()));
            }
            client.ok("DEL key");
            loads.iter().for_each(|load| _ = attempt(&mut client, b"key", load));
            accepted.push(!client.call(format!("{family}.SCANDUMP key 0")).is_error());
            exercise(&mut client, &mut calls, family, "key");
            client.call(format!("RENAME key kept-{}", accepted.len() % 50));
        }
    }
    assert_both_occur(&accepted);
    assert_sound(&server);
}

#[test]
fn a_damaged_change_is_refused_or_usable() {
    let writer = Server::with_plain_aof(&[]);
    writer.client().make_specimens();
    let mut changes = parse_calls(&writer.aof());
    changes.retain(|call| call.name().eq_ignore_ascii_case("CW.APPLY"));

    let (server, mut client, mut calls) = with_specimens();
    let replica = server.replica(&[]);
    let mut accepted = Vec::new();
    for round in 0..2_000 {
        let mut change = changes[round % changes.len()].clone();
        let own_key = String::from_utf8(change.0[1].clone()).unwrap();
        // A change meets values that it was not made for.
        let key = calls.key(family_of(&own_key));
        change.0[1] = key.clone().into();
        change.0.resize(4, Vec::new());
        for _ in 0..calls.pick(&[0, 1, 1, 1, 2]) {
            let part = calls.pick(&[2, 2, 2, 2, 3]);
            damage(&mut calls, &mut change.0[part]);
        }
        accepted.push(!attempt(&mut client, key.as_bytes(), &change).is_error());
        match calls.rng.random_range(0..10) {
            0 => _ = client.ok(["DEL", &key]),
            1..5 => exercise(&mut client, &mut calls, family_of(&key), &key),
            _ => {}
        }
    }
    assert_both_occur(&accepted);
    client.ok("CLIENT PAUSE 600000 WRITE");
    replica.catch_up_with(&server);
    replica.contents().assert_same_as(&server.contents(), "replica");
    client.ok("CLIENT UNPAUSE");
    drop(replica);
    assert_sound(&server);
}

#[test]
fn a_far_future_number_is_refused_and_leaves_the_sequence_alone() {
    let writer = Server::with_plain_aof(&["rdbcompression no"]);
    let mut client = writer.client();
    let numbers = [client.ok("LOCK.ACQUIRE lock a 600000").int(), client.read("row").lease()];
    let mut changes = parse_calls(&writer.aof());
    changes.retain(|call| call.name().eq_ignore_ascii_case("CW.APPLY"));
    let forged = |record: &[u8], number: i64, ahead: u64| {
        let own = varint(number as u64);
        let at = record.windows(own.len()).position(|bytes| bytes == own)?;
        Some([&record[..at], &varint(number as u64 + ahead), &record[at + own.len()..]].concat())
    };

    let (server, year) = (server(), 365 * 86_400_000 * 2_000);
    let mut target = server.client();
    for (ahead, is_believed) in [(60 * year, false), (11 * year, false), (year, true)] {
        for (key, number) in ["lock", "row"].into_iter().zip(numbers) {
            let with_number = |call: &Call| Some((call.clone(), forged(&call.0[2], number, ahead)?));
            let (mut change, record) = changes.iter().find_map(with_number).unwrap();
            change.0[2] = record;
            let mut dump = Dump::of(&mut client, key);
            dump.chunks = dump
                .chunks
                .iter()
                .map(|chunk| forged(chunk, number, ahead).unwrap_or(chunk.clone()))
                .collect();
            for call in [change, dump.restore(key, &dump.body())] {
                assert_eq!(!attempt(&mut target, key.as_bytes(), &call).is_error(), is_believed, "{call:?}");
            }
        }
        let next = target.ok(format!("LOCK.ACQUIRE {ahead} a 600000")).int();
        assert_eq!(next > numbers[1] + year as i64, is_believed);
    }
}
