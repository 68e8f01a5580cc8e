//! Which primaries there are, and which keys each has.

use std::collections::HashMap;
use std::sync::Arc;

use redis::cluster_routing::Slot;

use super::Node;
use super::topology::Topology;

/// Replaced whenever the topology changes, so two layouts are equal only if they are one.
#[derive(Default)]
pub(crate) struct Layout {
    /// Those with slots come first. Empty until the first discovery.
    pub primaries: Vec<Arc<Node>>,
    pub(super) topology: Topology,
    owners: HashMap<Slot, usize>,
    shards: u32,
}

impl Layout {
    pub(super) fn new(topology: Topology, primaries: Vec<Arc<Node>>) -> Self {
        let slots = |&(first, last, owner): &(u16, u16, usize)| {
            (first..=last).filter_map(Slot::new).map(move |slot| (slot, owner))
        };
        let owners = topology.ranges.iter().flat_map(slots).collect();
        let shards = topology.ranges.iter().map(|&(.., owner)| owner as u32 + 1).max().unwrap_or(1);
        Self { primaries, topology, owners, shards }
    }

    /// A key without an owner goes to the first primary, which redirects or refuses it.
    pub fn owner(&self, key: &[u8]) -> Option<&Arc<Node>> {
        let owner = if self.shards > 1 { self.owners.get(&Slot::for_key(key)).copied() } else { None };
        self.primaries.get(owner.unwrap_or(0))
    }

    /// One primary's part of a cap for the whole fleet.
    pub fn share_of(&self, cap: u32) -> u32 {
        (cap / self.shards.max(1)).max(1)
    }
}
