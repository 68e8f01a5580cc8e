//! Reloading a key on demand.

use std::time::Duration;

use tokio::time::Instant;

use super::ask::{Ask, Reply};
use crate::cache::Cache;
use crate::codec::Codec;
use crate::command::command;
use crate::error::{Error, LoadError, Result};
use crate::row::IntoRow;

/// `MAXWAIT` does not block while there is a value to serve.
const PAUSE: Duration = Duration::from_millis(20);

impl<C> Cache<C> {
    /// Returns once `key` has been stored by a load that began after this call. Readers keep getting the old value
    /// meanwhile, and the group's cap holds, which makes this the way to warm a cache.
    ///
    /// `load` runs again if the key is purged while it runs.
    ///
    /// # Errors
    ///
    /// Those of [`get_or_load`](Self::get_or_load), and [`Error::Redis`] while Redis is down.
    pub async fn refresh<R, F>(&self, key: impl AsRef<[u8]>, mut load: impl FnMut() -> F) -> Result<()>
    where
        R: IntoRow,
        F: Future<Output = Result<R, LoadError>>,
        C: Codec<R::Value>,
    {
        let key = key.as_ref();
        let ask = Ask { refresh: true, ..Ask::for_keys(&self.shared, &[key])? };
        let deadline = ask.deadline();
        let mut reply = ask.send(key).await?;
        loop {
            let pause = match reply {
                Reply::Load(lease) | Reply::Value(_, Some(lease)) => {
                    let loaded = self.clone().load(key.to_vec(), load()).await.map(|loaded| loaded.encoded);
                    let ending = lease.ending(loaded.as_ref(), self.age);
                    let was_stored = lease.end(ending).await;
                    loaded?;
                    if was_stored? {
                        return Ok(());
                    }
                    PAUSE
                }
                // An absent mark is never due, so no lease is granted until it is gone.
                Reply::Absent => {
                    self.shared.router.call(key, command("CACHE.PURGE", key, None::<&str>)).await?;
                    reply = ask.send(key).await?;
                    continue;
                }
                Reply::Value(_, None) => PAUSE,
                Reply::Wait(pause) | Reply::Queued(pause) => pause,
                Reply::Failed => return Err(Error::Unavailable),
                Reply::Bypass(error) => return Err(error),
            };
            if Instant::now() >= deadline {
                return Err(Error::Unavailable);
            }
            reply = ask.deliver(key, &self.shared.router.poll(key, pause, deadline).await).await?;
        }
    }
}
