//! Sends purges, and keeps those that got no answer until they are delivered.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use redis::Cmd;

use super::Mode;
use super::sweep::{self, Reached, Sweep};
use crate::builder::Settings;
use crate::command::{command, millis};
use crate::error::{Error, Result};
use crate::net::{Layout, Node, Router};

pub(crate) struct Backlog {
    router: Arc<Router>,
    settle_ms: u64,
    limit: usize,
    kept: Mutex<Kept>,
    /// Spares reads the mutex.
    is_empty: AtomicBool,
}

/// Each purge has the serial number of its last failure, so that an earlier delivery is not taken for its own.
#[derive(Default)]
struct Kept {
    keys: HashMap<Vec<u8>, (Mode, u64)>,
    sweeps: HashMap<Sweep, u64>,
    /// Where all of `sweeps` have arrived.
    swept: Reached,
    serial: u64,
    dropped: u64,
}

impl Kept {
    fn len(&self) -> usize {
        self.keys.len() + self.sweeps.len()
    }

    /// Counts a drop if there is no room.
    fn has_room(&mut self, limit: usize) -> bool {
        let has_room = self.len() < limit;
        if !has_room {
            self.dropped += 1;
            if self.dropped.is_power_of_two() {
                log::error!("{} undelivered purges dropped so far: old values may be served", self.dropped);
            }
        }
        has_room
    }
}

impl Backlog {
    pub fn new(router: Arc<Router>, settings: &Settings) -> Self {
        let (settle_ms, limit) = (millis(settings.settle), settings.max_kept_purges);
        Self { router, settle_ms, limit, kept: Mutex::default(), is_empty: AtomicBool::new(true) }
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty.load(SeqCst)
    }

    pub fn dropped(&self) -> u64 {
        self.kept.lock().dropped
    }

    pub fn report_undelivered(&self) {
        if let count @ 1.. = self.kept.lock().len() {
            log::error!("closed with {count} undelivered purges: old values may be served");
        }
    }

    /// The node to read `key` from, unless a purge that it has not had may cover the key.
    pub fn trusted_owner<'a>(&self, layout: &'a Arc<Layout>, key: &[u8]) -> Result<&'a Arc<Node>> {
        let node = layout.owner(key).ok_or_else(Error::no_primary)?;
        if !self.is_empty() {
            let kept = self.kept.lock();
            if kept.keys.contains_key(key) || !(kept.sweeps.is_empty() || kept.swept.includes(layout, node)) {
                return Err(Error::down("a purge has not reached Redis yet"));
            }
        }
        Ok(node)
    }

    fn change(&self, change: impl FnOnce(&mut Kept)) {
        let mut kept = self.kept.lock();
        kept.serial += 1;
        change(&mut kept);
        self.is_empty.store(kept.len() == 0, SeqCst);
    }

    fn purge_command(&self, key: &[u8], mode: Mode) -> Cmd {
        command("CACHE.PURGE", key, mode.options(self.settle_ms))
    }

    pub(super) async fn purge_or_keep(&self, key: Vec<u8>, mode: Mode) -> Result<()> {
        let purged = self.router.call(&key, self.purge_command(&key, mode)).await;
        if purged.as_ref().is_err_and(Error::is_outage) {
            self.change(|kept| {
                let earlier = kept.keys.remove(&key);
                let mode = if matches!(earlier, Some((Mode::Strict, _))) { Mode::Strict } else { mode };
                if kept.has_room(self.limit) {
                    kept.keys.insert(key, (mode, kept.serial));
                }
            });
            self.router.trouble.notify_one();
        }
        purged.map(drop)
    }

    pub(super) async fn sweep_or_keep(&self, sweeps: Vec<Sweep>) -> Result<()> {
        let mut reached = Reached::default();
        let swept = sweep::everywhere(&self.router, &sweeps, self.settle_ms, &mut reached).await;
        if swept.as_ref().is_err_and(Error::is_outage) {
            self.change(|kept| {
                if !kept.sweeps.is_empty() {
                    reached.keep_only(&kept.swept);
                }
                kept.swept = reached;
                for sweep in sweeps {
                    if kept.sweeps.contains_key(&sweep) || kept.has_room(self.limit) {
                        kept.sweeps.insert(sweep, kept.serial);
                    }
                }
            });
            self.router.trouble.notify_one();
        }
        swept
    }

    /// Sends what is kept.
    pub async fn deliver(&self) {
        if !self.is_empty() {
            self.deliver_keys().await;
            self.deliver_sweeps().await;
        }
    }

    async fn deliver_keys(&self) {
        let layout = self.router.layout();
        let is_up = |key: &[u8]| layout.owner(key).is_some_and(|node| !node.is_down());
        let keys: Vec<_> = {
            let kept = self.kept.lock();
            kept.keys.iter().filter(|(key, _)| is_up(key)).map(|(key, &entry)| (key.clone(), entry)).collect()
        };
        let purges = keys.iter().map(|(key, (mode, _))| (key.as_slice(), self.purge_command(key, *mode)));
        let outcomes = self.router.send_all(purges.collect(), |_, _| Ok(())).await;
        self.change(|kept| {
            for ((key, entry), outcome) in keys.iter().zip(outcomes) {
                if kept.keys.get(key) == Some(entry) && is_settled(&outcome, &mut kept.dropped) {
                    kept.keys.remove(key);
                }
            }
        });
    }

    async fn deliver_sweeps(&self) {
        let (sweeps, mut reached, serial) = {
            let kept = self.kept.lock();
            (kept.sweeps.keys().cloned().collect::<Vec<_>>(), kept.swept.clone(), kept.serial)
        };
        if sweeps.is_empty() {
            return;
        }
        let outcome = sweep::everywhere(&self.router, &sweeps, self.settle_ms, &mut reached).await;
        self.change(|kept| {
            if is_settled(&outcome, &mut kept.dropped) {
                kept.sweeps.retain(|_, failed| *failed > serial);
            } else if kept.sweeps.values().all(|&failed| failed <= serial) {
                kept.swept = reached;
            }
        });
    }
}

/// Whether a kept purge is done with. One that is refused for good is dropped, as it would block reads for ever.
fn is_settled(delivery: &Result<()>, dropped: &mut u64) -> bool {
    match delivery {
        Ok(()) => true,
        Err(error) if error.is_outage() => false,
        Err(error) => {
            log::error!("dropped a kept purge, which Redis refused: {error}");
            *dropped += 1;
            true
        }
    }
}
