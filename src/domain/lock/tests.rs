//! The rules of locks and latches, in virtual time.

use super::holder::{Hold, Keeper};
use super::*;
use crate::domain::journal::{self, Journaled};
use crate::domain::key::Name;
use crate::domain::presence::{KeepAlive, Presence};
use crate::domain::queue::{Queue, Ticket};
use crate::domain::sequence::{self, Sequence};
use crate::domain::time::{Instant, Millis};

use Mode::{Exclusive, Permits, Read};

pub(super) const START: Instant = Instant(1_800_000_000_000);

pub(super) struct Seeker(pub Ask);

impl AsRef<Ask> for Seeker {
    fn as_ref(&self) -> &Ask {
        &self.0
    }
}

/// A lock with what the host keeps around it, and a replica that must equal it after every step.
#[derive(Default)]
pub(super) struct Node {
    pub lock: Lock,
    pub replica: Lock,
    pub queue: Queue<Seeker>,
    pub barred: bool,
    pub now: Instant,
    /// The connection that the next commands come from.
    pub caller: Option<Presence>,
    /// The answers that the last step gave to waiters.
    pub woken: Vec<(Name, Option<u64>)>,
    pub last_ticket: u64,
    fences: Sequence,
    changes: usize,
}

impl Node {
    pub fn new() -> Self {
        Self { now: START, ..Self::default() }
    }

    pub fn step<T>(&mut self, act: impl FnOnce(&mut Step<Seeker>) -> T) -> T {
        let mut step = Step::begin(&mut self.lock, &mut self.queue, &mut self.fences, self.barred, self.now);
        let (result, outcome) = (act(&mut step), step.finish());
        for (change, token, _) in &outcome.changes {
            journal::follow(&mut self.replica, change, token).unwrap();
        }
        assert_eq!(journal::stored(&self.replica), journal::stored(&self.lock), "the replica differs");
        self.changes = outcome.changes.len();
        self.woken = outcome.woken.into_iter().map(|(seeker, fence)| (seeker.0.token, fence)).collect();
        result
    }

    pub fn acquire(&mut self, ask: Ask, may_wait: bool, memory_full: bool) -> Acquired {
        self.last_ticket += 1;
        let (ticket, caller) = (Ticket(self.last_ticket), self.caller.clone());
        self.step(|step| {
            let acquired = step.acquire(&ask, ticket, memory_full, || caller);
            if let (Acquired::Busy(ticket), true) = (acquired, may_wait) {
                step.wait(ticket, Seeker(ask));
            }
            acquired
        })
    }

    pub fn renew(&mut self, token: &str, ttl: u64) -> bool {
        let caller = self.caller.clone();
        self.step(|step| step.renew(token.as_bytes(), Millis(ttl), || caller))
    }

    pub fn release(&mut self, token: &str) -> bool {
        self.step(|step| step.release(token.as_bytes()))
    }

    fn take(&mut self, ask: Ask) -> Option<u64> {
        if let Acquired::Fence(fence) = self.acquire(ask, false, false) { Some(fence) } else { None }
    }

    #[track_caller]
    fn wait(&mut self, ask: Ask) {
        assert!(matches!(self.acquire(ask, true, false), Acquired::Busy(_)));
    }

    /// Lets time pass with every timer going off when it is due.
    fn run_until(&mut self, ms: u64) {
        while self.lock.next_due() <= at(ms) {
            self.now = self.now.max(self.lock.next_due());
            self.step(|_| ());
        }
        self.now = at(ms);
    }

    fn holders(&self) -> Vec<&str> {
        self.lock.holders(self.now).map(|holder| str::from_utf8(&holder.token).unwrap()).collect()
    }

    fn hold(&self, token: &str) -> Hold {
        self.lock.holders.get(token.as_bytes()).unwrap().hold
    }

    fn refused(&self) -> Vec<&str> {
        let refused = self.woken.iter().filter(|(_, fence)| fence.is_none());
        refused.map(|(token, _)| str::from_utf8(token).unwrap()).collect()
    }
}

fn at(ms: u64) -> Instant {
    START + Millis(ms)
}

/// With a ttl of 100 ms.
pub(super) fn ask(token: &str, mode: Mode) -> Ask {
    let token = Name::from(token.as_bytes());
    Ask { token, ttl: Millis(100), mode, reentrant: false, keep_alive: None }
}

