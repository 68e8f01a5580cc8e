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
    last_check: Instant,
    refused_at: Instant,
    excused_until: Instant,
}

impl Uptime {
    /// Only the timer can tell that clients are being served: a long script takes steps too.
    pub fn check(&mut self, takes_writes: bool, now: Instant) {
        if !takes_writes {
            (self.refused_at, self.excused_until) = (now, now + AFTERMATH);
        }
        self.last_check = now;
    }

    #[inline]
    pub fn look_for_stall(&mut self, is_checking: bool, now: Instant) {
        if !is_checking {
            self.last_check = now;
        } else if now - self.last_check > LONGEST_SILENCE {
            self.excused_until = now + AFTERMATH;
        }
    }

    pub fn next_check(&self) -> Instant {
        self.last_check + CHECK_EVERY
    }

    /// A FILL that was refused is not sent again, however much of its lease was left.
    pub fn excuses(&self, granted_at: Instant, ran_out_at: Instant) -> bool {
        ran_out_at <= self.excused_until || granted_at < self.refused_at
    }
}
