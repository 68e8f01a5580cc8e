//! Finds the primaries.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rand::seq::SliceRandom;
use redis::{ConnectionInfo, Pipeline, Value};
use tokio::time::timeout;

use super::layout::Layout;
use super::request::{Delivery, Request};
use super::router::Router;
use super::server::Source;
use super::topology::Topology;
use crate::error::{Error, Result, parse};

/// redis-rs tries the sentinels one by one, and allows each a second.
const SENTINEL_TIME: Duration = Duration::from_secs(5);

impl Router {
    /// Asks where the primaries are now.
    pub async fn discover(&self) -> Result<Arc<Layout>> {
        let (topology, settings) = match &self.source {
            Source::Single(info) => (Topology::single(info), info.clone()),
            Source::Sentinel(sentinel) => {
                let asking = async { sentinel.lock().await.async_get_client().await };
                let client =
                    timeout(SENTINEL_TIME, asking).await.map_err(|_| Error::timed_out(SENTINEL_TIME))??;
                let info = client.get_connection_info();
                (Topology::single(info), info.clone())
            }
            Source::Cluster(seeds) => self.ask_cluster(seeds).await?,
        };
        let mut layout = self.layout.lock();
        if layout.topology != topology {
            let addresses = topology.primaries.iter().cloned();
            let primaries = addresses.map(|address| self.node(settings.clone().set_addr(address))).collect();
            *layout = Arc::new(Layout::new(topology, primaries));
            // The new layout may have a node that is down, or owe one a purge.
            self.trouble.notify_one();
        }
        self.nodes.lock().clone_from(&layout.primaries);
        Ok(layout.clone())
    }

    async fn ask_cluster(&self, seeds: &[ConnectionInfo]) -> Result<(Topology, ConnectionInfo)> {
        let mut candidates = self.layout().primaries.clone();
        // A node that is cut off from the others must not be the only one that is ever asked.
        candidates.shuffle(&mut rand::rng());
        for seed in seeds {
            if !candidates.iter().any(|node| node.address() == seed.addr()) {
                candidates.push(self.node(seed.clone()));
            }
        }
        candidates.sort_by_key(|node| node.is_down());
        let mut pipeline = Pipeline::new();
        pipeline.cmd("CLUSTER").arg("SLOTS").cmd("CLUSTER").arg("NODES");
        let request = Arc::new(Request::Pipeline(pipeline));
        let mut failure = Error::no_primary();
        for node in candidates {
            match node.send_anyway(&request, &Delivery::Repeatable).await {
                Ok(answer) => {
                    let (slots, nodes): (Value, String) = parse(answer.value.extract_error()?)?;
                    return Ok((Topology::of_cluster(node.address(), slots, &nodes)?, node.info().clone()));
                }
                Err(error) if error.is_outage() => {
                    node.mark_down(None, &error);
                    failure = error;
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    /// Tries the primaries that are down.
    pub async fn revive(&self) {
        let layout = self.layout();
        join_all(layout.primaries.iter().filter(|node| node.is_down()).map(|node| node.probe())).await;
    }
}