fn lasting(token: &str, mode: Mode, ttl: u64) -> Ask {
    Ask { ttl: Millis(ttl), ..ask(token, mode) }
}

fn kept(connection: &Presence, max: u64) -> Ask {
    let keep_alive = Some(KeepAlive { max: Millis(max), connection: connection.clone() });
    Ask { keep_alive, ..ask("a", Exclusive) }
}

fn held_by(ask: Ask) -> Node {
    let mut node = Node::new();
    node.take(ask).unwrap();
    node
}

#[test]
fn only_readers_share_with_readers_and_permits_with_permits() {
    for held in [Exclusive, Read, Permits(2)] {
        for asked in [Exclusive, Read, Permits(2)] {
            let shares = held == asked && held != Exclusive;
            assert_eq!(held_by(ask("a", held)).take(ask("b", asked)).is_some(), shares, "{held:?} {asked:?}");
        }
    }
}

#[test]
fn a_holder_whose_time_ran_out_cannot_touch_its_successor() {
    let mut node = held_by(ask("a", Exclusive));
    let first = node.hold("a").fence;
    node.now = at(99);
    assert_eq!(node.take(ask("b", Exclusive)), None);
    node.now = at(100);
    assert!(node.take(ask("b", Exclusive)) > Some(first));
    assert!(!node.release("a") && !node.renew("a", 1));
    assert_eq!(node.hold("b").deadline, at(200));
}

#[test]
fn a_retry_keeps_the_fence_and_one_hold_and_never_shortens_it() {
    let mut node = held_by(ask("a", Exclusive));
    let first = node.hold("a");
    assert_eq!(node.take(lasting("a", Exclusive, 1)), Some(first.fence));
    assert_eq!(node.hold("a"), first);
    node.now = at(50);
    assert_eq!(node.take(ask("a", Exclusive)), Some(first.fence));
    assert_eq!(node.hold("a").deadline, at(150));
    assert!(node.release("a") && !node.release("a"));
}

#[test]
fn renew_moves_the_end_either_way() {
    let mut node = held_by(ask("a", Exclusive));
    for ttl in [500, 5] {
        assert!(node.renew("a", ttl));
        assert_eq!(node.lock.key_expiry(), at(ttl));
    }
}

#[test]
fn each_reentrant_call_needs_its_release() {
    let again = || Ask { reentrant: true, ..ask("a", Exclusive) };
    let mut node = held_by(again());
    assert_eq!(node.take(again()), Some(node.hold("a").fence));
    node.wait(ask("b", Exclusive));
    assert!(node.release("a"));
    assert_eq!(node.holders(), ["a"]);
    assert!(node.release("a"));
    assert_eq!(node.holders(), ["b"]);
}

#[test]
fn the_smallest_number_of_permits_counts() {
    let mut node = held_by(ask("a", Permits(2)));
    assert_eq!(node.take(ask("b", Permits(1))), None);
    assert!(node.take(ask("b", Permits(9))).is_some());
    assert_eq!(node.take(ask("c", Permits(9))), None);
    node.release("a");
    assert!(["c", "d"].iter().all(|token| node.take(ask(token, Permits(9))).is_some()));
}

#[test]
fn a_crash_frees_one_permit_and_a_double_release_mints_none() {
    let mut node = held_by(ask("a", Permits(2)));
    node.take(lasting("b", Permits(2), 1_000)).unwrap();
    ["c", "d", "e"].iter().for_each(|token| node.wait(lasting(token, Permits(2), 1_000)));
    node.run_until(100);
    assert_eq!(node.holders(), ["b", "c"]);
    assert!(node.release("b") && !node.release("b"));
    assert_eq!(node.holders(), ["c", "d"]);
}

#[test]
fn only_a_sole_reader_upgrades_and_it_passes_the_waiters() {
    let mut node = held_by(ask("a", Read));
    let read_fence = node.take(ask("b", Read));
    node.wait(ask("w", Exclusive));
    assert_eq!(node.acquire(ask("a", Exclusive), true, false), Acquired::Refused);
    assert_eq!(node.holders(), ["a", "b"]);
    node.release("b");
    let fence = node.take(ask("a", Exclusive));
    assert!(fence > read_fence);
    assert_eq!(node.take(ask("a", Read)), fence);
    assert_eq!((node.hold("a").mode, node.hold("a").holds), (Exclusive, 1));
}

