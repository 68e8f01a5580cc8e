//! One server: its connections, and whether it is down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, ConnectionAddr, ConnectionInfo, Value};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::link::Link;
use super::request::{Answer, Delivery, Request};
use crate::command::command;
use crate::error::{Error, Result};

const WAITING_CONNECTIONS: usize = 16;
/// Without a bound, the polls of thousands of waiters hold up the very fills that they wait for.
const POLLS_AT_ONCE: usize = 4;
const SWEEPING_CONNECTIONS: usize = 4;
/// A blocking command that may take longer than this is accompanied by probes, to notice a frozen server.
const LONG_BLOCK: Duration = Duration::from_secs(1);

pub(crate) struct Node {
    info: ConnectionInfo,
    timeout: Duration,
    shared: Mutex<Option<Arc<Link>>>,
    connecting: tokio::sync::Mutex<()>,
    /// Connections for commands that block.
    idle: Mutex<Vec<Arc<Link>>>,
    waiting_places: Arc<Semaphore>,
    polling_turns: Arc<Semaphore>,
    /// Turns for purges by tag or prefix, which waiters cannot take.
    pub sweeps: Semaphore,
    is_down: AtomicBool,
    /// The key of the command that failed. A node checks slot and permission before it says that it takes no writes.
    probe_key: Mutex<Vec<u8>>,
    trouble: Arc<Notify>,
}

impl Node {
    pub(super) fn new(info: ConnectionInfo, timeout: Duration, trouble: Arc<Notify>) -> Self {
        Self {
            info,
            timeout,
            shared: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
            idle: Mutex::default(),
            waiting_places: Arc::new(Semaphore::new(WAITING_CONNECTIONS)),
            polling_turns: Arc::new(Semaphore::new(POLLS_AT_ONCE)),
            sweeps: Semaphore::new(SWEEPING_CONNECTIONS),
            is_down: AtomicBool::new(false),
            probe_key: Mutex::new(b"cachewall:probe".to_vec()),
            trouble,
        }
    }

    pub fn address(&self) -> &ConnectionAddr {
        self.info.addr()
    }

