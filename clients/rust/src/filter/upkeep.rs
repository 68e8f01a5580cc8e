//! Builds a filter, catches it up after a restart or a failover, and moves its mark.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, Value};
use tokio::time::{Instant, sleep};

use super::{IdSource, insert, script};
use crate::cache::Cache;
use crate::command::command;
use crate::error::{Error, Result, parse, require};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const MOVE_MARK_EVERY: Duration = Duration::from_mins(1);
const ERROR_RATE: &str = "0.001";
const IDS_PER_COMMAND: usize = 1000;

/// One step, so that no add falls between the old filter and the new, and the epoch is the new one's.
const RESERVE_ANEW: &str = "
redis.call('DEL', KEYS[1])
redis.call('CW.BF.RESERVE', KEYS[1], ARGV[1], ARGV[2])
return redis.call('CACHE.INFO', KEYS[1])";

/// `EPOCH` needs a mark. Until there is one, this proves that the filter is the one that was added to.
const TRUST_IF_EPOCH: &str = "
local info = redis.call('CACHE.INFO', KEYS[1]) or {}
for i = 1, #info, 2 do
  if info[i] == 'epoch' and info[i + 1] == tonumber(ARGV[1]) then
    return redis.call('CACHE.TRUST', KEYS[1], unpack(ARGV, 2))
  end
end
return redis.error_reply('ERR the filter was replaced while it was built')";

pub(super) struct Upkeep<S> {
    pub cache: Cache,
    pub name: Arc<[u8]>,
    pub capacity: u64,
    pub source: S,
}

struct State {
    is_trusted: bool,
    mark: Option<String>,
    epoch: u64,
}

impl<S: IdSource> Upkeep<S> {
    pub async fn run(self) {
        // The mark as last seen, and since when. If it moves, another process is looking after it.
        let mut seen = (None, Instant::now());
        loop {
            match self.look(&mut seen).await {
                Ok(()) | Err(Error::LockBusy) => {}
                Err(error) if error.is_outage() => {}
                Err(error) => log::warn!("could not keep the filter {}: {error:?}", self.name.escape_ascii()),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn look(&self, seen: &mut (Option<String>, Instant)) -> Result<()> {
        let trusted = self.state().await?.filter(|state| state.is_trusted);
        let is_trusted = trusted.is_some();
        if let Some(State { mark, .. }) = trusted {
            if mark != seen.0 {
                *seen = (mark, Instant::now());
            }
            if seen.1.elapsed() < MOVE_MARK_EVERY {
                return Ok(());
            }
            seen.1 = Instant::now();
        }
        let lock = self.cache.lock([&self.name, &b":builder"[..]].concat()).wait(Duration::ZERO).await?;
        let outcome = tokio::select! {
            outcome = self.work(is_trusted) => outcome,
            () = lock.lost() => Ok(()),
        };
        outcome.and(lock.release().await)
    }

    async fn work(&self, was_trusted: bool) -> Result<()> {
        // Another builder may have finished just before the lock was granted.
        let (state, newest) = match self.state().await? {
            Some(State { is_trusted: true, .. }) if !was_trusted => return Ok(()),
            Some(state) if state.is_trusted => {
                let newest = self.scan(&state, false).await?;
                (state, newest)
            }
            untrusted => {
                let state = match untrusted {
                    Some(state) if state.mark.is_some() => state,
                    _ => self.reserve().await?,
                };
                let newest = self.add_all(&state).await?;
                self.trust(&state, None).await?;
                (state, newest)
            }
        };
        // A row before `newest` may have been uncommitted, with only the application's own add to show for it.
        // A failover can lose that add and keep the mark, so the mark moves only after another wait and scan.
        if newest.is_some() {
            self.add_all(&state).await?;
            self.trust(&state, newest).await?;
        }
        Ok(())
    }

    /// Adds the rows after the mark once the open inserts have ended, and returns the newest mark.
    async fn add_all(&self, state: &State) -> Result<Option<String>> {
        self.source.wait_for_open_inserts().await.map_err(Error::Load)?;
        self.scan(state, true).await
    }

    /// The newest mark, if there are rows after the filter's.
    async fn scan(&self, state: &State, is_adding: bool) -> Result<Option<String>> {
        let mut newest = None;
        loop {
            let after = newest.as_deref().or(state.mark.as_deref());
            let page = self.source.ids_after(after).await.map_err(Error::Load)?;
            let Some(page) = page.filter(|page| !page.ids.is_empty()) else { return Ok(newest) };
            require(
                after != Some(&page.mark),
                "ids_after must return a mark after the one that it was given",
            )?;
            if is_adding {
                for ids in page.ids.chunks(IDS_PER_COMMAND) {
                    insert(&self.cache.shared, &self.name, ids).await?;
                }
            }
            newest = Some(page.mark);
        }
    }

    async fn trust(&self, state: &State, mark: Option<String>) -> Result<()> {
        let mark = mark.map(|mark| ("MARK", mark));
        let trust = match state.mark {
            Some(_) => command("CACHE.TRUST", &self.name, ("EPOCH", state.epoch, mark)),
            None => script(TRUST_IF_EPOCH, &self.name, (state.epoch, mark)),
        };
        self.call(trust).await.map(drop)
    }

    async fn reserve(&self) -> Result<State> {
        let info = self.call(script(RESERVE_ANEW, &self.name, (ERROR_RATE, self.capacity))).await?;
        State::parse(info)?.ok_or_else(|| Error::unexpected_reply("CACHE.INFO"))
    }

    async fn state(&self) -> Result<Option<State>> {
        State::parse(self.call(command("CACHE.INFO", &self.name, None::<&str>)).await?)
    }

    async fn call(&self, command: Cmd) -> Result<Value> {
        self.cache.shared.router.call(&self.name, command).await
    }
}

impl State {
    fn parse(info: Value) -> Result<Option<Self>> {
        let Some(mut info) = parse::<Option<HashMap<String, Value>>>(info)? else { return Ok(None) };
        let mut field = |name| info.remove(name).unwrap_or(Value::Nil);
        require(
            parse::<String>(field("kind"))? == "bloom",
            "its key holds something other than a Bloom filter",
        )?;
        let (is_trusted, mark, epoch) =
            (parse(field("trusted"))?, parse(field("mark"))?, parse(field("epoch"))?);
        Ok(Some(Self { is_trusted, mark, epoch }))
    }
}
