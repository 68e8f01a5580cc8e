//! Gets a page its missing rows: asks for leases, loads, waits, and asks again.

use std::mem::take;
use std::time::Duration;

use tokio::time::Instant;

use super::source::{Leased, Source};
use super::{Wanted, keys_of};
use crate::command::random_token;
use crate::error::{Error, LoadError, Result};
use crate::read::ask::{Ask, MAX_UNDECODABLE, Reply};
use crate::row::Encoded;

/// Decodes a row into its places in the page.
type Place<'a> = dyn FnMut(&Wanted, Option<&[u8]>) -> Result<(), LoadError> + Send + 'a;

/// The keys are sorted by what must happen to them next.
pub(super) struct Misses<'a> {
    ask: Ask<'a>,
    source: &'a mut Source,
    place: &'a mut Place<'a>,
    /// Names the batch, which is one load to its group.
    token: String,
    to_ask: Vec<Wanted>,
    leased: Leased,
    queued: Vec<(Wanted, Duration)>,
    waiting: Vec<(Wanted, Duration)>,
    bypassed: Vec<Wanted>,
    has_failed: bool,
}

impl<'a> Misses<'a> {
    pub fn new(ask: Ask<'a>, source: &'a mut Source, place: &'a mut Place<'a>, to_ask: Vec<Wanted>) -> Self {
        let (leased, queued, waiting, bypassed, has_failed) = Default::default();
        Self {
            ask,
            source,
            place,
            token: random_token(),
            to_ask,
            leased,
            queued,
            waiting,
            bypassed,
            has_failed,
        }
    }

    /// Returns the leases that are left, all for values that the page has.
    pub async fn resolve(mut self) -> Result<Leased> {
        let deadline = self.ask.deadline();
        while !self.to_ask.is_empty() || self.has_leased_miss() {
            self.ask_all().await?;
            let must_wait = !self.queued.is_empty() || !self.waiting.is_empty();
            // Overlapping pages that waited while they held leases would wait for each other.
            if self.has_leased_miss() || (must_wait && !self.leased.is_empty()) {
                self.fill().await?;
            } else if must_wait && !self.has_failed {
                self.wait(deadline).await?;
            }
            if self.has_failed {
                return Err(Error::Unavailable);
            }
            let blocked = self.take_blocked();
            self.to_ask.extend(blocked);
        }
        if !self.bypassed.is_empty() {
            self.bypass().await?;
        }
        Ok(self.leased)
    }

    fn batch(&self) -> Ask<'_> {
        Ask { batch: Some(&self.token), ..self.ask }
    }

    fn has_leased_miss(&self) -> bool {
        self.leased.iter().any(|(wanted, _)| wanted.is_missing)
    }

    fn take_blocked(&mut self) -> Vec<Wanted> {
        self.queued.drain(..).chain(self.waiting.drain(..)).map(|(wanted, _)| wanted).collect()
    }

    async fn ask_all(&mut self) -> Result<()> {
        let asked = take(&mut self.to_ask);
        let replies = self.batch().send_all(&keys_of(&asked)).await?;
        for (wanted, reply) in asked.into_iter().zip(replies) {
            self.sort(wanted, reply).await?;
        }
        Ok(())
    }

    async fn sort(&mut self, mut wanted: Wanted, reply: Reply) -> Result<()> {
        match reply {
            Reply::Load(lease) => self.leased.push((wanted, lease)),
            Reply::Value(bytes, lease) => match (self.place)(&wanted, Some(&bytes)) {
                Ok(()) => {
                    wanted.is_missing = false;
                    self.leased.extend(lease.map(|lease| (wanted, lease)));
                }
                Err(why) => {
                    drop(lease);
                    self.ask.discard(&wanted.key, &bytes, why).await?;
                    wanted.is_missing = true;
                    wanted.undecodable += 1;
                    match wanted.undecodable {
                        MAX_UNDECODABLE => self.bypassed.push(wanted),
                        _ => self.to_ask.push(wanted),
                    }
                }
            },
            Reply::Absent => (self.place)(&wanted, None).map_err(Error::Codec)?,
            _ if !wanted.is_missing => {}
            Reply::Wait(pause) => self.waiting.push((wanted, pause)),
            Reply::Queued(pause) => self.queued.push((wanted, pause)),
            Reply::Failed => self.has_failed = true,
            Reply::Bypass(_) => self.bypassed.push(wanted),
        }
        Ok(())
    }

    async fn fill(&mut self) -> Result<()> {
        let (wanted, rows) = self.source.fill(take(&mut self.leased)).await?;
        self.token = random_token();
        self.place_loaded(&wanted, rows)
    }

    /// Repeats one key until its reply changes. A queued key comes first, since asking keeps the batch's turn.
    async fn wait(&mut self, deadline: Instant) -> Result<()> {
        let is_queued = !self.queued.is_empty();
        let Some((wanted, mut pause)) = self.queued.pop().or_else(|| self.waiting.pop()) else {
            return Ok(());
        };
        while Instant::now() < deadline {
            let (ask, key) = (self.batch(), &wanted.key);
            let delivery = if is_queued {
                ask.shared.router.poll(key, pause, deadline).await
            } else {
                ask.wait(key, pause, deadline).await
            };
            let reply = ask.deliver(key, &delivery).await?;
            drop(delivery);
            pause = match reply {
                Reply::Queued(pause) if is_queued => pause,
                Reply::Wait(pause) if !is_queued => pause,
                reply => return self.sort(wanted, reply).await,
            };
        }
        if !self.ask.is_nested {
            return Err(Error::Unavailable);
        }
        let blocked = self.take_blocked();
        self.bypassed.extend(blocked.into_iter().chain([wanted]));
        Ok(())
    }

    /// Loads the keys that the cache cannot serve with one query, and stores nothing.
    async fn bypass(&mut self) -> Result<()> {
        self.leased.clear();
        let (ask, wanted) = (self.ask, take(&mut self.bypassed));
        let _place =
            if ask.is_nested { None } else { Some(ask.shared.place_for_outage_load(ask.deadline()).await?) };
        let rows = self.source.query(&wanted).await?;
        self.place_loaded(&wanted, rows)
    }

    fn place_loaded(&mut self, wanted: &[Wanted], rows: Vec<Result<Encoded>>) -> Result<()> {
        for (wanted, row) in wanted.iter().zip(rows) {
            (self.place)(wanted, row?.bytes.as_deref()).map_err(Error::Codec)?;
        }
        Ok(())
    }
}
