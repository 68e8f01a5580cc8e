//! The holders of one lock, indexed so that no command has to look at all of them.

use std::collections::{BTreeMap, BTreeSet};

use super::holder::Holder;
use crate::domain::key::{Name, spilled_bytes};
use crate::domain::time::Instant;

/// Most locks have one holder in their life, and it needs no index.
#[derive(Clone, Debug)]
pub enum Holders {
    Single(Option<Holder>),
    Many(Box<Crowd>),
}

#[derive(Clone, Debug, Default)]
pub struct Crowd {
    by_token: BTreeMap<Name, Holder>,
    by_due: BTreeSet<(Instant, Name)>,
    last_ends: Tally<Instant>,
    permits: Tally<u32>,
    capped: usize,
}

impl Default for Holders {
    fn default() -> Self {
        Self::Single(None)
    }
}

impl Holders {
    pub fn len(&self) -> usize {
        match self {
            Self::Single(holder) => holder.iter().len(),
            Self::Many(crowd) => crowd.by_token.len(),
        }
    }

    /// In the order of their tokens.
    pub fn iter(&self) -> impl Iterator<Item = &Holder> {
        let (single, crowd) = match self {
            Self::Single(holder) => (holder.as_ref(), None),
            Self::Many(crowd) => (None, Some(crowd.by_token.values())),
        };
        single.into_iter().chain(crowd.into_iter().flatten())
    }

    pub fn get(&self, token: &[u8]) -> Option<&Holder> {
        match self {
            Self::Single(holder) => holder.as_ref().filter(|holder| *holder.token == *token),
            Self::Many(crowd) => crowd.by_token.get(token),
        }
    }

    /// The holder that must be looked at first.
    pub fn first_due(&self) -> Option<&Holder> {
        match self {
            Self::Single(holder) => holder.as_ref(),
            Self::Many(crowd) => crowd.by_token.get(&crowd.by_due.first()?.1),
        }
    }

    pub fn last_end(&self) -> Option<Instant> {
        match self {
            Self::Single(holder) => holder.as_ref().map(Holder::last_end),
            Self::Many(crowd) => crowd.last_ends.0.keys().next_back().copied(),
        }
    }

    pub fn fewest_permits(&self) -> Option<u32> {
        match self {
            Self::Single(holder) => holder.as_ref()?.hold.mode.permits(),
            Self::Many(crowd) => crowd.permits.0.keys().next().copied(),
        }
    }

    pub fn any_capped(&self) -> bool {
        match self {
            Self::Single(holder) => holder.as_ref().is_some_and(|holder| holder.hold.kept.is_some()),
            Self::Many(crowd) => crowd.capped > 0,
        }
    }

    /// Adds a holder whose token is not among them.
    pub fn insert(&mut self, holder: Holder) {
        match self {
            Self::Single(single) => match single.take() {
                None => *single = Some(holder),
                Some(first) => {
                    *self = Self::Many(Box::default());
                    self.insert(first);
                    self.insert(holder);
                }
            },
            Self::Many(crowd) => {
                crowd.by_due.insert((holder.due(), holder.token.clone()));
                crowd.last_ends.add(holder.last_end());
                holder.hold.mode.permits().into_iter().for_each(|permits| crowd.permits.add(permits));
                crowd.capped += usize::from(holder.hold.kept.is_some());
                crowd.by_token.insert(holder.token.clone(), holder);
            }
        }
    }

    pub fn remove(&mut self, token: &[u8]) -> Option<Holder> {
        match self {
            Self::Single(single) => single.take_if(|holder| *holder.token == *token),
            Self::Many(crowd) => {
                let (token, holder) = crowd.by_token.remove_entry(token)?;
                crowd.by_due.remove(&(holder.due(), token));
                crowd.last_ends.take(holder.last_end());
                holder.hold.mode.permits().into_iter().for_each(|permits| crowd.permits.take(permits));
                crowd.capped -= usize::from(holder.hold.kept.is_some());
                Some(holder)
            }
        }
    }

    /// Removes a holder that is due by `now`.
    pub fn remove_due(&mut self, now: Instant) -> Option<Holder> {
        let token = self.first_due().filter(|holder| holder.due() <= now)?.token.clone();
        self.remove(&token)
    }

    pub fn heap_bytes(&self) -> usize {
        let tokens: usize = self.iter().map(|holder| spilled_bytes(&holder.token)).sum();
        match self {
            Self::Single(_) => tokens,
            Self::Many(_) => {
                // A B-tree's nodes have about a dozen slots, and may be half empty.
                let slots = (2 * self.len()).max(12);
                size_of::<Crowd>() + slots * size_of::<(Holder, Name, Name, Instant)>() + 3 * tokens
            }
        }
    }
}

/// An ordered multiset.
#[derive(Clone, Debug, Default)]
struct Tally<T>(BTreeMap<T, usize>);

impl<T: Ord> Tally<T> {
    fn add(&mut self, item: T) {
        *self.0.entry(item).or_default() += 1;
    }

    fn take(&mut self, item: T) {
        match self.0.get_mut(&item) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.0.remove(&item)),
        }
    }
}
