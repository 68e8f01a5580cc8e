//! Purges that every primary must get.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::Value;

use super::Mode;
use crate::command::command;
use crate::error::{Error, Result, parse};
use crate::net::{Delivery, Layout, Node, Router};

/// How often a sweep starts again for a cluster that keeps changing, before it is left to the background.
const MAX_ATTEMPTS: usize = 5;
const ENTRY_TYPE: &str = "cw-entry-";
/// Tags in one command, and keys in one step of a scan.
const STEP: usize = 500;
/// A large tag blocks its connection while the server purges it in steps.
const LONGEST_TAG_PURGE: Duration = Duration::from_mins(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Sweep {
    Tag(Vec<u8>, Mode),
    Prefix(Vec<u8>),
}

/// Primaries that a sweep has reached. They count only while the layout stands, since keys move with their slots.
#[derive(Clone, Default)]
pub(super) struct Reached {
    layout: Arc<Layout>,
    nodes: Vec<Arc<Node>>,
}

impl Reached {
    pub fn includes(&self, layout: &Arc<Layout>, node: &Arc<Node>) -> bool {
        Arc::ptr_eq(&self.layout, layout) && self.nodes.iter().any(|reached| Arc::ptr_eq(reached, node))
    }

    pub fn keep_only(&mut self, other: &Self) {
        self.nodes.retain(|node| other.includes(&self.layout, node));
    }
}

/// Runs `sweeps` on each primary that they have not `reached`, and on all again if the cluster has changed.
pub(super) async fn everywhere(
    router: &Router,
    sweeps: &[Sweep],
    settle_ms: u64,
    reached: &mut Reached,
) -> Result<()> {
    for _ in 0..MAX_ATTEMPTS {
        let layout = router.layout();
        if layout.primaries.is_empty() {
            return Err(Error::no_primary());
        }
        if !Arc::ptr_eq(&reached.layout, &layout) {
            *reached = Reached { layout: layout.clone(), nodes: Vec::new() };
        }
        let left: Vec<_> = layout.primaries.iter().filter(|node| !reached.includes(&layout, node)).collect();
        let outcomes = join_all(left.iter().map(|node| on_node(router, node, sweeps, settle_ms))).await;
        let mut failures = Vec::new();
        for (node, outcome) in left.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => reached.nodes.push(node.clone()),
                Err(error) => failures.push(error),
            }
        }
        // Also after a failure, which may only mean that a primary has been replaced.
        if router.is_cluster() && !layout.primaries.iter().all(|node| node.is_down()) {
            router.discover().await?;
        }
        if Arc::ptr_eq(&router.layout(), &layout) {
            // An outage comes first, as it has the sweeps kept.
            return failures.into_iter().max_by_key(Error::is_outage).map_or(Ok(()), Err);
        }
    }
    Err(Error::down("the cluster kept changing during a purge"))
}

/// Uses a connection that no reader is on.
async fn on_node(router: &Router, node: &Node, sweeps: &[Sweep], settle_ms: u64) -> Result<()> {
    let _turn = node.sweeps.acquire().await;
    for mode in [Mode::Strict, Mode::Soft] {
        let tags = sweeps.iter().filter_map(|sweep| match sweep {
            Sweep::Tag(tag, its_mode) if *its_mode == mode => Some(tag),
            _ => None,
        });
        for tags in tags.collect::<Vec<_>>().chunks(STEP) {
            let mut purge = redis::cmd("CACHE.PURGETAGS");
            purge.arg(tags.len()).arg(tags).arg(mode.options(settle_ms));
            node.call(purge, &Delivery::Blocking { time: LONGEST_TAG_PURGE, place: None }).await?;
        }
    }
    for sweep in sweeps {
        if let Sweep::Prefix(prefix) = sweep {
            clear(router, node, prefix, settle_ms).await?;
        }
    }
    Ok(())
}

async fn clear(router: &Router, node: &Node, prefix: &[u8], settle_ms: u64) -> Result<()> {
    let (pattern, mut cursor) = (starting_with(prefix), 0);
    loop {
        let mut scan = redis::cmd("SCAN");
        scan.arg((cursor, "MATCH", &pattern, "COUNT", STEP, "TYPE", ENTRY_TYPE));
        let step = node.call(scan, &Delivery::Blocking { time: Duration::ZERO, place: None }).await?;
        let (next, keys): (u64, Vec<Value>) = parse(step)?;
        let keys = keys.into_iter().map(parse).collect::<Result<Vec<Vec<u8>>>>()?;
        let purge = |key| command("CACHE.PURGE", key, Mode::Strict.options(settle_ms));
        let purges = keys.iter().map(|key| (key.as_slice(), purge(key))).collect();
        for outcome in router.send_all(purges, |_, _| Ok(())).await {
            match outcome {
                // The key has been put to another use since the scan.
                Err(error) if error.has_code("WRONGTYPE") => {}
                outcome => outcome?,
            }
        }
        if next == 0 {
            return Ok(());
        }
        cursor = next;
    }
}

fn starting_with(prefix: &[u8]) -> Vec<u8> {
    let escape = |byte: &u8| br"*?[]\".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
    prefix.iter().flat_map(escape).chain(*b"*").collect()
}
