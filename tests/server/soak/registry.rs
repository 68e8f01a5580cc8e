//! A growing table behind a Bloom filter that catches up as docs/filters.md says. No add waits for a replica,
//! so failovers do lose some.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::history::{History, Lookup};
use super::router::Router;
use super::work::{Shared, TAGS};
use crate::support::Reply;

const REST: Duration = Duration::from_millis(25);

/// Inserts the rows of one table. It also catches up, so no insert is open meanwhile.
pub fn insert(key: usize, shared: &Shared) -> History {
    let mut table = Table { router: Router::new(shared), tag: TAGS[key], newest: 0 };
    let mut history = History::default();
    while !shared.is_over.load(SeqCst) {
        if table.add(table.newest + 1..=table.newest + 1) {
            table.newest += 1;
            shared.newest_ids[key].store(table.newest, SeqCst);
        }
        // Seldom enough that the load meets a filter which has lost its trust, and perhaps some adds.
        if table.newest % 4 == 0 {
            history.catch_ups += usize::from(table.tend());
        }
        std::thread::sleep(REST);
    }
    history
}

struct Table<'a> {
    router: Router<'a>,
    tag: &'static str,
    newest: i64,
}

impl Table<'_> {
    /// `@` stands for the filter.
    fn call(&mut self, command: &str) -> Reply {
        self.router.try_call(self.tag, command.replace('@', &format!("{}ids", self.tag)).as_str()).reply
    }

    fn add(&mut self, ids: RangeInclusive<i64>) -> bool {
        Vec::from_iter(ids).chunks(1_000).all(|ids| {
            let added = self
                .call(&format!("CW.BF.MADD @{}", String::from_iter(ids.iter().map(|id| format!(" {id}")))));
            !added.is_error() && !added.items().iter().any(Reply::is_error)
        })
    }

    /// Moves the mark on, catches up or rebuilds. Says whether it caught up.
    fn tend(&mut self) -> bool {
        let (info, trust) = (self.call("CACHE.INFO @"), format!("CACHE.TRUST @ MARK {}", self.newest));
        if info == Reply::Nil || *info.field("mark") == Reply::Nil {
            self.call("DEL @");
            self.call("CW.BF.RESERVE @ 0.01 20000");
            if self.add(1..=self.newest) {
                self.call(&trust);
            }
            false
        } else if *info.field("trusted") == 1 {
            self.call(&trust);
            false
        } else {
            let (mark, epoch) =
                (info.field("mark").text().parse::<i64>().unwrap(), info.field("epoch").int());
            self.add(mark + 1..=self.newest) && self.call(&format!("{trust} EPOCH {epoch}")) == "OK"
        }
    }
}

/// Asks mostly for the newest rows, whose adds are the ones that get lost, and for some that do not exist.
pub fn look_up(shared: &Shared) -> History {
    let (mut router, mut rng, mut history) =
        (Router::new(shared), SmallRng::seed_from_u64(0), History::default());
    while !shared.is_over.load(SeqCst) {
        let key = rng.random_range(0..TAGS.len());
        let (tag, newest) = (TAGS[key], shared.newest_ids[key].load(SeqCst));
        let id = match rng.random_range(0..10) {
            0 => -newest,
            1..3 => rng.random_range(0..=newest),
            _ => newest - rng.random_range(0..20),
        };
        let outcome =
            router.call(tag, format!("CACHE.GETOREXPIRE {tag}id:{id} FILTER {tag}ids {id}").as_str());
        let read = outcome.reply.read();
        if let Some(lease) = read.lease {
            router.call(tag, format!("CACHE.FAIL {tag}id:{id} {lease} BACKOFF 0").as_str());
        }
        if !outcome.is_cut_off {
            history.lookups.push(Lookup { key, id, was_ruled_out: read.status == "absent" });
        }
        std::thread::sleep(REST / 10);
    }
    history
}
