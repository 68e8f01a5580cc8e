//! Lets the callers of one key share one command or query.
//!
//! A caller may only use the outcome of a round that started after it began. Otherwise it could get a row from
//! before a purge that it followed. So callers always join the next round, never the running one.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{MutexGuard, watch};

#[derive(Clone)]
pub(crate) enum Outcome {
    Row(Option<Arc<[u8]>>),
    Unavailable,
}

#[derive(Default)]
pub(crate) struct Rounds {
    /// The leader of the running round has it.
    turn: tokio::sync::Mutex<()>,
    next: Mutex<watch::Sender<Option<Outcome>>>,
}

pub(crate) enum Part<'a> {
    Lead(Turn<'a>),
    Follow(Outcome),
}

/// The right to start the next round. No later one can start until it is dropped.
pub(crate) struct Turn<'a> {
    rounds: &'a Rounds,
    _held: MutexGuard<'a, ()>,
}

/// If it is dropped without an outcome, its followers go into the next round. The default has no followers.
#[derive(Default)]
pub(crate) struct Round(Option<watch::Sender<Option<Outcome>>>);

impl Rounds {
    pub async fn join(&self) -> Part<'_> {
        loop {
            let mut mine = self.next.lock().subscribe();
            tokio::select! {
                biased;
                _ = mine.changed() => {}
                held = self.turn.lock() => {
                    if self.next.lock().subscribe().same_channel(&mine) {
                        return Part::Lead(Turn { rounds: self, _held: held });
                    }
                    // Its leader got a lease, and has made way for later callers while it loads.
                    drop(held);
                    let _ = mine.changed().await;
                }
            }
            if let Some(outcome) = mine.borrow().clone() {
                return Part::Follow(outcome);
            }
        }
    }
}

impl Turn<'_> {
    /// Call this just before the command or query goes out.
    pub fn start(&self) -> Round {
        Round(Some(std::mem::take(&mut *self.rounds.next.lock())))
    }
}

impl Round {
    pub fn share(self, bytes: Option<&[u8]>) {
        if let Some(followers) = self.0 {
            followers.send_replace(Some(Outcome::Row(bytes.map(Arc::from))));
        }
    }

    pub fn fail(self) {
        if let Some(followers) = self.0 {
            followers.send_replace(Some(Outcome::Unavailable));
        }
    }
}
