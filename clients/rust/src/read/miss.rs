//! A read of one key whose first reply was not a plain hit.

use std::mem::take;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout_at};

use super::ask::{Ask, MAX_UNDECODABLE, Reply};
use super::lease::Lease;
use super::rounds::{Outcome, Part, Round, Rounds};
use crate::age::Age;
use crate::codec::Codec;
use crate::error::{Error, Result};
use crate::row::{Loaded, Row};

type Query<T> = BoxFuture<'static, Result<Loaded<T>>>;

pub(super) struct Miss<'a, C, L> {
    pub ask: Ask<'a>,
    pub key: &'a [u8],
    pub age: Age,
    pub codec: &'a C,
    pub load: L,
}

impl<T: Send + 'static, C: Codec<T>, L: FnOnce() -> Query<T>> Miss<'_, C, L> {
    pub async fn resolve(self, mut reply: Reply) -> Result<Row<T>> {
        let Self { ask, key, .. } = self;
        let deadline = ask.deadline();
        let waiting = if ask.is_nested { &ask.shared.waiting_nested } else { &ask.shared.waiting };
        let rounds = waiting.get(key);
        // The round that this caller leads, whose followers get what `reply` leads to.
        let mut round = Round::default();
        let mut undecodable = 0;
        loop {
            match reply {
                Reply::Value(bytes, lease) => match self.codec.decode(&bytes) {
                    Ok(value) => {
                        round.share(Some(&bytes));
                        if let Some(lease) = lease {
                            self.reload_later(lease);
                        }
                        return Ok(Some(value));
                    }
                    Err(why) => {
                        drop((lease, take(&mut round)));
                        ask.discard(key, &bytes, why).await?;
                        undecodable += 1;
                        if undecodable == MAX_UNDECODABLE {
                            return self.bypass().await;
                        }
                        reply = ask.send(key).await?;
                    }
                },
                Reply::Absent => {
                    round.share(None);
                    return Ok(None);
                }
                Reply::Failed => {
                    round.fail();
                    return Err(Error::Unavailable);
                }
                Reply::Load(lease) => return conclude(round, fill(lease, self.age, (self.load)()).await),
                Reply::Bypass(_) => {
                    drop(round);
                    return self.bypass().await;
                }
                Reply::Wait(pause) | Reply::Queued(pause) => {
                    drop(round);
                    (reply, round) = match wait(ask, key, &rounds, pause, deadline).await {
                        Some(next) => next?,
                        None if ask.is_nested => return self.bypass().await,
                        None => return Err(Error::Unavailable),
                    };
                }
            }
        }
    }

    fn reload_later(self, lease: Lease) {
        let Some(place) = self.ask.shared.place_for_refresh() else { return };
        let (key, reload) = (self.key.to_vec(), fill(lease, self.age, (self.load)()));
        self.ask.shared.tasks.spawn(async move {
            if let Err(error) = reload.await {
                log::warn!("could not refresh {}: {error:?}", key.escape_ascii());
            }
            drop(place);
        });
    }

    /// Loads without a lease, and stores nothing.
    async fn bypass(self) -> Result<Row<T>> {
        let Self { ask, key, codec, load, .. } = self;
        if ask.is_nested {
            return Ok(load().await?.row);
        }
        let (deadline, rounds) = (ask.deadline(), ask.shared.bypassing.get(key));
        loop {
            match timeout_at(deadline, rounds.join()).await.map_err(|_| Error::Unavailable)? {
                Part::Follow(Outcome::Row(None)) => return Ok(None),
                Part::Follow(Outcome::Row(Some(bytes))) => {
                    // It fails only if the leader reads this key as another type.
                    if let Ok(value) = codec.decode(&bytes) {
                        return Ok(Some(value));
                    }
                }
                Part::Follow(Outcome::Unavailable) => return Err(Error::Unavailable),
                Part::Lead(turn) => {
                    let _place = ask.shared.place_for_outage_load(deadline).await?;
                    let round = turn.start();
                    return conclude(round, load().await);
                }
            }
        }
    }
}

/// Takes part in one round, and returns it with its reply. `None` once the time is up.
async fn wait(
    ask: Ask<'_>,
    key: &[u8],
    rounds: &Rounds,
    pause: Duration,
    deadline: Instant,
) -> Option<Result<(Reply, Round)>> {
    if Instant::now() >= deadline {
        return None;
    }
    let followed = |reply| Ok((reply, Round::default()));
    Some(match timeout_at(deadline, rounds.join()).await.ok()? {
        Part::Follow(Outcome::Row(Some(bytes))) => followed(Reply::Value(bytes.to_vec(), None)),
        Part::Follow(Outcome::Row(None)) => followed(Reply::Absent),
        Part::Follow(Outcome::Unavailable) => followed(Reply::Failed),
        Part::Lead(turn) => {
            let delivery = ask.wait(key, pause, deadline).await;
            let round = turn.start();
            ask.deliver(key, &delivery).await.map(|reply| (reply, round))
        }
    })
}

async fn fill<T>(lease: Lease, age: Age, query: Query<T>) -> Result<Loaded<T>> {
    let loaded = query.await;
    let ending = lease.ending(loaded.as_ref().map(|loaded| &loaded.encoded), age);
    // The row is good even if it could not be stored.
    let _ = lease.end(ending).await;
    loaded
}

fn conclude<T>(round: Round, loaded: Result<Loaded<T>>) -> Result<Row<T>> {
    match &loaded {
        Ok(loaded) => round.share(loaded.encoded.bytes.as_deref()),
        Err(_) => round.fail(),
    }
    Ok(loaded?.row)
}