    pub(super) fn info(&self) -> &ConnectionInfo {
        &self.info
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    /// The right to block one connection, unless all are taken.
    pub(super) fn waiting_place(&self) -> Option<Arc<OwnedSemaphorePermit>> {
        self.waiting_places.clone().try_acquire_owned().ok().map(Arc::new)
    }

    pub(super) async fn polling_turn(&self) -> Option<OwnedSemaphorePermit> {
        self.polling_turns.clone().acquire_owned().await.ok()
    }

    /// For a command that is meant for this node, whatever its slots.
    pub async fn call(&self, command: Cmd, delivery: &Delivery) -> Result<Value> {
        let answer = self.send(None, &Arc::new(Request::One(command)), delivery).await?;
        Ok(answer.value.extract_error()?)
    }

    /// Fails at once while the node is down, and marks it so if it fails now. Other refusals are values.
    pub(super) async fn send(
        &self,
        key: Option<&[u8]>,
        request: &Arc<Request>,
        delivery: &Delivery,
    ) -> Result<Answer> {
        if self.is_down() {
            return Err(Error::down(format!("Redis at {} is down", self.address())));
        }
        let answer = self.send_anyway(request, delivery).await;
        if let Err(error) = &answer
            && error.is_outage()
            // One lost reply does not show that the node is down. The next command will.
            && !(matches!(delivery, Delivery::Once) && error.is_broken_connection())
        {
            self.mark_down(key, error);
        }
        answer
    }

    pub(super) async fn send_anyway(&self, request: &Arc<Request>, delivery: &Delivery) -> Result<Answer> {
        match self.attempt(request, delivery).await {
            Err(error) if error.is_broken_connection() && !matches!(delivery, Delivery::Once) => {
                // Boxed, here and below, to keep the future of a hit small.
                let answer = Box::pin(self.attempt(request, delivery)).await?;
                Ok(Answer { was_resent: true, ..answer })
            }
            answer => answer,
        }
    }

    async fn attempt(&self, request: &Arc<Request>, delivery: &Delivery) -> Result<Answer> {
        let (value, link) = match delivery {
            Delivery::Blocking { time, place } => Box::pin(self.block(request, *time, place.clone())).await?,
            Delivery::Repeatable | Delivery::Polling { .. } => self.share(request).await?,
            Delivery::Careful | Delivery::Once => {
                self.shared.lock().take_if(|link| link.is_closed());
                self.share(request).await?
            }
        };
        match outage_in(request, &value) {
            Some(error) => Err(error),
            None => Ok(Answer { value, link, was_resent: false }),
        }
    }

    async fn share(&self, request: &Arc<Request>) -> Result<(Value, Arc<Link>)> {
        let link = self.shared.lock().clone();
        let link = match link {
            Some(link) => link,
            None => Box::pin(self.connect()).await?,
        };
        let value = link.exchange(request.clone(), self.timeout, ()).await;
        if value.is_err() {
            self.shared.lock().take_if(|shared| Arc::ptr_eq(shared, &link));
        }
        Ok((value?, link))
    }

    async fn connect(&self) -> Result<Arc<Link>> {
        self.in_time(async {
            let _turn = self.connecting.lock().await;
            if let Some(link) = self.shared.lock().clone() {
                return Ok(link);
            }
            let link = Link::open(&self.info).await?;
            Ok(self.shared.lock().insert(link).clone())
        })
        .await
    }

    async fn block(
        &self,
        request: &Arc<Request>,
        time: Duration,
        place: Option<Arc<OwnedSemaphorePermit>>,
    ) -> Result<(Value, Arc<Link>)> {
        let idle = self.idle.lock().pop();
        let link = match idle {
            Some(link) => link,
            None => self.in_time(Link::open(&self.info)).await?,
        };
        let value = tokio::select! {
            value = link.exchange(request.clone(), time + self.timeout, place) => value,
            error = self.watch(), if time > LONG_BLOCK => Err(error),
        };
        let mut idle = self.idle.lock();
        match value {
            Ok(_) if idle.len() < WAITING_CONNECTIONS => idle.push(link.clone()),
            Ok(_) => {}
            // Whatever cut this connection has probably cut the others.
            Err(_) => idle.clear(),
        }
        Ok((value?, link))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(self.timeout, work).await.unwrap_or_else(|_| Err(Error::timed_out(self.timeout)))
    }

    /// Completes when the node stops answering.
    async fn watch(&self) -> Error {
        loop {
            sleep(self.timeout).await;
            if let Err(error) = self.share(&self.probe_request()).await
                && !error.is_broken_connection()
            {
                return error;
            }
        }
    }

    /// A write that changes nothing, since no lease is 1.
    fn probe_request(&self) -> Arc<Request> {
        let key = self.probe_key.lock();
        Arc::new(Request::One(command("CACHE.FAIL", &key, (1, "BACKOFF", 0, "KEYONLY"))))
    }

    /// Tries the node, and marks it as up or down. An error of configuration counts as up, so that callers get it.
    pub(super) async fn probe(&self) -> Result<()> {
        let answer = self.send_anyway(&self.probe_request(), &Delivery::Repeatable).await;
        match &answer {
            Err(error) if error.is_outage() => self.mark_down(None, error),
            _ if self.is_down.swap(false, Relaxed) => log::info!("Redis at {} is back", self.address()),
            _ => {}
        }
        answer?.value.extract_error()?;
        Ok(())
    }

    pub(super) fn mark_down(&self, key: Option<&[u8]>, error: &Error) {
        if let Some(key) = key {
            *self.probe_key.lock() = key.to_vec();
        }
        // A name may lead to another server by now, and leases that cannot be ended go with their connections.
        *self.shared.lock() = None;
        self.idle.lock().clear();
        if !self.is_down.swap(true, Relaxed) {
            log::warn!("Redis at {} is down: {error}", self.address());
            self.trouble.notify_one();
        }
    }
}

/// The refusal in `reply` that concerns the whole node.
fn outage_in(request: &Request, reply: &Value) -> Option<Error> {
    request.replies(reply).iter().find_map(|reply| match reply {
        // TRYAGAIN concerns only keys that a slot move has parted.
        Value::ServerError(error) if error.code() != "TRYAGAIN" => {
            Some(Error::Redis(error.clone().into())).filter(Error::is_outage)
        }
        _ => None,
    })
}
