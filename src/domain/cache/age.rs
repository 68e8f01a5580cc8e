//! How long a writer allows its value to be served, and what a reader therefore finds.
//!
//! That is judged by the value's own deadlines. The key's TTL only cleans up, because the server freezes its clock
//! during MULTI and scripts.

use super::settling::Cut;
use crate::domain::time::{Instant, Millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age {
    pub fresh: Millis,
    /// How long after its freshness the value may still be served while it is being reloaded.
    pub stale: Millis,
    pub sliding: bool,
}

impl Age {
    pub fn fresh_for(fresh: Millis) -> Self {
        Self { fresh, stale: Millis::ZERO, sliding: false }
    }

    /// Shortens the freshness by up to `percent`, by a draw from 0 up to 1. It is never lengthened, since
    /// the writer's figure is a bound, and at least a millisecond is left.
    pub fn jittered(self, percent: u64, draw: f64) -> Self {
        if self.fresh == Millis::FOREVER {
            return self;
        }
        let cut = (self.fresh.0 as f64 * percent as f64 / 100.0 * draw) as u64;
        Self { fresh: Millis(self.fresh.0.saturating_sub(cut).max(1)), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Fresh { left: Millis },
    Stale,
    Absent { left: Millis },
    Miss,
}

/// All that a hit needs to know of an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Life {
    /// Without one, the entry is an absent mark until `fresh_until`, and a pending miss after it.
    pub has_value: bool,
    pub fresh_until: Instant,
    pub stale: Millis,
    /// The time from lease to fill of the last load.
    pub load_time: Millis,
    /// How long before `fresh_until` a reader may be asked to refresh.
    pub early: Millis,
}

impl Life {
    #[inline]
    pub fn view(&self, now: Instant) -> View {
        match (self.has_value, now < self.fresh_until) {
            (true, true) => View::Fresh { left: self.fresh_until - now },
            (false, true) => View::Absent { left: self.fresh_until - now },
            (true, false) if now < self.end() => View::Stale,
            _ => View::Miss,
        }
    }

    /// When the value or mark is gone.
    pub fn end(&self) -> Instant {
        self.fresh_until + self.stale
    }

    /// What is left of the freshness, and of the stale window after it.
    pub fn time_left(&self, now: Instant) -> (Millis, Millis) {
        (self.fresh_until - now, self.stale.min(self.end() - now))
    }

    /// Whether there is a value that its writer allowed to be served stale.
    pub fn may_be_stale(&self, now: Instant) -> bool {
        self.stale > Millis::ZERO && now < self.end()
    }

    /// XFetch: a fresh value is due once what is left of it falls under the load time, stretched by an
    /// exponential draw. The stretch is never negative, so that even a rarely read key reloads in time.
    #[inline]
    pub fn due_early(&self, left: Millis, draw: impl FnOnce() -> f64) -> bool {
        left <= self.early && left.0 as f64 <= self.load_time.0 as f64 * (1.0 - draw().ln())
    }

    /// A busy key draws so often that it would reload long before its time. Starting at most a tenth of the
    /// freshness sooner than the load needs keeps that under 1.2 loads an expiry.
    pub(super) fn allow_early_refresh(&mut self, fresh: Millis) {
        let load = self.load_time.0;
        self.early = Millis((load + fresh.0 / 10).min(fresh.0 / 2).min(load.saturating_mul(20)));
    }

    /// Ends the value, or its freshness, with a settle time. A reload before then would be cut as well, so none
    /// is asked for.
    pub(super) fn cut(&mut self, cut: Cut) {
        if cut.at < self.fresh_until {
            (self.fresh_until, self.early) = (cut.at, Millis::ZERO);
        }
        if cut.is_strict {
            self.end_by(cut.at);
        }
    }

    /// Makes the value be gone by `at`.
    pub(super) fn end_by(&mut self, at: Instant) {
        if at < self.end() {
            self.fresh_until = self.fresh_until.min(at);
            self.stale = at - self.fresh_until;
        }
    }
}
