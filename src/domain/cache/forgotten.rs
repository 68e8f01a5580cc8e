//! Settle times that there was no room for, in fixed memory. It errs toward ending a value early.

use std::collections::BTreeSet;

use super::settling::Cut;
use crate::domain::time::Instant;

/// 4 MB, while any forgotten time runs.
const CELLS: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Forgotten {
    /// At most one for each millisecond of the longest settle time.
    ends: BTreeSet<Instant>,
    /// By hash, the second by which the last has ended. They spare most other keys and tags.
    cells: Vec<u32>,
    /// The last end that has passed, and the last that no cell tells of.
    passed: Instant,
    floor: Instant,
}

impl Forgotten {
    #[inline]
    pub fn is_running(&self) -> bool {
        !self.ends.is_empty()
    }

    pub fn note(&mut self, hash: u64, end: Instant, now: Instant) {
        if end <= now {
            self.floor = self.floor.max(end);
            return;
        }
        self.ends.insert(end);
        if self.cells.is_empty() {
            self.cells = vec![0; CELLS];
        }
        let cell = &mut self.cells[hash as usize % CELLS];
        *cell = end.0.div_ceil(1_000).try_into().unwrap_or(u32::MAX).max(*cell);
    }

    /// For what was read at `instant`. Any time that was running then may be this hash's, so the first to end counts.
    pub fn cut_after(&self, hash: u64, instant: Instant) -> Option<Cut> {
        let is_suspect = self
            .cells
            .get(hash as usize % CELLS)
            .is_some_and(|second| instant.0 < u64::from(*second) * 1_000);
        let running = || self.ends.range(Instant(instant.0 + 1)..).next().copied();
        let over = if is_suspect { self.floor.max(self.passed) } else { self.floor };
        let end = if instant < over { Some(over) } else { is_suspect.then(running).flatten() };
        end.map(|at| Cut { at, is_strict: true })
    }

    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.ends.first().copied().unwrap_or(Instant::NEVER)
    }

    pub fn pass_time(&mut self, now: Instant) {
        while self.next_deadline() <= now {
            self.passed = self.ends.pop_first().unwrap_or(self.passed);
        }
        if !self.is_running() {
            (self.cells, self.floor) = (Vec::new(), self.floor.max(self.passed));
        }
    }
}
