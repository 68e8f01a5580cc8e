//! A countdown latch in which each token counts once, so that a retry is safe. Its life is its key's TTL.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::journal::{Damaged, Journaled};
use crate::domain::limits;

#[derive(Debug, Default)]
pub struct Latch {
    left: u64,
    counted: BTreeSet<Box<[u8]>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Set {
        left: u64,
    },
    /// The token beside it has been counted.
    Counted {
        left: u64,
    },
}

impl Latch {
    pub fn new(count: u64) -> Self {
        Self { left: count, counted: BTreeSet::new() }
    }

    pub fn left(&self) -> u64 {
        self.left
    }

    pub fn tokens(&self) -> usize {
        self.counted.len()
    }

    /// Whether counting this token would take memory. The last one frees it instead.
    pub fn would_grow(&self, token: &[u8]) -> bool {
        self.left > 1 && !self.counted.contains(token)
    }

    /// Counts a token, unless it has counted or the latch is open.
    pub fn down(&mut self, token: &[u8]) -> Option<Change> {
        (self.left > 0 && !self.counted.contains(token)).then(|| {
            self.count(token, self.left - 1);
            Change::Counted { left: self.left }
        })
    }

    pub fn heap_bytes(&self) -> usize {
        self.counted.iter().map(|token| size_of_val(token) + token.len()).sum()
    }

    fn count(&mut self, token: &[u8], left: u64) {
        self.left = left;
        if left == 0 {
            self.counted.clear();
        } else {
            self.counted.insert(token.into());
        }
    }
}

impl Journaled for Latch {
    const TAG: u8 = b'c';

    const VERSION: u8 = 1;

    type Change<'a> = Change;

    fn apply(&mut self, change: Change, token: &[u8]) -> Result<(), Damaged> {
        match change {
            Change::Set { left } | Change::Counted { left } if !limits::LATCH_COUNT.contains(&left) => {
                return Err(Damaged("a latch's count is too high"));
            }
            Change::Set { left } => *self = Self::new(left),
            Change::Counted { left } => self.count(token, left),
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(Change, &[u8])) {
        emit(Change::Set { left: self.left }, &[]);
        self.counted.iter().for_each(|token| emit(Change::Counted { left: self.left }, token));
    }
}
