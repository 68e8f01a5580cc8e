//! What a loader returns.

use crate::codec::{Codec, round_trip};
use crate::command::owned;
use crate::error::Result;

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
        Self { row, tags: owned(tags) }
    }
}

/// What a loader may return: an `Option<T>`, or a [`Tagged<T>`].
pub trait IntoRow: 'static {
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

/// A row as it is stored, and as its readers get it.
pub(crate) struct Loaded<T> {
    pub encoded: Encoded,
    pub row: Row<T>,
}

impl<T> Loaded<T> {
    pub fn new(codec: &impl Codec<T>, row: impl IntoRow<Value = T>) -> Result<Self> {
        let Tagged { row, tags } = row.into_row();
        let (bytes, row) = row.map(|value| round_trip(codec, &value)).transpose()?.unzip();
        Ok(Self { encoded: Encoded { bytes, tags }, row })
    }
}
