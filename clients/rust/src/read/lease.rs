//! The right to load a key, and the ways in which it ends.

use std::sync::Arc;

use redis::{Cmd, Value};

use crate::age::Age;
use crate::command::{command, tags_option};
use crate::error::{Error, Result};
use crate::net::Link;
use crate::outage::is_database_outage;
use crate::row::Encoded;
use crate::shared::Shared;

/// Dropping it hands it to the next reader.
pub(super) struct Lease {
    shared: Arc<Shared>,
    key: Vec<u8>,
    id: i64,
    /// The server keeps the lease alive while this is open. `None` once it has ended.
    link: Option<Arc<Link>>,
}

impl Lease {
    pub fn new(shared: &Arc<Shared>, key: &[u8], id: i64, link: Arc<Link>) -> Self {
        Self { shared: shared.clone(), key: key.to_vec(), id, link: Some(link) }
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The command that ends the lease with what the load gave.
    pub fn ending(&self, loaded: Result<&Encoded, &Error>, age: Age) -> Cmd {
        let (key, id) = (&self.key, self.id);
        match loaded {
            Ok(Encoded { bytes: Some(bytes), tags }) => {
                command("CACHE.FILL", key, (id, bytes, age, tags_option(tags)))
            }
            Ok(Encoded { bytes: None, tags }) => command("CACHE.ABSENT", key, (id, tags_option(tags))),
            Err(Error::Load(error)) if is_database_outage(&**error, &self.shared.settings.outage_tests) => {
                command("CACHE.FAIL", key, id)
            }
            Err(_) => command("CACHE.FAIL", key, (id, "KEYONLY")),
        }
    }

    /// Whether the lease still counted. It is normal that it did not: the row has changed meanwhile.
    pub async fn end(mut self, ending: Cmd) -> Result<bool> {
        let reply = self.shared.router.call(&self.key, ending).await;
        self.ended(reply)
    }

    /// Ends leases in one round trip.
    pub async fn end_all(shared: &Shared, endings: Vec<(Self, Cmd)>) {
        let (mut leases, endings): (Vec<_>, Vec<_>) = endings.into_iter().unzip();
        let commands = leases.iter().map(Self::key).zip(endings).collect();
        let replies = shared.router.send_all(commands, |_, answer| Ok(answer.value)).await;
        for (lease, reply) in leases.iter_mut().zip(replies) {
            let _ = lease.ended(reply);
        }
    }

    fn ended(&mut self, reply: Result<Value>) -> Result<bool> {
        match &reply {
            Ok(_) => self.link = None,
            Err(error) if error.is_outage() => {}
            Err(error) => log::warn!("could not store {}: {error}", self.key.escape_ascii()),
        }
        Ok(reply? == Value::Int(1))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(link) = self.link.take() else { return };
        let (router, key) = (self.shared.router.clone(), std::mem::take(&mut self.key));
        let hand_back = command("CACHE.FAIL", &key, (self.id, "BACKOFF", 0));
        let patience = self.shared.settings.timeout;
        self.shared.tasks.spawn(async move {
            // Other loads may keep its connection open, and the lease with it, long after the node is back.
            if router.call(&key, hand_back.clone()).await.is_err() {
                link.post(hand_back, patience).await;
            }
        });
    }
}
