//! Purges the keys of a sweep: at once if they are few, else in slices between which other clients are served.

use std::collections::VecDeque;
use std::time::Duration;

use super::state::{STATE, with_cache};
use super::steps::take_step;
use crate::domain::cache::{Cause, Member, Purge, Sweep};
use crate::domain::time::{Instant, Millis};
use crate::host::{Access, Alarm, Ctx, Deferred, Error, OwnedStr, Result, User};

/// Well under a tick of the timer, since one slice may run over its end, and the command's own may come just before.
const SLICE: Duration = Duration::from_micros(500);

/// How often a purge is tried again while the server takes no writes.
const RETRY: Millis = Millis(20);

struct Running {
    sweep: Sweep,
    purge: Purge,
    user: User,
    generation: u64,
    purged: u64,
    forbidden: u64,
    caller: Option<Deferred>,
}

/// They take turns, so that a large tag does not hold up a smaller one.
pub struct Sweeps {
    running: VecDeque<Running>,
    alarm: Alarm,
}

impl Sweeps {
    pub const fn new() -> Self {
        Self { running: VecDeque::new(), alarm: Alarm::new() }
    }
}

/// Replies when it is done.
pub fn run_for_caller(ctx: &Ctx, sweep: Sweep, purge: Purge) {
    let mut running = Running::new(ctx, sweep, purge, ctx.user());
    if running.work(ctx, if ctx.can_block() { SLICE } else { Duration::MAX }) {
        if running.purged == 0 {
            ctx.replicate_nothing();
        }
        ctx.reply(running.reply());
    } else {
        go_on_later(ctx, Running { caller: Some(ctx.defer_reply()), ..running }, Instant::PAST);
    }
}

/// For one value, which replicas still serve. It goes first, so that WAIT after a purge that is running covers it.
pub fn run_unasked(ctx: &Ctx, sweep: Sweep, purge: Purge) {
    go_on_later(ctx, Running::new(ctx, sweep, purge, User::MODULE), Instant::PAST);
    STATE.with(ctx, |state| state.sweeps.running.rotate_right(1));
}

/// If a running purge has yet to reach this value, whether softly.
pub fn will_purge(ctx: &Ctx, member: Member) -> Option<bool> {
    let generation = ctx.generation();
    STATE.with(ctx, |state| {
        let index = &state.cache.as_ref()?.index;
        let awaits =
            |running: &&Running| running.generation == generation && running.sweep.awaits(member, index);
        state.sweeps.running.iter().filter(awaits).map(|running| running.purge.is_soft).min()
    })
}

fn any_running(ctx: &Ctx) -> bool {
    STATE.with(ctx, |state| !state.sweeps.running.is_empty())
}

fn go_on_later(ctx: &Ctx, running: Running, at: Instant) {
    STATE.with(ctx, |state| {
        state.sweeps.running.push_back(running);
        state.sweeps.alarm.ring_by(ctx, at, || go_on);
    });
}

fn go_on(ctx: &Ctx) {
    let Some(mut running) = STATE.with(ctx, |state| state.sweeps.running.pop_front()) else { return };
    let reply = if running.generation != ctx.generation() {
        Err(Error::new(
            "the purge was cut short, as this node is no longer the primary; send it to the new one",
        ))
    } else if !ctx.takes_writes() {
        return go_on_later(ctx, running, ctx.now() + RETRY);
    } else if running.work(ctx, SLICE) {
        running.reply()
    } else {
        return go_on_later(ctx, running, Instant::PAST);
    };
    running.caller.into_iter().for_each(|caller| caller.answer(ctx, reply.clone()));
    if any_running(ctx) {
        STATE.with(ctx, |state| state.sweeps.alarm.ring_by(ctx, Instant::PAST, || go_on));
    }
}

impl Running {
    fn new(ctx: &Ctx, sweep: Sweep, purge: Purge, user: User) -> Self {
        // The settle time is the tags', not that of each key.
        let purge = Purge { settle: Millis::ZERO, ..purge };
        Self { sweep, purge, user, generation: ctx.generation(), purged: 0, forbidden: 0, caller: None }
    }

    /// Says whether it is done.
    fn work(&mut self, ctx: &Ctx, slice: Duration) -> bool {
        let (start, rights) = (std::time::Instant::now(), self.user.rights(ctx));
        while start.elapsed() < slice {
            let Some((member, key)) = with_cache(ctx, |cache| self.sweep.next(&cache.index)) else {
                return true;
            };
            // In a command that is the caller's database. A timer follows the keys through SWAPDB.
            if key.db != ctx.db() {
                ctx.select(key.db);
            }
            let name = OwnedStr::new(&key.name);
            let is_allowed = rights.allow(&name, Access::Write);
            let found = take_step(ctx, &*name, |step| {
                step.is(member).then(|| is_allowed && step.purge(self.purge, Cause::Purge))
            });
            match found {
                Ok(Some(true)) => self.purged += 1,
                Ok(Some(false)) => self.forbidden += 1,
                Ok(None) | Err(_) => {}
            }
        }
        false
    }

    fn reply(&self) -> Result<u64> {
        let Self { purged, forbidden, .. } = *self;
        if forbidden == 0 {
            return Ok(purged);
        }
        Err(Error::coded(format!(
            "NOPERM this user may not write {forbidden} of the tagged keys; the other {purged} are purged"
        )))
    }
}
