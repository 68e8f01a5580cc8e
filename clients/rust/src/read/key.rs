//! Reading one key.

use futures_util::FutureExt;

use super::ask::{Ask, Reply};
use super::miss::Miss;
use super::nesting::run_loader;
use crate::cache::Cache;
use crate::codec::Codec;
use crate::error::{LoadError, Result};
use crate::filter::IdFilter;
use crate::row::{IntoRow, Loaded, Row};

impl<C> Cache<C> {
    /// The value of `key`, or `None` if there is no such row. On a miss, one caller in the fleet runs its `load`.
    ///
    /// The loader's future is `'static` because it reloads a stale value in the background. Dropping this call
    /// drops the loader, and hands its lease to the next reader.
    ///
    /// # Errors
    ///
    /// [`Load`](crate::Error::Load) has this caller's loader's error. Those who waited for it get
    /// [`Unavailable`](crate::Error::Unavailable). An outage of Redis is no error: `load` then runs under a smaller cap.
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
        self.read(key.as_ref(), None, load).await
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
        self.read(key.as_ref(), Some((filter, id.as_ref())), load).await
    }

    /// All but a plain hit is boxed, so that a hit does not pay for moving a large future.
    async fn read<R, F>(
        &self,
        key: &[u8],
        filter: Option<(&IdFilter, &[u8])>,
        load: impl FnOnce() -> F,
    ) -> Result<Row<R::Value>>
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>> + Send + 'static,
        C: Codec<R::Value>,
    {
        let ask = Ask::for_keys(&self.shared, &[key])?;
        let reply = match filter {
            None => ask.send(key).await?,
            Some((filter, id)) => Box::pin(ask.send_filtered(key, filter, id)).await?,
        };
        if let Reply::Value(bytes, None) = &reply
            && let Ok(value) = self.codec.decode(bytes)
        {
            return Ok(Some(value));
        }
        let load = || self.clone().load(key.to_vec(), load()).boxed();
        Box::pin(Miss { ask, key, age: self.age, codec: &self.codec, load }.resolve(reply)).await
    }

    pub(super) async fn load<R: IntoRow>(
        self,
        key: Vec<u8>,
        query: impl Future<Output = Result<R, LoadError>>,
    ) -> Result<Loaded<R::Value>>
    where
        C: Codec<R::Value>,
    {
        Loaded::new(&self.codec, run_loader(&self.shared, [key], query).await?)
    }
}
