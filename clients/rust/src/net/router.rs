//! Finds the primaries, and sends each command to its key's.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use rand::seq::SliceRandom;
use redis::{Cmd, ConnectionInfo, Pipeline, RedisError, Value};
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::timeout;

use super::layout::{Layout, Topology, host_and_port, sibling};
use super::link::{Link, Request, timed_out};
use super::node::Node;
use super::server::{Server, Source};
use crate::error::{Error, Result, parse};
use crate::support::locked;

const MAX_REDIRECTS: usize = 8;
/// redis-rs tries the sentinels one by one, and allows each a second.
const SENTINEL_TIME: Duration = Duration::from_secs(5);

pub(crate) enum Delivery {
    /// Sent again after a broken connection.
    Read,
    /// The same, but spends a moment on avoiding a closed connection, so that `was_resent` means a real doubt.
    Repeatable,
    /// Never sent again.
    Once,
    /// Repeatable, on a connection that nothing else uses for up to `time`.
    Blocking { time: Duration, place: Option<Arc<OwnedSemaphorePermit>> },
}

pub(crate) struct Answer {
    pub value: Value,
    pub link: Arc<Link>,
    /// The server may have run the command twice.
    pub was_resent: bool,
}

pub(crate) struct Router {
    source: Source,
    timeout: Duration,
    layout: Mutex<Arc<Layout>>,
    /// The primaries, and any node that a redirection has named since they were found.
    nodes: Mutex<Vec<Arc<Node>>>,
    /// Wakes the keeper.
    pub trouble: Arc<Notify>,
}