#[test]
fn no_reader_passes_a_waiting_writer() {
    let mut node = held_by(ask("a", Read));
    node.wait(ask("w", Exclusive));
    assert_eq!(node.take(ask("b", Read)), None);
    [ask("b", Read), ask("c", Read), ask("x", Exclusive), ask("d", Read)]
        .into_iter()
        .for_each(|ask| node.wait(ask));
    node.release("a");
    assert_eq!(node.holders(), ["w"]);
    node.release("w");
    assert_eq!(node.holders(), ["b", "c"]);
}

#[test]
fn a_waiter_is_served_before_a_newcomer_that_beats_the_timer_and_its_ttl_starts_then() {
    let mut node = held_by(ask("a", Exclusive));
    node.wait(ask("b", Exclusive));
    node.now = at(130);
    assert_eq!(node.take(ask("c", Exclusive)), None);
    assert_eq!(node.hold("b").deadline, at(230));
}

#[test]
fn a_waiter_that_asks_again_takes_over_its_place() {
    let mut node = held_by(ask("a", Exclusive));
    ["b", "c", "b"].iter().for_each(|token| node.wait(ask(token, Exclusive)));
    assert_eq!((node.refused(), node.queue.len()), (vec!["b"], 2));
    node.release("a");
    assert_eq!(node.holders(), ["b"]);
}

#[test]
fn release_cancels_a_wait_and_lets_those_behind_it_in() {
    let mut node = held_by(ask("a", Read));
    [ask("w", Exclusive), ask("b", Read)].into_iter().for_each(|ask| node.wait(ask));
    assert!(!node.release("w"));
    assert_eq!((node.refused(), node.holders()), (vec!["w"], vec!["a", "b"]));
}

#[test]
fn full_memory_refuses_only_a_new_hold() {
    let mut node = held_by(ask("a", Read));
    assert_eq!(node.acquire(ask("b", Read), true, true), Acquired::NoMemory);
    assert_eq!(node.acquire(ask("a", Read), true, true), Acquired::Fence(node.hold("a").fence));
}

#[test]
fn a_keep_alive_ends_a_ttl_after_its_connection_closes() {
    let connection = Presence::open();
    let mut node = held_by(kept(&connection, 10_000));
    for ms in 1..1_000 {
        node.run_until(ms);
        assert!(node.replica.holders(at(ms)).next().is_some(), "a replica shows the hold");
        assert!(ms < 100 || node.changes == 0, "and needs no word of it");
    }
    connection.close(at(1_000));
    node.run_until(1_099);
    assert_eq!(node.holders(), ["a"]);
    node.run_until(1_100);
    assert!(node.lock.is_empty());
}

#[test]
fn a_keep_alive_survives_a_stall_in_which_no_timer_ran() {
    let mut node = held_by(kept(&Presence::open(), 10_000));
    assert_eq!(node.lock.key_expiry(), at(10_000));
    node.now = at(5_000);
    assert_eq!(node.take(ask("b", Exclusive)), None);
    assert_eq!(node.lock.holders.get(b"a").unwrap().deadline(node.now), at(5_100));
}

#[test]
fn nothing_takes_a_keep_alive_past_its_cap() {
    let connection = Presence::open();
    assert_eq!(held_by(kept(&connection, 30)).hold("a").deadline, at(30));
    let mut node = held_by(kept(&connection, 500));
    node.run_until(450);
    assert!(node.take(kept(&connection, 500)).is_some() && node.renew("a", 9_000));
    node.run_until(499);
    assert_eq!(node.holders(), ["a"]);
    node.run_until(500);
    assert!(node.lock.is_empty());
}

#[test]
fn renew_and_a_retry_move_a_keep_alive_to_their_connection() {
    for by_renew in [true, false] {
        let first = Presence::open();
        let mut node = held_by(kept(&first, 10_000));
        node.caller = Some(Presence::open());
        assert!(if by_renew { node.renew("a", 100) } else { node.take(ask("a", Exclusive)).is_some() });
        first.close(node.now);
        node.run_until(1_000);
        assert_eq!(node.holders(), ["a"]);
    }
}

