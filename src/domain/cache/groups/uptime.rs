//! Tells whether a lease may have run out through this server's fault: its FILL could not get in.

use crate::domain::time::{Instant, Millis};

/// While loads are running, the server is asked this often whether it takes writes.
const CHECK_EVERY: Millis = Millis(25);

/// To hear nothing for longer than this is a stall.
const LONGEST_SILENCE: Millis = Millis(100);

/// The time that the commands which were held up get to arrive.
const AFTERMATH: Millis = Millis(250);

#[derive(Debug, Default)]
pub struct Uptime {
    last_seen: Instant,
    excused_until: Instant,
}

impl Uptime {
    #[inline]
    pub fn note(&mut self, takes_writes: bool, was_checking: bool, now: Instant) {
        if !takes_writes || (was_checking && now - self.last_seen > LONGEST_SILENCE) {
            self.excused_until = now + AFTERMATH;
        }
        self.last_seen = now;
    }

    pub fn next_check(&self) -> Instant {
        self.last_seen + CHECK_EVERY
    }

    pub fn excuses(&self, ran_out_at: Instant) -> bool {
        ran_out_at <= self.excused_until
    }
}
