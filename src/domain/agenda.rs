//! Things in the order of their times.

use std::collections::BTreeSet;

use super::time::Instant;

#[derive(Debug)]
pub struct Agenda<T>(BTreeSet<(Instant, T)>);

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<T: Ord> Agenda<T> {
    pub fn add(&mut self, at: Instant, item: T) {
        self.0.insert((at, item));
    }

    pub fn cancel(&mut self, at: Instant, item: T) {
        self.0.remove(&(at, item));
    }

    #[inline]
    pub fn first_at(&self) -> Instant {
        self.0.first().map_or(Instant::NEVER, |(at, _)| *at)
    }

    pub fn due(&self, now: Instant) -> impl Iterator<Item = &T> {
        self.0.iter().take_while(move |(at, _)| *at <= now).map(|(_, item)| item)
    }

    pub fn take_first(&mut self) -> Option<(Instant, T)> {
        self.0.pop_first()
    }

    /// The first item, if its time has come.
    pub fn take_due(&mut self, now: Instant) -> Option<(Instant, T)> {
        (self.first_at() <= now).then(|| self.take_first())?
    }
}
