//! Sends purges, and keeps those that got no answer until they are delivered.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use redis::Cmd;

use super::Mode;
use super::sweep::{self, Sweep};
use crate::builder::Settings;
use crate::error::{Error, Result};
use crate::net::{Layout, Node, Router};
use crate::support::{command, locked, millis};

/// How often a sweep starts again for a cluster that keeps changing, before it is left to the background.
const MAX_SWEEPS: usize = 5;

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

/// Primaries that a sweep has reached. They count only while the layout stands, since keys move with their slots.
#[derive(Clone, Default)]
struct Reached {
    layout: Arc<Layout>,
    nodes: Vec<Arc<Node>>,
}

impl Reached {
    fn includes(&self, layout: &Arc<Layout>, node: &Arc<Node>) -> bool {
        Arc::ptr_eq(&self.layout, layout) && self.nodes.iter().any(|reached| Arc::ptr_eq(reached, node))
    }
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
        locked(&self.kept).dropped
    }

    pub fn report_undelivered(&self) {
        if let count @ 1.. = locked(&self.kept).len() {
            log::error!("closed with {count} undelivered purges: old values may be served");
        }
    }

    /// The node to read `key` from, unless a purge that it has not had may cover the key.
    pub fn trusted_owner<'a>(&self, layout: &'a Arc<Layout>, key: &[u8]) -> Result<&'a Arc<Node>> {
        let node = layout.owner(key).ok_or_else(Router::no_primary)?;
        if !self.is_empty() {
            let kept = locked(&self.kept);
            if kept.keys.contains_key(key) || !(kept.sweeps.is_empty() || kept.swept.includes(layout, node)) {
                return Err(Error::io(
                    io::ErrorKind::NotConnected,
                    "a purge has not reached Redis yet".into(),
                ));
            }
        }
        Ok(node)
    }

    fn change(&self, change: impl FnOnce(&mut Kept)) {
        let mut kept = locked(&self.kept);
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
        let swept = self.sweep(&sweeps, &mut reached).await;
        if swept.as_ref().is_err_and(Error::is_outage) {
            self.change(|kept| {
                if !kept.sweeps.is_empty() {
                    reached.nodes.retain(|node| kept.swept.includes(&reached.layout, node));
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

    /// Runs `sweeps` on each primary that they have not `reached`, and on all again if the cluster has changed.
    async fn sweep(&self, sweeps: &[Sweep], reached: &mut Reached) -> Result<()> {
        let router = &*self.router;
        let mut layout = router.layout();
        for _ in 0..MAX_SWEEPS {
            if layout.primaries.is_empty() {
                return Err(Router::no_primary());
            }
            if !Arc::ptr_eq(&reached.layout, &layout) {
                *reached = Reached { layout: layout.clone(), nodes: Vec::new() };
            }
            let left: Vec<_> =
                layout.primaries.iter().filter(|node| !reached.includes(&layout, node)).collect();
            let outcomes =
                join_all(left.iter().map(|node| sweep::run(router, node, sweeps, self.settle_ms))).await;
            let mut failures = Vec::new();
            for (node, outcome) in left.into_iter().zip(outcomes) {
                match outcome {
                    Ok(()) => reached.nodes.push(node.clone()),
                    Err(error) => failures.push(error),
                }
            }
            // An outage comes first, as it has the sweeps kept.
            if let Some(failure) = failures.into_iter().max_by_key(Error::is_outage) {
                return Err(failure);
            }
            let now = if router.is_cluster() { router.discover().await? } else { router.layout() };
            if Arc::ptr_eq(&now, &layout) {
                return Ok(());
            }
            layout = now;
        }
        Err(Error::io(io::ErrorKind::NotConnected, "the cluster kept changing during a purge".into()))
    }

    /// Sends what is kept. A purge that is now refused for good is dropped, as it would block reads for ever.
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
            let kept = locked(&self.kept);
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
            let kept = locked(&self.kept);
            (kept.sweeps.keys().cloned().collect::<Vec<_>>(), kept.swept.clone(), kept.serial)
        };
        if sweeps.is_empty() {
            return;
        }
        let outcome = self.sweep(&sweeps, &mut reached).await;
        self.change(|kept| {
            if is_settled(&outcome, &mut kept.dropped) {
                kept.sweeps.retain(|_, failed| *failed > serial);
            } else if kept.sweeps.values().all(|&failed| failed <= serial) {
                kept.swept = reached;
            }
        });
    }
}

fn is_settled(delivery: &Result<()>, dropped: &mut u64) -> bool {
    match delivery {
        Ok(()) => true,
        Err(error) if error.is_outage() => false,
        Err(error) => {
            log::error!("Redis refused a purge that was kept for it: {error}");
            *dropped += 1;
            true
        }
    }
}