/// A node that has only the stored form of a kept-alive hold, and may first write at 5,000.
fn heir(was_moved: bool, max: u64) -> Node {
    let mut node = held_by(kept(&Presence::open(), max));
    (node.lock, node.now) = (node.replica.clone(), at(5_000));
    node.lock.was_moved = was_moved;
    node.step(|_| ());
    node
}

#[test]
fn the_node_that_takes_over_gives_a_keep_alive_one_ttl_from_its_first_write() {
    for (max, end) in [(10_000, 5_100), (5_040, 5_040)] {
        let mut node = heir(false, max);
        node.run_until(end - 1);
        assert_eq!(node.holders(), ["a"]);
        node.run_until(end);
        assert!(node.lock.is_empty());
    }
    assert!(heir(false, 5_000).lock.is_empty());
}

#[test]
fn a_keep_alive_that_was_moved_lasts_until_its_cap_through_a_failover_and_a_scripts_renew() {
    let mut node = heir(true, 10_000);
    node.lock = node.replica.clone();
    assert!(node.renew("a", 1));
    node.run_until(9_999);
    assert_eq!(node.holders(), ["a"]);
    node.run_until(10_000);
    assert!(node.lock.is_empty());
}

#[test]
fn a_holder_resumes_its_keep_alive_on_the_new_node() {
    for (was_moved, by_renew) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut node, connection) = (heir(was_moved, 10_000), Presence::open());
        node.caller = Some(connection.clone());
        assert!(if by_renew { node.renew("a", 100) } else { node.take(ask("a", Exclusive)).is_some() });
        node.run_until(6_000);
        connection.close(node.now);
        node.run_until(6_099);
        assert_eq!(node.holders(), ["a"]);
        node.run_until(6_100);
        assert!(node.lock.is_empty());
    }
}

#[test]
fn a_hold_whose_connection_was_seen_to_close_is_not_prolonged_by_a_move() {
    let connection = Presence::open();
    let mut node = held_by(kept(&connection, 10_000));
    connection.close(node.now);
    node.run_until(50);
    node.lock = node.replica.clone();
    node.lock.was_moved = true;
    node.step(|_| ());
    node.run_until(100);
    assert!(node.lock.is_empty());
}

#[test]
fn a_thousand_holders_lapse_in_one_change() {
    let mut node = Node::new();
    node.step(|step| {
        for token in 0..1_000 {
            step.acquire(&ask(&token.to_string(), Read), Ticket(token), false, || None);
        }
    });
    assert_eq!(node.lock.len(), 1_000);
    node.run_until(100);
    assert_eq!((node.lock.len(), node.changes), (0, 1));
}

#[test]
fn impossible_holds_are_refused_and_change_nothing() {
    let mut lock = held_by(ask("a", Read)).lock;
    let (before, good) = (journal::stored(&lock), lock.holders.get(b"a").unwrap().hold);
    for hold in [
        Hold { fence: 0, ..good },
        Hold { fence: sequence::HIGHEST + 1, ..good },
        Hold { holds: 0, ..good },
        Hold { mode: Permits(0), ..good },
        Hold { mode: Exclusive, ..good },
        Hold { deadline: Instant::NEVER, ..good },
        Hold { kept: Some((START, Keeper::Gone)), ..good },
        Hold { kept: Some((at(500), Keeper::Connection { ttl: Millis::ZERO })), ..good },
    ] {
        assert!(journal::follow(&mut lock, &Change::Held(hold), b"b").is_err(), "{hold:?}");
        assert_eq!(journal::stored(&lock), before);
    }
}

#[test]
fn a_latch_counts_each_token_once_and_forgets_them_when_it_opens() {
    let (mut latch, mut replica) = (Latch::new(3), Latch::new(3));
    for (token, left) in [(b"a", 2), (b"a", 2), (b"b", 1), (b"a", 1), (b"c", 0), (b"d", 0)] {
        latch.down(token).into_iter().for_each(|change| replica.apply(change, token).unwrap());
        assert_eq!(latch.left(), left);
        assert_eq!(journal::stored(&replica), journal::stored(&latch));
    }
    assert_eq!(latch.heap_bytes(), 0);
}
