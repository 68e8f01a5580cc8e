//! Pages that are made from parts and tagged with them. Each part is in pages on two shards, and whoever
//! changes it purges its tag on every primary.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::filler::FIXED_TAGS;
use super::history::{History, Invalidation, Served};
use super::router::{Outcome, Router};
use super::work::{Shared, TAGS};
use crate::support::Reply;

pub const READERS: usize = 3;
pub const PARTS: usize = TAGS.len();

/// Under each hash tag.
const PAGES: usize = 3;

/// Far longer than a part stays the same, so that only a purge keeps a page from showing an old one.
const AGE: &str = "10000 STALE 10000";

pub fn read(id: usize, shared: &Shared) -> History {
    let (mut router, mut rng, mut history) =
        (Router::new(shared), SmallRng::seed_from_u64(id as u64), History::default());
    while !shared.is_over.load(SeqCst) {
        let key = rng.random_range(0..TAGS.len());
        let (tag, parts) = (TAGS[key], [key, (key + 1) % PARTS]);
        let page = format!("{tag}page:{}", rng.random_range(0..PAGES));
        let peek = router.call(tag, ["CACHE.MGET", &page]);
        match &peek.reply.items()[0] {
            Reply::Bulk(value) => note(&mut history, parts, value, true, &peek),
            _ => {
                let outcome = router.call(tag, ["CACHE.GETOREXPIRE", &page, "LEASE", "200"]);
                let read = outcome.reply.read();
                if let Some(value) = &read.value {
                    note(&mut history, parts, value, read.status == "hit", &outcome);
                }
                if let Some(lease) = read.lease {
                    let [first, second] = parts.map(|part| shared.parts[part].load(SeqCst));
                    rest(&mut rng, 30);
                    let tags = format!("TAGS 2 part:{} part:{}", parts[0], parts[1]);
                    router.call(
                        tag,
                        format!("CACHE.FILL {page} {lease} {first},{second} {AGE} {tags}").as_str(),
                    );
                }
            }
        }
        rest(&mut rng, 10);
    }
    history
}

fn note(history: &mut History, parts: [usize; 2], value: &[u8], is_hit: bool, outcome: &Outcome) {
    if !outcome.is_cut_off {
        let versions = std::str::from_utf8(value).unwrap().split(',').map(|version| version.parse().unwrap());
        let served = |(key, version)| Served { key, version, is_hit, asked: outcome.asked };
        history.parts_served.extend(parts.into_iter().zip(versions).map(served));
    }
}

pub fn update(shared: &Shared) -> History {
    let (mut router, mut rng, mut history) =
        (Router::new(shared), SmallRng::seed_from_u64(0), History::default());
    while !shared.is_over.load(SeqCst) {
        let (part, is_strict, severed) =
            (rng.random_range(0..PARTS), rng.random(), shared.severed.load(SeqCst));
        let version = shared.parts[part].fetch_add(1, SeqCst) + 1;
        let purge = format!("CACHE.PURGETAGS 1 part:{part} {}", if is_strict { "" } else { "SOFT" });
        let (mut shards, mut is_confirmed) = (FIXED_TAGS, true);
        shards.rotate_left(rng.random_range(0..FIXED_TAGS.len()));
        for shard in shards {
            // It takes three replicas to confirm one purge, which a busy machine would seldom manage at one try.
            is_confirmed &= router.call_primary(shard, &purge) && (0..4).any(|_| router.confirm());
            // Slots move meanwhile, also from a shard that has not heard to one that has.
            rest(&mut rng, 20);
        }
        // A new primary has no record of this purge, with which to catch a page that a later move brings.
        let may_span_two_faults = shared.severed.load(SeqCst) / 2 != severed / 2;
        if is_confirmed && !may_span_two_faults {
            history.tag_purges.push(Invalidation { key: part, version, is_strict, at: Instant::now() });
        }
    }
    history
}

fn rest(rng: &mut SmallRng, most_ms: u64) {
    std::thread::sleep(Duration::from_micros(rng.random_range(0..most_ms * 1_000)));
}
