//! The queues for places. Keys get their places in the order in which they first asked, whether their readers
//! are parked or ask again.
//!
//! A reader that asks again is not there when its place falls free, and may never come back. So it is told to
//! come more often as its turn nears, and the place is kept for it only briefly.

use std::collections::{BTreeMap, VecDeque};

use super::{Claim, Claimant, GroupId};
use crate::domain::agenda::Agenda;
use crate::domain::key::KeyId;
use crate::domain::queue::Ticket;
use crate::domain::time::{Instant, Millis};

/// How long a freed place is kept for those who are not there, and how late a reader may be after its pause.
const PATIENCE: Millis = Millis(20);

/// How long an overdue reader can still have its turn back.
const SECOND_CHANCE: Millis = Millis(1_000);

/// The longest pause for those who are next. It is well within `PATIENCE`.
pub const NEAR_PAUSE: Millis = Millis(10);
const LONGEST_PAUSE: Millis = Millis(100);

/// How long a group's loads take. It errs on the short side, which costs a few calls, where the other costs turns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace(Option<f32>);

impl Pace {
    const GUESS_MS: f32 = 100.0;

    pub fn learn(&mut self, took: Millis) {
        let took = took.0.max(1) as f32;
        let ms = self.0.unwrap_or(took.min(Self::GUESS_MS));
        self.0 = Some(if took < ms { ms.midpoint(took) } else { ms + (took - ms).min(ms) / 8.0 });
    }

    /// All running loads may end together, so as many as there are places count as next. The others come back in
    /// half the time that it should take them to be among those.
    fn pause(self, ahead: usize, places: usize) -> Millis {
        let ms = self.0.unwrap_or(Self::GUESS_MS);
        let rounds = (ahead + 1).saturating_sub(places) as f32 / places as f32;
        let near = (ms / 32.0).clamp(1.0, NEAR_PAUSE.0 as f32);
        Millis((near + rounds * ms / 2.0) as u64).min(LONGEST_PAUSE)
    }
}

type TurnId = (Claimant, GroupId);

#[derive(Debug)]
struct Turn {
    ticket: Ticket,
    max_loads: usize,
    reader: Reader,
}

#[derive(Debug)]
enum Reader {
    Parked(Box<KeyId>),
    DueBy(Instant),
    /// It stands in no queue.
    OverdueSince(Instant),
}

/// One group's queue, while anybody is in it.
#[derive(Debug, Default)]
struct Queue {
    /// Both are in the order of their tickets, so a search also tells how many are ahead.
    all: VecDeque<(Ticket, Claimant)>,
    parked: VecDeque<(Ticket, Claimant)>,
    /// Until when each of the places that fell free lately is kept.
    kept: VecDeque<Instant>,
}

impl Queue {
    fn ahead_of(&self, ticket: Ticket) -> usize {
        self.all.partition_point(|(other, _)| *other < ticket)
    }

    fn places_kept(&self, now: Instant) -> usize {
        self.kept.len() - self.kept.partition_point(|until| *until <= now)
    }
}

fn set_listed(list: &mut VecDeque<(Ticket, Claimant)>, item: (Ticket, Claimant), is_listed: bool) {
    match (list.binary_search(&item), is_listed) {
        (Err(at), true) => list.insert(at, item),
        (Ok(at), false) => _ = list.remove(at),
        _ => {}
    }
    if list.capacity() > 4 * list.len().max(4) {
        list.shrink_to(2 * list.len());
    }
}

#[derive(Debug, Default)]
pub struct Turns {
    turns: BTreeMap<TurnId, Turn>,
    queues: BTreeMap<GroupId, Queue>,
    due: Agenda<TurnId>,
    overdue: Agenda<TurnId>,
    kept: Agenda<GroupId>,
    last_ticket: u64,
    woken: Vec<KeyId>,
}

impl Turns {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn queued(&self, group: GroupId) -> usize {
        self.queues.get(&group).map_or(0, |queue| queue.all.len())
    }

