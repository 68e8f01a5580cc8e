//! Reading many keys with one query.

mod misses;
mod source;

use std::collections::HashMap;

use futures_util::FutureExt;

use self::misses::Misses;
use self::source::Source;
use super::ask::Ask;
use super::nesting::run_loader;
use super::peek::{Peek, peek};
use crate::cache::Cache;
use crate::codec::Codec;
use crate::command::owned;
use crate::error::{LoadError, Result};
use crate::row::{Encoded, IntoRow, Loaded, Row};

/// A key that must be loaded or reloaded.
struct Wanted {
    key: Vec<u8>,
    /// Where the page has this key: one place or more.
    places: Vec<usize>,
    /// If not, the page has a value for it already.
    is_missing: bool,
    undecodable: u8,
}

fn keys_of(wanted: &[Wanted]) -> Vec<&[u8]> {
    wanted.iter().map(|wanted| wanted.key.as_slice()).collect()
}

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
        K: AsRef<[u8]> + Clone + Send + 'static,
        R: IntoRow,
        I: IntoIterator<Item = (K, R)> + 'static,
        F: Future<Output = Result<I, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let ask = Ask::for_keys(&self.shared, keys)?;
        let (mut rows, wanted) = self.cached_rows(keys).await?;
        if wanted.is_empty() {
            return Ok(rows);
        }

        let (cache, keys) = (self.clone(), keys.to_vec());
        let mut source = Source::new(self, move |wanted| {
            let query = load(wanted.iter().map(|wanted| keys[wanted.places[0]].clone()).collect());
            cache.clone().load_page(owned(keys_of(wanted)), query).boxed()
        });
        if !wanted.iter().any(|wanted| wanted.is_missing) {
            source.reload_later(wanted, Vec::new(), ask.is_nested);
            return Ok(rows);
        }

        // Decodes once for each duplicate, so that values need not be `Clone`.
        let mut place = |wanted: &Wanted, bytes: Option<&[u8]>| {
            for &place in &wanted.places {
                rows[place] = bytes.map(|bytes| self.codec.decode(bytes)).transpose()?;
            }
            Ok(())
        };
        let leased = Box::pin(Misses::new(ask, &mut source, &mut place, wanted).resolve()).await?;
        source.reload_later(Vec::new(), leased, ask.is_nested);
        Ok(rows)
    }

    /// The rows that the cache has, and the keys that are missing or due.
    async fn cached_rows<T>(&self, keys: &[impl AsRef<[u8]>]) -> Result<(Vec<Row<T>>, Vec<Wanted>)>
    where
        C: Codec<T>,
    {
        let peeks = peek(&self.shared, keys).await?;
        let (mut rows, mut wanted) = (Vec::with_capacity(keys.len()), Vec::new());
        let mut indexes = HashMap::new();
        for (place, (key, peek)) in keys.iter().map(AsRef::as_ref).zip(peeks).enumerate() {
            let (row, is_wanted) = match peek {
                Peek::Fresh(bytes) if let Ok(value) = self.codec.decode(&bytes) => (Some(value), false),
                Peek::Due(bytes) if let Ok(value) = self.codec.decode(&bytes) => (Some(value), true),
                Peek::Absent => (None, false),
                _ => (None, true),
            };
            if is_wanted {
                let index = *indexes.entry(key).or_insert_with(|| {
                    wanted.push(Wanted {
                        key: key.to_vec(),
                        places: Vec::new(),
                        is_missing: false,
                        undecodable: 0,
                    });
                    wanted.len() - 1
                });
                wanted[index].places.push(place);
                wanted[index].is_missing |= row.is_none();
            }
            rows.push(row);
        }
        Ok((rows, wanted))
    }

    /// For each of `keys`, its row or why that cannot be stored.
    async fn load_page<R: IntoRow>(
        self,
        keys: Vec<Vec<u8>>,
        query: impl Future<Output = Result<impl IntoIterator<Item = (impl AsRef<[u8]>, R)>, LoadError>>,
    ) -> Result<Vec<Result<Encoded>>>
    where
        C: Codec<R::Value>,
    {
        let rows = run_loader(&self.shared, &keys, query).await?;
        let mut rows: HashMap<_, _> =
            rows.into_iter().map(|(key, row)| (key.as_ref().to_vec(), row)).collect();
        let encode = |key| match rows.remove(key) {
            Some(row) => Ok(Loaded::new(&self.codec, row)?.encoded),
            None => Ok(Encoded::default()),
        };
        Ok(keys.iter().map(encode).collect())
    }
}
