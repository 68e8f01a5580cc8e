//! Purges that every primary must get.

use std::time::Duration;

use redis::Value;

use super::Mode;
use crate::error::{Result, parse};
use crate::net::{Delivery, Node, Router};
use crate::support::command;

const ENTRY_TYPE: &str = "cw-entry-";
/// Tags in one command, and keys in one step of a scan.
const STEP: usize = 500;
/// A large tag blocks its connection while the server purges it in steps.
const LONGEST_TAG_PURGE: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Sweep {
    Tag(Vec<u8>, Mode),
    Prefix(Vec<u8>),
}

/// Runs them on one node, over a connection that no reader uses.
pub(super) async fn run(router: &Router, node: &Node, sweeps: &[Sweep], settle_ms: u64) -> Result<()> {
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
    prefix.iter().flat_map(escape).chain([b'*']).collect()
}
