//! Reading one key.

use std::mem::take;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::ask::{Ask, MAX_UNDECODABLE, Peek, Reply, discard, peek};
use super::lease::Lease;
use super::rounds::{Outcome, Part, Round, Rounds};
use crate::cache::Cache;
use crate::codec::Codec;
use crate::error::{Error, LoadError, Result};
use crate::filter::IdFilter;
use crate::loader::{self, Encoded, IntoRow, Row};

impl<C> Cache<C> {
    /// The value of `key`, or `None` if there is no such row. On a miss, one caller in the fleet runs its `load`.
    ///
    /// The loader's future is `'static` because it reloads a stale value in the background. Dropping this call
    /// drops the loader, and hands its lease to the next reader.
    ///
    /// # Errors
    ///
    /// [`Error::Load`] has this caller's loader's error. Those who waited for it get [`Error::Unavailable`].
    /// An outage of Redis is no error: `load` then runs under a smaller cap.
    pub async fn get_or_load<R, F>(
        &self,
        key: impl AsRef<[u8]>,
        load: impl FnOnce() -> F,
    ) -> Result<Row<R::Value>>
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let key = key.as_ref();
        let ask = Ask { is_nested: loader::is_nested(&self.shared, &[key])?, ..Ask::default() };
        self.read(key, ask, load).await
    }

    /// [`get_or_load`](Self::get_or_load), but a miss is "no such row" at once if `filter` lacks `id`.
    pub async fn get_filtered<R, F>(
        &self,
        key: impl AsRef<[u8]>,
        filter: &IdFilter,
        id: impl AsRef<[u8]>,
        load: impl FnOnce() -> F,
    ) -> Result<Row<R::Value>>
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let (key, id) = (key.as_ref(), id.as_ref());
        let mut ask = Ask { is_nested: loader::is_nested(&self.shared, &[key])?, ..Ask::default() };
        if self.shared.router.is_cluster() {
            // The filter is in another slot, so the key's node cannot ask it.
            match peek(&self.shared, &[key]).await?.pop() {
                Some(Peek::Fresh(bytes)) => {
                    if let Ok(value) = self.codec.decode(&bytes) {
                        return Ok(Some(value));
                    }
                }
                Some(Peek::Absent) => return Ok(None),
                Some(Peek::Unknown) if filter.rules_out(id).await? => return Ok(None),
                _ => {}
            }
        } else {
            ask.filter = Some((filter.name(), id));
        }
        self.read(key, ask, load).await
    }

    async fn read<R, F>(&self, key: &[u8], ask: Ask<'_>, load: impl FnOnce() -> F) -> Result<Row<R::Value>>
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let reply = ask.send(&self.shared, key).await?;
        if let Reply::Value(bytes, None) = &reply
            && let Ok(value) = self.codec.decode(bytes)
        {
            return Ok(Some(value));
        }
        // Boxed, so that a hit does not pay for moving the state of everything else.
        Box::pin(self.read_on(key, ask, reply, load)).await
    }

    async fn read_on<R, F>(
        &self,
        key: &[u8],
        ask: Ask<'_>,
        mut reply: Reply,
        load: impl FnOnce() -> F,
    ) -> Result<Row<R::Value>>
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let shared = &self.shared;
        let deadline = ask.deadline(shared);
        // The round that this caller leads, whose followers get what `reply` leads to.
        let mut round = Round::default();
        let mut rounds = None;
        let mut undecodable = 0;
        loop {
            reply = match reply {
                Reply::Value(bytes, lease) => match self.codec.decode(&bytes) {
                    Ok(value) => {
                        round.share(Some(&bytes));
                        if let Some(lease) = lease {
                            self.reload_later(lease, load);
                        }
                        return Ok(Some(value));
                    }
                    Err(why) => {
                        drop((lease, take(&mut round)));
                        discard(shared, key, &bytes, &why).await?;
                        undecodable += 1;
                        if undecodable == MAX_UNDECODABLE {
                            return self.bypass(key, ask, load).await;
                        }
                        ask.send(shared, key).await?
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
                Reply::Load(lease) => return self.fill(lease, round, async { load().await }).await,
                Reply::Bypass(_) => {
                    drop(round);
                    return self.bypass(key, ask, load).await;
                }
                Reply::Wait(pause) | Reply::Queued(pause) => {
                    drop(take(&mut round));
                    let waiting = if ask.is_nested { &shared.waiting_nested } else { &shared.waiting };
                    let rounds = rounds.get_or_insert_with(|| waiting.get(key));
                    match self.wait(rounds, key, ask, pause, deadline).await? {
                        Some((reply, led)) => {
                            round = led;
                            reply
                        }
                        None if ask.is_nested => return self.bypass(key, ask, load).await,
                        None => return Err(Error::Unavailable),
                    }
                }
            };
        }
    }

    /// Takes part in one round, and returns it if this caller led it. `None` once the time is up.
    async fn wait(
        &self,
        rounds: &Rounds,
        key: &[u8],
        ask: Ask<'_>,
        pause: Duration,
        deadline: Instant,
    ) -> Result<Option<(Reply, Round)>> {
        if Instant::now() >= deadline {
            return Ok(None);
        }
        let Ok(part) = timeout_at(deadline, rounds.join()).await else { return Ok(None) };
        Ok(Some(match part {
            Part::Follow(Outcome::Row(Some(bytes))) => (Reply::Value(bytes.to_vec(), None), Round::default()),
            Part::Follow(Outcome::Row(None)) => (Reply::Absent, Round::default()),
            Part::Follow(Outcome::Unavailable) => (Reply::Failed, Round::default()),
            Part::Lead(turn) => {
                let delivery = Ask::wait(&self.shared, key, pause, deadline).await;
                let round = turn.start();
                // This caller's id has passed its filter, and the followers may have none.
                let ask = Ask { filter: None, ..ask };
                (ask.deliver(&self.shared, key, &delivery).await?, round)
            }
        }))
    }

    pub(super) async fn load<R: IntoRow>(
        &self,
        key: &[u8],
        load: impl Future<Output = Result<R, LoadError>>,
    ) -> Result<(Encoded, Row<R::Value>)>
    where
        C: Codec<R::Value>,
    {
        loader::encode(&self.codec, loader::run(&self.shared, [key], load).await?)
    }

    async fn fill<R: IntoRow>(
        &self,
        lease: Lease,
        round: Round,
        load: impl Future<Output = Result<R, LoadError>>,
    ) -> Result<Row<R::Value>>
    where
        C: Codec<R::Value>,
    {
        let loaded = self.load(lease.key(), load).await;
        let ending = lease.ending(loaded.as_ref().map(|(encoded, _)| encoded), self.age);
        // The row is good even if it could not be stored.
        let _ = lease.end(ending).await;
        conclude(round, loaded)
    }

    fn reload_later<R, F>(&self, lease: Lease, load: impl FnOnce() -> F)
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let Some(place) = self.shared.place_for_refresh() else { return };
        let (cache, load) = (self.clone(), load());
        self.shared.tasks.spawn(async move {
            let key = lease.key().escape_ascii().to_string();
            if let Err(error) = cache.fill(lease, Round::default(), load).await {
                log::warn!("could not refresh {key}: {error:?}");
            }
            drop(place);
        });
    }

    /// Loads without a lease, and stores nothing.
    async fn bypass<R, F>(&self, key: &[u8], ask: Ask<'_>, load: impl FnOnce() -> F) -> Result<Row<R::Value>>
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>>,
        C: Codec<R::Value>,
    {
        let (shared, load) = (&self.shared, async { load().await });
        if ask.is_nested {
            return conclude(Round::default(), self.load(key, load).await);
        }
        let (deadline, rounds) = (ask.deadline(shared), shared.bypassing.get(key));
        loop {
            match timeout_at(deadline, rounds.join()).await.map_err(|_| Error::Unavailable)? {
                Part::Follow(Outcome::Row(None)) => return Ok(None),
                Part::Follow(Outcome::Row(Some(bytes))) => {
                    // It fails only if the leader reads this key as another type.
                    if let Ok(value) = self.codec.decode(&bytes) {
                        return Ok(Some(value));
                    }
                }
                Part::Follow(Outcome::Unavailable) => return Err(Error::Unavailable),
                Part::Lead(turn) => {
                    let _place = shared.place_for_outage_load(deadline).await?;
                    let round = turn.start();
                    return conclude(round, self.load(key, load).await);
                }
            }
        }
    }
}

fn conclude<T>(round: Round, loaded: Result<(Encoded, Row<T>)>) -> Result<Row<T>> {
    match &loaded {
        Ok((encoded, _)) => round.share(encoded.bytes.as_deref()),
        Err(_) => round.fail(),
    }
    loaded.map(|(_, row)| row)
}