impl Router {
    pub async fn connect(Server(source): Server, timeout: Duration) -> Result<Self> {
        let (layout, nodes, trouble) = Default::default();
        let router = Self { source, timeout, layout, nodes, trouble };
        let layout = match router.discover().await {
            Err(error) if error.is_outage() => {
                log::warn!("starting without Redis: {error}");
                return Ok(router);
            }
            layout => layout?,
        };
        for probe in join_all(layout.primaries.iter().map(|node| node.probe())).await {
            match probe {
                // The probe's key need not be this node's, or this user's.
                Err(error) if ["MOVED", "ASK", "NOPERM"].iter().any(|code| error.has_code(code)) => {}
                Err(error) if error.is_outage() => {}
                probe => probe?,
            }
        }
        Ok(router)
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.source, Source::Cluster(_))
    }

    pub fn has_sentinel(&self) -> bool {
        matches!(self.source, Source::Sentinel(_))
    }

    pub fn layout(&self) -> Arc<Layout> {
        locked(&self.layout).clone()
    }

    pub fn is_healthy(&self) -> bool {
        let primaries = &self.layout().primaries;
        !primaries.is_empty() && !primaries.iter().any(|node| node.is_down())
    }

    pub fn owner(&self, key: &[u8]) -> Result<Arc<Node>> {
        locked(&self.layout).owner(key).cloned().ok_or_else(Self::no_primary)
    }

    pub fn no_primary() -> Error {
        Error::io(io::ErrorKind::NotConnected, "no primary of Redis could be found".to_owned())
    }

    /// Sends a command that is safe to repeat.
    pub async fn call(&self, key: &[u8], command: Cmd) -> Result<Value> {
        Ok(self.send(key, command, &Delivery::Repeatable).await?.value)
    }

    pub async fn send(&self, key: &[u8], command: Cmd, delivery: &Delivery) -> Result<Answer> {
        self.send_via(&*self.owner(key)?, key, command, delivery).await
    }

    pub async fn send_via(
        &self,
        owner: &Node,
        key: &[u8],
        command: Cmd,
        delivery: &Delivery,
    ) -> Result<Answer> {
        let request = Arc::new(Request::One(command));
        let answer = owner.send(Some(key), &request, delivery).await?;
        if !matches!(answer.value, Value::ServerError(_)) {
            return Ok(answer);
        }
        let command = request.commands().next().cloned().unwrap_or_default();
        Box::pin(self.follow(owner.info(), key, &command, delivery, answer)).await
    }

    /// Follows redirections, and turns any other refusal into an error.
    async fn follow(
        &self,
        asked: &ConnectionInfo,
        key: &[u8],
        command: &Cmd,
        delivery: &Delivery,
        mut answer: Answer,
    ) -> Result<Answer> {
        for _ in 0..MAX_REDIRECTS {
            let Value::ServerError(refusal) = answer.value else { return Ok(answer) };
            let refusal = RedisError::from(refusal);
            let Some((host, port)) = refusal.redirect_node().and_then(|(address, _)| host_and_port(address))
            else {
                return Err(refusal.into());
            };
            if !self.is_cluster() {
                return Err(Error::Invalid(format!("{} is in a cluster: use Server::cluster", asked.addr())));
            }
            let mut pipeline = Pipeline::new();
            if refusal.code() == Some("ASK") {
                pipeline.cmd("ASKING");
            } else {
                self.trouble.notify_one();
            }
            pipeline.add_command(command.clone());
            let node = self.node(asked.clone().set_addr(sibling(asked.addr(), host, port)));
            let next = node.send(Some(key), &Arc::new(Request::Pipeline(pipeline)), delivery).await?;
            let value = replies(next.value).pop().unwrap_or(Value::Nil);
            answer = Answer { value, link: next.link, was_resent: answer.was_resent || next.was_resent };
        }
        Err(Error::io(io::ErrorKind::NotConnected, "the cluster's nodes disagree about a slot".to_owned()))
    }

    /// Sends repeatable commands in one pipeline to each node, and returns their outcomes in order. `take` gets each
    /// answer as it arrives, so that a lease has an owner even if the caller is cancelled before the last one.
    pub async fn send_all<T>(
        &self,
        commands: Vec<(&[u8], Cmd)>,
        take: impl Fn(&[u8], Answer) -> Result<T>,
    ) -> Vec<Result<T>> {
        let layout = self.layout();
        let mut outcomes = Vec::with_capacity(commands.len());
        let mut batches: Vec<Batch> = Vec::new();
        for (index, (key, command)) in commands.into_iter().enumerate() {
            let Some(node) = layout.owner(key) else {
                outcomes.push((index, Err(Self::no_primary())));
                continue;
            };
            match batches.iter_mut().find(|batch| Arc::ptr_eq(batch.node, node)) {
                Some(batch) => batch.push(index, key, command),
                None => batches.push(Batch::new(node, index, key, command)),
            }
        }
        let sent = join_all(batches.into_iter().map(|batch| self.send_batch(batch, &take))).await;
        outcomes.extend(sent.into_iter().flatten());
        outcomes.sort_by_key(|&(index, _)| index);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    async fn send_batch<T>(
        &self,
        Batch { node, keys, pipeline }: Batch<'_>,
        take: &impl Fn(&[u8], Answer) -> Result<T>,
    ) -> Vec<(usize, Result<T>)> {
        let request = Arc::new(Request::Pipeline(pipeline));
        let first_key = keys.first().map(|&(_, key)| key);
        let Answer { value, link, was_resent } = match node.send(first_key, &request, &Delivery::Read).await {
            Ok(answer) => answer,
            Err(error) => return keys.into_iter().map(|(index, _)| (index, Err(copy(&error)))).collect(),
        };
        let (mut outcomes, mut refused) = (Vec::with_capacity(keys.len()), Vec::new());
        for (((index, key), command), value) in keys.into_iter().zip(request.commands()).zip(replies(value)) {
            let answer = Answer { value, link: link.clone(), was_resent };
            if matches!(answer.value, Value::ServerError(_)) {
                refused.push(async move {
                    let answer = self.follow(node.info(), key, command, &Delivery::Read, answer).await;
                    (index, answer.and_then(|answer| take(key, answer)))
                });
            } else {
                outcomes.push((index, take(key, answer)));
            }
        }
        outcomes.extend(join_all(refused).await);
        outcomes
    }

    fn node(&self, info: ConnectionInfo) -> Arc<Node> {
        let mut nodes = locked(&self.nodes);
        nodes.iter().find(|node| node.address() == info.addr()).cloned().unwrap_or_else(|| {
            let node = Arc::new(Node::new(info, self.timeout, self.trouble.clone()));
            nodes.push(node.clone());
            node
        })
    }

    /// Asks where the primaries are now.
    pub async fn discover(&self) -> Result<Arc<Layout>> {
        let (topology, settings) = match &self.source {
            Source::Single(info) => (Topology::single(info), info.clone()),
            Source::Sentinel(sentinel) => {
                let asking = async { sentinel.lock().await.async_get_client().await };
                let client = timeout(SENTINEL_TIME, asking).await.map_err(|_| timed_out(SENTINEL_TIME))??;
                let info = client.get_connection_info();
                (Topology::single(info), info.clone())
            }
            Source::Cluster(seeds) => self.ask_cluster(seeds).await?,
        };
        let mut layout = locked(&self.layout);
        if layout.topology != topology {
            let addresses = topology.primaries.iter().cloned();
            let primaries = addresses.map(|address| self.node(settings.clone().set_addr(address))).collect();
            *layout = Arc::new(Layout::new(topology, primaries));
            // The new layout may have a node that is down, or owe one a purge.
            self.trouble.notify_one();
        }
        locked(&self.nodes).clone_from(&layout.primaries);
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
        let mut failure = Self::no_primary();
        for node in candidates {
            match node.send_anyway(&request, &Delivery::Read).await {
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

/// The commands for one node, with their keys and their places among all commands.
struct Batch<'a> {
    node: &'a Arc<Node>,
    keys: Vec<(usize, &'a [u8])>,
    pipeline: Pipeline,
}

impl<'a> Batch<'a> {
    fn new(node: &'a Arc<Node>, index: usize, key: &'a [u8], command: Cmd) -> Self {
        let mut batch = Self { node, keys: Vec::new(), pipeline: Pipeline::new() };
        batch.push(index, key, command);
        batch
    }

    fn push(&mut self, index: usize, key: &'a [u8], command: Cmd) {
        self.keys.push((index, key));
        self.pipeline.add_command(command);
    }
}

fn replies(to_pipeline: Value) -> Vec<Value> {
    to_pipeline.into_sequence().unwrap_or_default()
}

/// For each command of a pipeline that failed as a whole.
fn copy(error: &Error) -> Error {
    match error {
        Error::Redis(error) | Error::NoModule(error) => error.clone().into(),
        other => Error::Invalid(other.to_string()),
    }
}
