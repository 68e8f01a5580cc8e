//! What a loader returns, and how a read knows that it runs inside one.

use std::collections::HashSet;
use std::sync::Arc;

use crate::cache::Shared;
use crate::codec::{Codec, round_trip};
use crate::error::{Error, LoadError, Result};

/// A value, or `None` if the database has no such row.
pub type Row<T = Vec<u8>> = Option<T>;

/// A row, with the tags that name what it was made from. [`Cache::purge_tags`](crate::Cache::purge_tags) purges by them.
#[derive(Clone, Debug)]
pub struct Tagged<T> {
    row: Row<T>,
    tags: Vec<Vec<u8>>,
}

impl<T> Tagged<T> {
    /// "No such row" can have tags too.
    pub fn new(row: Row<T>, tags: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self { row, tags: crate::support::owned(tags) }
    }
}

/// What a loader may return: an `Option<T>`, or a [`Tagged<T>`].
pub trait IntoRow {
    /// The type that is cached.
    type Value: Send + 'static;

    /// The row with its tags.
    fn into_row(self) -> Tagged<Self::Value>;
}

impl<T: Send + 'static> IntoRow for Option<T> {
    type Value = T;

    fn into_row(self) -> Tagged<T> {
        Tagged { row: self, tags: Vec::new() }
    }
}

impl<T: Send + 'static> IntoRow for Tagged<T> {
    type Value = T;

    fn into_row(self) -> Self {
        self
    }
}

/// A row as it is stored. The default is "no such row".
#[derive(Default)]
pub(crate) struct Encoded {
    pub bytes: Option<Vec<u8>>,
    pub tags: Vec<Vec<u8>>,
}

pub(crate) fn encode<R: IntoRow>(codec: &impl Codec<R::Value>, row: R) -> Result<(Encoded, Row<R::Value>)> {
    let Tagged { row, tags } = row.into_row();
    let (bytes, value) = row.map(|value| round_trip(codec, &value)).transpose()?.unzip();
    Ok((Encoded { bytes, tags }, value))
}

/// One running loader, inside any number of others.
struct Frame {
    cache: Arc<Shared>,
    keys: HashSet<Vec<u8>>,
    outer: Option<Arc<Frame>>,
}

tokio::task_local! {
    static LOADING: Arc<Frame>;
}

/// Runs the loader of `keys`.
pub(crate) async fn run<T>(
    cache: &Arc<Shared>,
    keys: impl IntoIterator<Item: AsRef<[u8]>>,
    load: impl Future<Output = Result<T, LoadError>>,
) -> Result<T> {
    let keys = keys.into_iter().map(|key| key.as_ref().to_vec()).collect();
    let frame = Frame { cache: cache.clone(), keys, outer: LOADING.try_with(Arc::clone).ok() };
    LOADING.scope(Arc::new(frame), load).await.map_err(Error::Load)
}

/// Whether a read of `keys` comes from inside a loader. Fails if that loader is the one it would wait for.
pub(crate) fn is_nested(cache: &Arc<Shared>, keys: &[impl AsRef<[u8]>]) -> Result<bool> {
    let Ok(inner) = LOADING.try_with(Arc::clone) else { return Ok(false) };
    let frames = std::iter::successors(Some(&*inner), |frame| frame.outer.as_deref());
    for frame in frames.filter(|frame| Arc::ptr_eq(&frame.cache, cache)) {
        if let Some(key) = keys.iter().find(|key| frame.keys.contains(key.as_ref())) {
            return Err(Error::Recursion(String::from_utf8_lossy(key.as_ref()).into_owned()));
        }
    }
    Ok(true)
}
