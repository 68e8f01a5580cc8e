//! Sends each command to its key's primary.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{Cmd, ConnectionInfo, Pipeline, RedisError, Value};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::layout::Layout;
use super::node::Node;
use super::request::{Answer, Delivery, Request};
use super::server::{Server, Source};
use super::topology::{host_and_port, sibling};
use crate::error::{Error, Result};

const MAX_REDIRECTS: usize = 8;

pub(crate) struct Router {
    pub(super) source: Source,
    timeout: Duration,
    pub(super) layout: Mutex<Arc<Layout>>,
    /// The primaries, and any node that a redirection has named since they were found.
    pub(super) nodes: Mutex<Vec<Arc<Node>>>,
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
        self.layout.lock().clone()
    }

    pub fn is_healthy(&self) -> bool {
        let primaries = &self.layout().primaries;
        !primaries.is_empty() && !primaries.iter().any(|node| node.is_down())
    }

    fn owner(&self, key: &[u8]) -> Result<Arc<Node>> {
        self.layout.lock().owner(key).cloned().ok_or_else(Error::no_primary)
    }

    /// How to ask again for a key that must be waited for: blocking if a connection is free for that, and otherwise
    /// after a pause.
    pub async fn wait(&self, key: &[u8], pause: Duration, deadline: Instant) -> Delivery {
        let time = deadline - Instant::now();
        match self.owner(key).ok().and_then(|node| node.waiting_place()) {
            Some(place) if !time.is_zero() => Delivery::Blocking { time, place: Some(place) },
            _ => self.poll(key, pause, deadline).await,
        }
    }

    /// How to ask again without blocking, once the pause is over.
    pub async fn poll(&self, key: &[u8], pause: Duration, deadline: Instant) -> Delivery {
        sleep_until(deadline.min(Instant::now() + pause)).await;
        let Ok(node) = self.owner(key) else { return Delivery::Repeatable };
        node.polling_turn().await.map_or(Delivery::Repeatable, |_turn| Delivery::Polling { _turn })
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
    pub(super) async fn follow(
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
            let value = next.value.into_sequence().unwrap_or_default().pop().unwrap_or(Value::Nil);
            answer = Answer { value, link: next.link, was_resent: answer.was_resent || next.was_resent };
        }
        Err(Error::down("the cluster's nodes disagree about a slot"))
    }

    pub(super) fn node(&self, info: ConnectionInfo) -> Arc<Node> {
        let mut nodes = self.nodes.lock();
        nodes.iter().find(|node| node.address() == info.addr()).cloned().unwrap_or_else(|| {
            let node = Arc::new(Node::new(info, self.timeout, self.trouble.clone()));
            nodes.push(node.clone());
            node
        })
    }
}