    /// Whether there is a place for the claim once those ahead of it have theirs.
    pub fn has_come(&self, claim: Claim, running: usize, now: Instant) -> bool {
        let Some(queue) = self.queues.get(&claim.group) else { return running < claim.ask.max_loads };
        let ticket = self.turns.get(&(claim.claimant, claim.group)).map_or(Ticket::LAST, |turn| turn.ticket);
        if queue.parked.front().is_some_and(|(parked, _)| *parked < ticket) {
            return false;
        }
        // A caller with a higher limit must not keep the group too full for the first in the queue.
        let first = &self.turns[&(queue.all[0].1, claim.group)];
        let is_another =
            first.ticket < ticket || matches!(first.reader, Reader::Parked(_)) && first.ticket == ticket;
        let limit = claim.ask.max_loads.min(if is_another { first.max_loads } else { usize::MAX });
        running + queue.ahead_of(ticket).min(queue.places_kept(now)) < limit
    }

    /// Gives the claim a turn if it has none, and says after what pause it should ask again.
    pub fn expect_back(&mut self, claim: Claim, pace: Pace, now: Instant) -> Millis {
        let id = (claim.claimant, claim.group);
        let turn = self.turns.get(&id);
        let ticket = turn.map_or(Ticket::LAST, |turn| turn.ticket);
        let ahead = self.queues.get(&claim.group).map_or(0, |queue| queue.ahead_of(ticket));
        let pause = pace.pause(ahead, claim.ask.max_loads);
        let due = match turn.map(|turn| &turn.reader) {
            Some(Reader::Parked(_)) => return pause,
            Some(Reader::DueBy(due)) => *due,
            Some(Reader::OverdueSince(_)) | None => Instant::PAST,
        };
        self.put(id, claim.ask.max_loads, Reader::DueBy(due.max(now + pause + PATIENCE)));
        pause
    }

    pub fn set_parked(&mut self, claimant: Claimant, key: &KeyId, claim: Option<Claim>, now: Instant) {
        let is_parked = |(_, turn): &(&TurnId, &Turn)| matches!(turn.reader, Reader::Parked(_));
        let parked = self.of(claimant).find(is_parked).map(|(id, turn)| (*id, turn.max_loads));
        let wanted = claim.map(|claim| ((claimant, claim.group), claim.ask.max_loads));
        if parked == wanted {
            return;
        }
        // A reader whose time was up will ask again.
        if let Some((id, max_loads)) = parked {
            self.put(id, max_loads, Reader::DueBy(now + NEAR_PAUSE + PATIENCE));
        }
        if let Some((id, max_loads)) = wanted {
            self.put(id, max_loads, Reader::Parked(Box::new(key.clone())));
        }
    }

    pub fn give_up_all(&mut self, claimant: Claimant) {
        while let Some((&id, _)) = { self.of(claimant).next() } {
            self.remove(id);
        }
    }

    /// `free` counts the place that the claim takes. That is the one which has been free the longest.
    pub fn place_taken(&mut self, claim: Claim, free: usize, now: Instant) {
        if let Some(queue) = self.queues.get_mut(&claim.group) {
            let still_kept = queue.places_kept(now).min(free.saturating_sub(1));
            queue.kept.drain(..queue.kept.len() - still_kept);
        }
        self.remove((claim.claimant, claim.group));
    }

    pub fn place_freed(&mut self, group: GroupId, now: Instant) {
        if let Some(queue) = self.queues.get_mut(&group) {
            queue.kept.push_back(now + PATIENCE);
            self.kept.add(now + PATIENCE, group);
            self.wake_first(group);
        }
    }

    pub fn wake_all(&mut self, group: GroupId) {
        self.wake(group, usize::MAX);
    }

    pub fn take_woken(&mut self) -> Vec<KeyId> {
        std::mem::take(&mut self.woken)
    }

