//! A holder that leaves its lock to KEEPALIVE for many times its ttl, while a rival keeps asking for it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::history::{Grant, History, Hold, Mode};
use super::router::{Outcome, Router};
use super::work::{Shared, TAGS};
use crate::support::{Reply, wait_until};

/// Shorter than a write pause, and than the calm after a slot move.
const TTL: Duration = Duration::from_millis(100);
const HOLD: Duration = Duration::from_secs(3);
const MAX: Duration = Duration::from_secs(5);

/// Waits until a tag's lock is kept alive by a confirmed hold, so that the next fault meets one.
pub fn await_hold(shared: &Shared, key: usize) {
    wait_until("a lock is kept alive", || shared.is_kept[key].load(SeqCst) || shared.is_over.load(SeqCst));
}

pub fn run(key: usize, shared: &Shared) -> History {
    let mut keeper =
        Keeper { shared, key, holder: Router::new(shared), rival: Router::new(shared), holds: Vec::new() };
    for step in (0_u64..).take_while(|_| !shared.is_over.load(SeqCst)) {
        keeper.hold(&format!("keeper.{step}"));
    }
    History { holds: keeper.holds, ..History::default() }
}

struct Keeper<'a> {
    shared: &'a Shared,
    key: usize,
    holder: Router<'a>,
    rival: Router<'a>,
    holds: Vec<Hold>,
}

impl Keeper<'_> {
    fn hold(&mut self, token: &str) {
        let (shared, tag, ttl, max) = (self.shared, TAGS[self.key], TTL.as_millis(), MAX.as_millis());
        let severed = shared.severed.load(SeqCst);
        let is_connected = || severed.is_multiple_of(2) && shared.severed.load(SeqCst) == severed;
        if !is_connected() {
            return std::thread::sleep(Duration::from_millis(10));
        }
        let acquire = format!("LOCK.ACQUIRE {tag}kept {token} {ttl} MAXWAIT 100 KEEPALIVE {max}");
        let taken = self.holder.call(tag, acquire.as_str());
        let Some(grant) = self.grant(&taken) else { return };
        let is_confirmed = self.holder.confirm();
        let (deadline, mut until) = (taken.asked + MAX - Duration::from_millis(1), taken.asked);
        while is_confirmed && taken.asked.elapsed() < HOLD && !shared.is_over.load(SeqCst) {
            shared.is_kept[self.key].store(true, SeqCst);
            self.challenge();
            let now = Instant::now();
            if !is_connected() {
                break;
            }
            until = deadline.min(now);
            std::thread::sleep(Duration::from_millis(20));
        }
        shared.is_kept[self.key].store(false, SeqCst);
        let released = self.holder.call(tag, format!("LOCK.RELEASE {tag}kept {token}").as_str());
        let was_lost = released.reply == 0 && is_connected() && released.answered < deadline;
        self.holds.push(Hold { grant, mode: Mode::Kept, until, is_confirmed, was_lost });
    }

    fn challenge(&mut self) {
        let (tag, token) = (TAGS[self.key], format!("rival.{}", self.holds.len()));
        let taken = self.rival.call(tag, format!("LOCK.ACQUIRE {tag}kept {token} 1000").as_str());
        let Some(grant) = self.grant(&taken) else { return };
        let is_confirmed = self.rival.confirm();
        let released = self.rival.call(tag, format!("LOCK.RELEASE {tag}kept {token}").as_str());
        let until = released.asked.min(taken.asked + Duration::from_millis(999));
        self.holds.push(Hold { grant, mode: Mode::Kept, until, is_confirmed, was_lost: false });
    }

    fn grant(&self, outcome: &Outcome) -> Option<Grant> {
        let Reply::Int(number) = outcome.reply else { return None };
        Some(Grant { key: self.key, number, asked: outcome.asked, answered: outcome.answered })
    }
}
