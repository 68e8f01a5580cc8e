//! Reading many keys with one query.

use std::collections::HashMap;
use std::mem::take;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::ask::{Ask, MAX_UNDECODABLE, Peek, Reply, discard, peek};
use super::lease::Lease;
use crate::cache::Cache;
use crate::codec::Codec;
use crate::error::{Error, LoadError, Result};
use crate::loader::{self, Encoded, IntoRow, Row};
use crate::net::Delivery;
use crate::support::random_token;

impl<C> Cache<C> {
    /// The rows of `keys`, in their order: one round trip if all are cached, and one query for the misses.
    ///
    /// `load` gets distinct keys and returns `(key, row)` pairs in any order. A key that it leaves out has no row.
    /// It runs more than once only if others were loading some of the keys, or in a cluster. Entries are shared
    /// with [`get_or_load`](Self::get_or_load), and so are the errors.
    pub async fn get_many<K, R, I, F>(
        &self,
        keys: &[K],
        mut load: impl FnMut(Vec<K>) -> F + Send + 'static,
    ) -> Result<Vec<Row<R::Value>>>
    where
        K: AsRef<[u8]> + Clone + Send + Sync + 'static,
        R: IntoRow,
        I: IntoIterator<Item = (K, R)>,
        F: Future<Output = Result<I, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let is_nested = loader::is_nested(&self.shared, keys)?;
        let mut rows = Vec::with_capacity(keys.len());
        let mut wanted: Vec<Wanted<K>> = Vec::new();
        let mut known = HashMap::new();
        for (place, (key, peek)) in keys.iter().zip(peek(&self.shared, keys).await?).enumerate() {
            let (row, need) = match peek {
                Peek::Fresh(bytes) => self.decoded(&bytes, None),
                Peek::Due(bytes) => self.decoded(&bytes, Some(Need::Refresh)),
                Peek::Absent => (None, None),
                Peek::Unknown => (None, Some(Need::Load)),
            };
            rows.push(row);
            if let Some(need) = need {
                let index = *known.entry(key.as_ref()).or_insert_with(|| {
                    wanted.push(Wanted { key: key.clone(), places: Vec::new(), need, undecodable: 0 });
                    wanted.len() - 1
                });
                wanted[index].places.push(place);
            }
        }
        if wanted.iter().any(|wanted| wanted.need == Need::Load) {
            let mut page = Page::new(self, is_nested, &mut rows);
            Box::pin(page.complete(wanted, &mut load)).await?;
            let leased = page.leased;
            self.refresh_page_later(Vec::new(), leased, is_nested, load);
        } else {
            self.refresh_page_later(wanted, Vec::new(), is_nested, load);
        }
        Ok(rows)
    }

    fn decoded<T>(&self, bytes: &[u8], need: Option<Need>) -> (Row<T>, Option<Need>)
    where
        C: Codec<T>,
    {
        self.codec.decode(bytes).map_or((None, Some(Need::Load)), |value| (Some(value), need))
    }

    /// Reloads the keys that are `leased`, and those of the `due` ones that it gets leases for.
    fn refresh_page_later<K, R, I, F>(
        &self,
        due: Vec<Wanted<K>>,
        mut leased: Vec<(Wanted<K>, Lease)>,
        is_nested: bool,
        mut load: impl FnMut(Vec<K>) -> F + Send + 'static,
    ) where
        K: AsRef<[u8]> + Clone + Send + Sync + 'static,
        R: IntoRow,
        I: IntoIterator<Item = (K, R)>,
        F: Future<Output = Result<I, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        if due.is_empty() && leased.is_empty() {
            return;
        }
        let Some(place) = self.shared.place_for_refresh() else { return };
        let cache = self.clone();
        let refresh = async move {
            let token = random_token();
            let ask = Ask { is_nested, batch: Some(&token), ..Ask::default() };
            let replies = ask.send_all(&cache.shared, &names(&due)).await?;
            leased.extend(due.into_iter().zip(replies).filter_map(|(wanted, reply)| match reply {
                Reply::Load(lease) | Reply::Value(_, Some(lease)) => Some((wanted, lease)),
                _ => None,
            }));
            cache.fill_page(leased, &mut load).await.map(drop)
        };
        self.shared.tasks.spawn(async move {
            if let Err(error) = refresh.await {
                log::warn!("could not refresh a page: {error:?}");
            }
            drop(place);
        });
    }

    /// One query, and for each key its row or why that cannot be stored.
    async fn query<K, R, I, F>(
        &self,
        wanted: &[Wanted<K>],
        load: &mut impl FnMut(Vec<K>) -> F,
    ) -> Result<Vec<Result<Encoded>>>
    where
        K: AsRef<[u8]> + Clone,
        R: IntoRow,
        I: IntoIterator<Item = (K, R)>,
        F: Future<Output = Result<I, LoadError>>,
        C: Codec<R::Value>,
    {
        let keys = wanted.iter().map(|wanted| wanted.key.clone()).collect();
        let rows = loader::run(&self.shared, names(wanted), async { load(keys).await }).await?;
        let mut rows: HashMap<_, _> =
            rows.into_iter().map(|(key, row)| (key.as_ref().to_vec(), row)).collect();
        let encode = |row| loader::encode(&self.codec, row).map(|(encoded, _)| encoded);
        let row_of = |key| rows.remove(key).map_or_else(|| Ok(Encoded::default()), encode);
        Ok(names(wanted).into_iter().map(row_of).collect())
    }

    /// Loads the keys with one query, and ends their leases.
    async fn fill_page<K, R, I, F>(
        &self,
        leased: Vec<(Wanted<K>, Lease)>,
        load: &mut impl FnMut(Vec<K>) -> F,
    ) -> Result<Vec<(Wanted<K>, Result<Encoded>)>>
    where
        K: AsRef<[u8]> + Clone,
        R: IntoRow,
        I: IntoIterator<Item = (K, R)>,
        F: Future<Output = Result<I, LoadError>>,
        C: Codec<R::Value>,
    {
        if leased.is_empty() {
            return Ok(Vec::new());
        }
        let (wanted, leases): (Vec<_>, Vec<_>) = leased.into_iter().unzip();
        let rows = self.query(&wanted, load).await;
        let endings = leases.into_iter().enumerate().map(|(index, lease)| {
            let ending = lease.ending(rows.as_ref().and_then(|rows| rows[index].as_ref()), self.age);
            (lease, ending)
        });
        Lease::end_all(&self.shared, endings.collect()).await;
        Ok(wanted.into_iter().zip(rows?).collect())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Load,
    /// The page has a value for it already.
    Refresh,
}