    #[inline]
    pub fn next_deadline(&self) -> Instant {
        self.due.first_at().min(self.kept.first_at()).min(self.overdue.first_at() + SECOND_CHANCE)
    }

    /// Does a little of what is due.
    pub fn pass_time(&mut self, now: Instant) {
        if let Some((at, id)) = self.due.take_due(now) {
            self.put(id, self.turns[&id].max_loads, Reader::OverdueSince(at));
        }
        if let Some((_, group)) = self.kept.take_due(now) {
            self.wake_first(group);
        }
        if self.overdue.first_at() + SECOND_CHANCE <= now {
            self.forget_oldest();
        }
    }

    /// When the reader that `forget_oldest` would pick was last expected.
    pub fn oldest(&self) -> Instant {
        self.overdue.first_at().min(self.due.first_at())
    }

    /// Never that of a parked reader.
    pub fn forget_oldest(&mut self) {
        if let Some((_, id)) = self.overdue.take_first().or_else(|| self.due.take_first()) {
            self.remove(id);
        }
    }

    /// With the room that B-trees leave.
    pub fn bytes(&self) -> usize {
        self.turns.len() * 170 + self.queues.len() * 260
    }

    fn of(&self, claimant: Claimant) -> impl Iterator<Item = (&TurnId, &Turn)> {
        self.turns.range((claimant, GroupId(0))..=(claimant, GroupId(u64::MAX)))
    }

    /// Makes a turn, or changes it and keeps its ticket.
    fn put(&mut self, id: TurnId, max_loads: usize, reader: Reader) {
        let old = self.take(id);
        self.last_ticket += 1;
        let ticket = old.as_ref().map_or(Ticket(self.last_ticket), |old| old.ticket);
        match reader {
            Reader::Parked(_) => {}
            Reader::DueBy(at) => self.due.add(at, id),
            Reader::OverdueSince(at) => self.overdue.add(at, id),
        }
        self.turns.insert(id, Turn { ticket, max_loads, reader });
        self.update_queue(id, ticket);
        if old.is_some_and(|old| old.max_loads < max_loads) {
            self.wake_first(id.1);
        }
    }

    fn remove(&mut self, id: TurnId) {
        if let Some(turn) = self.take(id) {
            self.update_queue(id, turn.ticket);
        }
    }

    fn take(&mut self, id: TurnId) -> Option<Turn> {
        self.turns.remove(&id).inspect(|turn| match turn.reader {
            Reader::Parked(_) => {}
            Reader::DueBy(at) => self.due.cancel(at, id),
            Reader::OverdueSince(at) => self.overdue.cancel(at, id),
        })
    }

    /// Makes the group's queue agree with the turn, which may be gone.
    fn update_queue(&mut self, (claimant, group): TurnId, ticket: Ticket) {
        let reader = self.turns.get(&(claimant, group)).map(|turn| &turn.reader);
        let queue = self.queues.entry(group).or_default();
        let before = (queue.all.len(), queue.parked.len());
        set_listed(
            &mut queue.all,
            (ticket, claimant),
            matches!(reader, Some(Reader::Parked(_) | Reader::DueBy(_))),
        );
        set_listed(&mut queue.parked, (ticket, claimant), matches!(reader, Some(Reader::Parked(_))));
        if queue.all.is_empty() {
            self.queues.remove(&group);
        } else if queue.all.len() < before.0 || queue.parked.len() < before.1 {
            self.wake_first(group);
        }
    }

    /// Nobody passes a parked key, so the first is enough: when it leaves, that wakes the next.
    fn wake_first(&mut self, group: GroupId) {
        self.wake(group, 1);
    }

    fn wake(&mut self, group: GroupId, most: usize) {
        for (_, claimant) in self.queues.get(&group).into_iter().flat_map(|queue| &queue.parked).take(most) {
            if let Reader::Parked(key) = &self.turns[&(*claimant, group)].reader {
                self.woken.push(KeyId::clone(key));
            }
        }
    }
}
