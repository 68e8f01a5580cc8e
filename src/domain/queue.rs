//! The first-come queue in which readers, lock seekers and latch watchers wait. Every operation is
//! O(log n).

use std::collections::BTreeMap;

use super::key::Name;

/// A place in a queue. Tickets rise across all keys, so they also order waiters of different keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

impl Ticket {
    /// Behind everyone.
    pub const LAST: Self = Self(u64::MAX);
}

#[derive(Debug)]
pub struct Queue<W> {
    waiters: BTreeMap<Ticket, (W, Option<Name>)>,
    named: BTreeMap<Name, Ticket>,
}

impl<W> Default for Queue<W> {
    fn default() -> Self {
        Self { waiters: BTreeMap::new(), named: BTreeMap::new() }
    }
}

impl<W> Queue<W> {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Adds a waiter. One with a name, which no other waiter may have, can be found by it.
    pub fn insert(&mut self, ticket: Ticket, name: Option<Name>, waiter: W) {
        if let Some(name) = &name {
            self.named.insert(name.clone(), ticket);
        }
        self.waiters.insert(ticket, (waiter, name));
    }

    pub fn first(&self) -> Option<(Ticket, &W)> {
        self.waiters.first_key_value().map(|(ticket, (waiter, _))| (*ticket, waiter))
    }

    pub fn last(&self) -> Option<&W> {
        self.waiters.last_key_value().map(|(_, (waiter, _))| waiter)
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<W> {
        let (waiter, name) = self.waiters.remove(&ticket)?;
        if let Some(name) = name {
            self.named.remove(&name);
        }
        Some(waiter)
    }

    pub fn remove_named(&mut self, name: &[u8]) -> Option<(Ticket, W)> {
        let ticket = *self.named.get(name)?;
        Some((ticket, self.remove(ticket)?))
    }

    /// Removes every waiter, oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = W> + use<W> {
        std::mem::take(self).waiters.into_values().map(|(waiter, _)| waiter)
    }
}
