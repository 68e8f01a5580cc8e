//! Changing what is cached. Each call is finished in the background if its caller is cancelled.

mod backlog;
mod sweep;

use redis::ToRedisArgs;

pub(crate) use self::backlog::Backlog;
use self::sweep::Sweep;
use crate::cache::Cache;
use crate::codec::{Codec, round_trip};
use crate::command::{command, millis, owned, tags_option};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mode {
    Strict,
    /// A value with a stale time is served for that time, while it is reloaded.
    Soft,
}

impl Mode {
    fn options(self, settle_ms: u64) -> impl ToRedisArgs {
        ((self == Self::Soft).then_some("SOFT"), "SETTLE", settle_ms)
    }
}

impl<C> Cache<C> {
    /// Removes `key`. Call it after the commit that changed or inserted its row.
    ///
    /// No read that starts afterwards gets a row that was read before, and what is loaded in the
    /// [`settle`](crate::Builder::settle) time is dropped at its end.
    ///
    /// # Errors
    ///
    /// If Redis gives no answer, the purge fails and is also kept. This process reads the key from the database
    /// until it has been delivered. The same holds for the other purges, for `put` and for `clear`.
    pub async fn purge(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.purge_key(key.as_ref(), Mode::Strict).await
    }

    /// Like [`purge`](Self::purge), but a value with a stale time is still served while it is reloaded.
    pub async fn purge_soft(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.purge_key(key.as_ref(), Mode::Soft).await
    }

    async fn purge_key(&self, key: &[u8], mode: Mode) -> Result<()> {
        let (backlog, key) = (self.shared.backlog.clone(), key.to_vec());
        self.shared.tasks.finish(async move { backlog.purge_or_keep(key, mode).await }).await
    }

    /// Purges every key that has one of `tags`, on every primary.
    pub async fn purge_tags(&self, tags: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        self.sweep(owned(tags).into_iter().map(|tag| Sweep::Tag(tag, Mode::Strict)).collect()).await
    }

    /// Like [`purge_tags`](Self::purge_tags), but values with a stale time are still served while they are reloaded.
    pub async fn purge_tags_soft(&self, tags: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        self.sweep(owned(tags).into_iter().map(|tag| Sweep::Tag(tag, Mode::Soft)).collect()).await
    }

    /// Purges every cache entry whose key starts with `prefix`. It scans all keys, and leaves other types alone.
    pub async fn clear(&self, prefix: impl AsRef<[u8]>) -> Result<()> {
        self.sweep(vec![Sweep::Prefix(prefix.as_ref().to_vec())]).await
    }

    async fn sweep(&self, sweeps: Vec<Sweep>) -> Result<()> {
        if sweeps.is_empty() {
            return Ok(());
        }
        let backlog = self.shared.backlog.clone();
        self.shared.tasks.finish(async move { backlog.sweep_or_keep(sweeps).await }).await
    }

    /// Stores `value` under `key`, after the commit that wrote it. If that fails, the key is purged, so that the
    /// old value is not served in its place.
    pub async fn put<T>(&self, key: impl AsRef<[u8]>, value: &T) -> Result<()>
    where
        C: Codec<T>,
    {
        self.put_tagged(key, value, None::<&[u8]>).await
    }

    /// [`put`](Self::put) with up to 1,024 tags.
    pub async fn put_tagged<T>(
        &self,
        key: impl AsRef<[u8]>,
        value: &T,
        tags: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<()>
    where
        C: Codec<T>,
    {
        let (shared, key, tags) = (self.shared.clone(), key.as_ref().to_vec(), owned(tags));
        let options = (self.age, tags_option(&tags), "SETTLE", millis(shared.settings.settle));
        let set =
            round_trip(&self.codec, value).map(|(bytes, _)| command("CACHE.SET", &key, (bytes, options)));
        let put = async move {
            let stored = async { shared.router.call(&key, set?).await }.await;
            if stored.is_err() {
                // The caller is told why the put failed. The purge is kept if it fails too.
                let _ = shared.backlog.purge_or_keep(key, Mode::Strict).await;
            }
            stored.map(drop)
        };
        self.shared.tasks.finish(put).await
    }

    /// How many purges were dropped because [too many](crate::Builder::max_kept_purges) were undelivered. Each may
    /// have left an old value in Redis, to the end of its fresh and stale time.
    pub fn dropped_purges(&self) -> u64 {
        self.shared.backlog.dropped()
    }
}
