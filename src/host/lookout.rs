//! Looks at the keys that somebody waits on and of whose change the server tells nobody: a missing key that a
//! plain SET may create, and a plain string that may go.
//!
//! A subscription to such events would slow every plain command, and a step for each key is ten times dearer
//! than a look.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::rc::Rc;

use super::{Alarm, Ctx, Global, OwnedStr, Room};
use crate::domain::key::KeyId;
use crate::domain::time::{Instant, Millis};

/// With the time that a round takes, waiters notice a change within 50 ms.
const PERIOD: Millis = Millis(40);

const KEYS_AT_ONCE: usize = 1_000;

/// What a key was when its waiters were last turned away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    Nothing,
    String,
}

pub(super) struct Lookout(Global<State>);

struct State {
    keys: BTreeMap<KeyId, (Rc<OwnedStr>, Sight)>,
    /// While a round is under way, when it began and how far it has come.
    round: Option<(Instant, KeyId)>,
    alarm: Alarm,
}

impl Lookout {
    pub const fn new() -> Self {
        Self(Global::new(State { keys: BTreeMap::new(), round: None, alarm: Alarm::new() }))
    }

    /// Has `room` recheck the key once it looks otherwise. `None` ends that.
    pub fn watch(&'static self, ctx: &Ctx, room: &'static dyn Room, key: KeyId, sight: Option<Sight>) {
        self.0.with(ctx, |state| match sight {
            Some(sight) => {
                let name = Rc::new(OwnedStr::new(&key.name));
                state.keys.insert(key, (name, sight));
                state.alarm.ring_by(ctx, ctx.now() + PERIOD, || move |ctx: &Ctx| self.look(ctx, room));
            }
            None => drop(state.keys.remove(&key)),
        });
    }

    fn look(&'static self, ctx: &Ctx, room: &'static dyn Room) {
        // Opening a key may expire it, and so come back here.
        let some = self.0.with(ctx, |State { keys, round, alarm }| {
            let (began, after) = round.take().map_or((ctx.now(), Unbounded), |(at, key)| (at, Excluded(key)));
            let (mut some, mut last) = (Vec::with_capacity(keys.len().min(KEYS_AT_ONCE)), None);
            for (key, (name, sight)) in keys.range((after, Unbounded)).take(KEYS_AT_ONCE) {
                some.push((key.db, name.clone(), *sight));
                last = Some(key);
            }
            *round = last.filter(|_| some.len() == KEYS_AT_ONCE).map(|key| (began, key.clone()));
            let next = if round.is_some() { Instant::PAST } else { began + PERIOD };
            if !keys.is_empty() {
                alarm.ring_by(ctx, next, || move |ctx: &Ctx| self.look(ctx, room));
            }
            some
        });
        for same_db in some.chunk_by(|(one, ..), (other, ..)| one == other) {
            ctx.select(same_db[0].0);
            for (db, name, sight) in same_db {
                if ctx.glimpse(name) != Some(*sight) {
                    room.has_changed(ctx, &KeyId::new(*db, name.bytes()));
                }
            }
        }
    }
}