struct Wanted<K> {
    key: K,
    /// Where the page has this key.
    places: Vec<usize>,
    need: Need,
    undecodable: u8,
}

fn names<K: AsRef<[u8]>>(wanted: &[Wanted<K>]) -> Vec<&[u8]> {
    wanted.iter().map(|wanted| wanted.key.as_ref()).collect()
}

/// A page with misses, whose keys are sorted by what must happen to them next.
struct Page<'a, C, K, T> {
    cache: &'a Cache<C>,
    is_nested: bool,
    rows: &'a mut [Row<T>],
    leased: Vec<(Wanted<K>, Lease)>,
    queued: Vec<(Wanted<K>, Duration)>,
    waiting: Vec<(Wanted<K>, Duration)>,
    to_ask: Vec<Wanted<K>>,
    bypassed: Vec<Wanted<K>>,
    has_failed: bool,
}

impl<'a, C: Codec<T>, K: AsRef<[u8]> + Clone, T> Page<'a, C, K, T> {
    fn new(cache: &'a Cache<C>, is_nested: bool, rows: &'a mut [Row<T>]) -> Self {
        let (leased, queued, waiting, to_ask, bypassed) = Default::default();
        Self { cache, is_nested, rows, leased, queued, waiting, to_ask, bypassed, has_failed: false }
    }

    /// Leaves only leases for values that the page already has.
    async fn complete<R, I, F>(
        &mut self,
        wanted: Vec<Wanted<K>>,
        load: &mut impl FnMut(Vec<K>) -> F,
    ) -> Result<()>
    where
        R: IntoRow<Value = T>,
        I: IntoIterator<Item = (K, R)>,
        F: Future<Output = Result<I, LoadError>>,
    {
        let shared = &self.cache.shared;
        let outer = Ask { is_nested: self.is_nested, ..Ask::default() };
        let deadline = outer.deadline(shared);
        let mut token = random_token();
        self.to_ask = wanted;
        while !self.to_ask.is_empty() || self.has_leased_miss() {
            let ask = Ask { batch: Some(&token), ..outer };
            let asked = take(&mut self.to_ask);
            let replies = ask.send_all(shared, &names(&asked)).await?;
            for (wanted, reply) in asked.into_iter().zip(replies) {
                self.sort(wanted, reply).await?;
            }
            let must_wait = !(self.queued.is_empty() && self.waiting.is_empty());
            // Overlapping pages that waited while they held leases would wait for each other.
            let is_time_up = if self.has_leased_miss() || must_wait && !self.leased.is_empty() {
                for (wanted, row) in self.cache.fill_page(take(&mut self.leased), load).await? {
                    self.place_loaded(&wanted, row)?;
                }
                token = random_token();
                false
            } else {
                must_wait && !self.has_failed && !self.wait(ask, deadline).await?
            };
            if self.has_failed || is_time_up && !self.is_nested {
                return Err(Error::Unavailable);
            }
            let next = if is_time_up { &mut self.bypassed } else { &mut self.to_ask };
            next.extend(self.queued.drain(..).chain(self.waiting.drain(..)).map(|(wanted, _)| wanted));
        }
        self.bypass(outer, load).await
    }

