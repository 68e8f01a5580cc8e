//! A Bloom filter of a table's ids, so that reads of unknown ids never reach the database.

mod upkeep;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, ToRedisArgs, Value};
use tokio_util::task::AbortOnDropHandle;

use self::upkeep::Upkeep;
use crate::cache::Cache;
use crate::codec::Json;
use crate::command::command;
use crate::error::{Error, LoadError, Result, require};
use crate::shared::Shared;

/// One step, since trust could begin or end between two.
const RULES_OUT: &str = "
local info = redis.call('CACHE.INFO', KEYS[1]) or {}
for i = 1, #info, 2 do
  if info[i] == 'trusted' and info[i + 1] == 1 then
    return 1 - redis.call('CW.BF.EXISTS', KEYS[1], ARGV[1])
  end
end
return 0";

/// The table behind an [`IdFilter`].
pub trait IdSource: Send + Sync + 'static {
    /// The next ids after `mark`, or the first ones, from a database that has every commit. `None` at the end.
    fn ids_after(&self, mark: Option<&str>)
    -> impl Future<Output = Result<Option<IdPage>, LoadError>> + Send;

    /// Returns when the transactions that are inserting now have ended. The default takes 30 s for the longest.
    fn wait_for_open_inserts(&self) -> impl Future<Output = Result<(), LoadError>> + Send {
        async {
            tokio::time::sleep(Duration::from_secs(30)).await;
            Ok(())
        }
    }
}

/// Some of a table's ids.
#[derive(Clone, Debug)]
pub struct IdPage {
    /// As reads will give them.
    pub ids: Vec<String>,
    /// Where the page ends, in up to 256 bytes: its last id, a time or a log position.
    pub mark: String,
}

/// A filter for [`Cache::get_filtered`]. It is kept built and trusted until its last clone is dropped, and lets
/// all reads through while it is not.
#[derive(Clone)]
pub struct IdFilter {
    shared: Arc<Shared>,
    name: Arc<[u8]>,
    _upkeep: Arc<AbortOnDropHandle<Option<()>>>,
}

impl<C> Cache<C> {
    /// Starts keeping the filter under the key `name`. It is sized for `capacity` ids, and grows beyond that.
    pub fn id_filter(
        &self,
        name: impl AsRef<[u8]>,
        capacity: u64,
        source: impl IdSource,
    ) -> Result<IdFilter> {
        require(capacity > 0, "a filter's capacity must be at least 1")?;
        let (shared, name) = (self.shared.clone(), Arc::from(name.as_ref()));
        let upkeep = Upkeep { cache: self.with_codec(Json), name: Arc::clone(&name), capacity, source };
        let upkeep = shared.tasks.spawn(shared.closed.clone().run_until_cancelled_owned(upkeep.run()));
        Ok(IdFilter { shared, name, _upkeep: Arc::new(AbortOnDropHandle::new(upkeep)) })
    }
}

impl IdFilter {
    /// Call this for each new row between its `INSERT` and `COMMIT`, and roll back if it fails.
    pub async fn add(&self, id: impl AsRef<[u8]>) -> Result<()> {
        match insert(&self.shared, &self.name, id.as_ref()).await {
            // Whoever makes the filter waits for this insert, and then finds the row.
            Err(Error::Redis(error)) if error.detail() == Some("not found") => Ok(()),
            added => added,
        }
    }

    pub(crate) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(crate) async fn rules_out(&self, id: &[u8]) -> Result<bool> {
        match self.shared.router.call(&self.name, script(RULES_OUT, &self.name, id)).await {
            Err(error) if error.is_outage() => Ok(false),
            reply => Ok(reply? == Value::Int(1)),
        }
    }
}

impl fmt::Debug for IdFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IdFilter({})", self.name.escape_ascii())
    }
}

/// Never makes the filter, which would have the wrong size and could not be trusted.
async fn insert(shared: &Shared, filter: &[u8], ids: impl ToRedisArgs) -> Result<()> {
    let insert = command("CW.BF.INSERT", filter, ("NOCREATE", "ITEMS", ids));
    shared.router.call(filter, insert).await?.extract_error()?;
    Ok(())
}

fn script(source: &str, key: &[u8], args: impl ToRedisArgs) -> Cmd {
    let mut eval = redis::cmd("EVAL");
    eval.arg((source, 1, key, args));
    eval
}
