//! How long a writer allows its value to be served.

use crate::domain::time::Millis;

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