    fn has_leased_miss(&self) -> bool {
        self.leased.iter().any(|(wanted, _)| wanted.need == Need::Load)
    }

    async fn sort(&mut self, mut wanted: Wanted<K>, reply: Reply) -> Result<()> {
        match reply {
            Reply::Load(lease) => self.leased.push((wanted, lease)),
            Reply::Value(bytes, lease) => match self.place(&wanted, Some(&bytes)) {
                Ok(()) => {
                    wanted.need = Need::Refresh;
                    self.leased.extend(lease.map(|lease| (wanted, lease)));
                }
                Err(why) => {
                    drop(lease);
                    discard(&self.cache.shared, wanted.key.as_ref(), &bytes, &why).await?;
                    wanted.need = Need::Load;
                    wanted.undecodable += 1;
                    let next = if wanted.undecodable < MAX_UNDECODABLE {
                        &mut self.to_ask
                    } else {
                        &mut self.bypassed
                    };
                    next.push(wanted);
                }
            },
            Reply::Absent => self.place(&wanted, None).map_err(Error::Codec)?,
            _ if wanted.need == Need::Refresh => {}
            Reply::Wait(pause) => self.waiting.push((wanted, pause)),
            Reply::Queued(pause) => self.queued.push((wanted, pause)),
            Reply::Failed => self.has_failed = true,
            Reply::Bypass(_) => self.bypassed.push(wanted),
        }
        Ok(())
    }

    /// Repeats one key until its reply changes, or returns false when the time is up. A queued key comes first,
    /// since asking keeps the batch's turn.
    async fn wait(&mut self, ask: Ask<'_>, deadline: Instant) -> Result<bool> {
        let shared = &self.cache.shared;
        let is_queued = !self.queued.is_empty();
        let Some((wanted, mut pause)) = self.queued.pop().or_else(|| self.waiting.pop()) else {
            return Ok(true);
        };
        let key = wanted.key.as_ref();
        while Instant::now() < deadline {
            let delivery = if is_queued {
                sleep_until(deadline.min(Instant::now() + pause)).await;
                Delivery::Read
            } else {
                Ask::wait(shared, key, pause, deadline).await
            };
            pause = match ask.deliver(shared, key, &delivery).await? {
                Reply::Queued(pause) if is_queued => pause,
                Reply::Wait(pause) if !is_queued => pause,
                reply => return self.sort(wanted, reply).await.map(|()| true),
            };
        }
        self.waiting.push((wanted, pause));
        Ok(false)
    }

    /// Loads the keys that the cache cannot serve with one query, and stores nothing.
    async fn bypass<R, I, F>(&mut self, ask: Ask<'_>, load: &mut impl FnMut(Vec<K>) -> F) -> Result<()>
    where
        R: IntoRow<Value = T>,
        I: IntoIterator<Item = (K, R)>,
        F: Future<Output = Result<I, LoadError>>,
    {
        let (shared, wanted) = (&self.cache.shared, take(&mut self.bypassed));
        if wanted.is_empty() {
            return Ok(());
        }
        self.leased.clear();
        let _place = if ask.is_nested {
            None
        } else {
            Some(shared.place_for_outage_load(ask.deadline(shared)).await?)
        };
        let rows = self.cache.query(&wanted, load).await?;
        wanted.iter().zip(rows).try_for_each(|(wanted, row)| self.place_loaded(wanted, row))
    }

    fn place_loaded(&mut self, wanted: &Wanted<K>, row: Result<Encoded>) -> Result<()> {
        self.place(wanted, row?.bytes.as_deref()).map_err(Error::Codec)
    }

    /// Decodes once for each duplicate, so that values need not be `Clone`.
    fn place(&mut self, wanted: &Wanted<K>, bytes: Option<&[u8]>) -> Result<(), LoadError> {
        for &place in &wanted.places {
            self.rows[place] = bytes.map(|bytes| self.cache.codec.decode(bytes)).transpose()?;
        }
        Ok(())
    }
}
