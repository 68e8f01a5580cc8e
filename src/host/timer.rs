//! Timers: one table of deadlines under one timer of the server's.
//!
//! The server's timers are exact to the millisecond, where its blocking time-outs are off by up to 100. But it
//! searches for a free microsecond for each, so that many with one deadline would take quadratic time.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::time::Duration;

use redis_module::raw::RedisModuleCtx;

use super::{Ctx, Global};
use crate::domain::time::{Instant, Millis};

/// Redis 7.0 spins at full speed while its next timer is over 35 minutes away, and Redis 8 while it is over
/// 24 days away. So a long wait is made of short ones.
const LONGEST_STEP: Millis = Millis(60_000);

/// A tick starts no job after this long. The server then serves its clients for a millisecond or more.
const TICK: Duration = Duration::from_micros(1_500);

type Job = Box<dyn FnOnce(&Ctx)>;

/// A deadline, and a serial number that keeps the jobs of one deadline in their order.
type Slot = (Instant, u64);

struct Agenda {
    jobs: BTreeMap<Slot, Job>,
    last_serial: u64,
    server_timer: ServerTimer,
}

enum ServerTimer {
    Off,
    Set { at: Instant, id: u64 },
    Ticking,
}

static AGENDA: Global<Agenda> =
    Global::new(Agenda { jobs: BTreeMap::new(), last_serial: 0, server_timer: ServerTimer::Off });

impl Agenda {
    /// Makes sure that the server calls by the first deadline. It may call in vain.
    fn arm(&mut self, ctx: &Ctx) {
        let Some((&(first, _), _)) = self.jobs.first_key_value() else { return };
        match self.server_timer {
            ServerTimer::Ticking => return,
            ServerTimer::Set { at, .. } if at <= first => return,
            ServerTimer::Set { id, .. } => {
                // SAFETY: the timer has not fired, so the id is still its own.
                unsafe { api!(RedisModule_StopTimer)(Ctx::detached(), id, null_mut()) };
            }
            ServerTimer::Off => {}
        }
        let wait = (first - ctx.now()).min(LONGEST_STEP);
        // SAFETY: the detached context is never freed, and `tick` takes no data.
        let id =
            unsafe { api!(RedisModule_CreateTimer)(Ctx::detached(), wait.0 as i64, Some(tick), null_mut()) };
        self.server_timer = ServerTimer::Set { at: first.min(ctx.now() + wait), id };
    }

    fn take_due(&mut self, now: Instant) -> Option<Job> {
        self.jobs.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}

unsafe extern "C" fn tick(raw: *mut RedisModuleCtx, _: *mut c_void) {
    let set = |timer| move |ctx: &Ctx| AGENDA.with(ctx, |agenda| agenda.server_timer = timer);
    let run_next = |ctx: &Ctx| AGENDA.with(ctx, |agenda| agenda.take_due(ctx.now())).map(|job| job(ctx));
    let start = std::time::Instant::now();
    // SAFETY: the server passes its context. Each job enters it anew, to read the clock and to panic alone.
    unsafe {
        Ctx::enter(raw, set(ServerTimer::Ticking));
        while Ctx::enter(raw, run_next) != Some(None) && start.elapsed() < TICK {}
        Ctx::enter(raw, set(ServerTimer::Off));
        Ctx::enter(raw, |ctx| AGENDA.with(ctx, |agenda| agenda.arm(ctx)));
    }
}

/// Dropping it cancels the job. It cannot be sent to another thread, so that happens under the server's lock.
pub(super) struct Timer(Slot, PhantomData<*const ()>);

impl Timer {
    pub(super) fn at(ctx: &Ctx, at: Instant, job: impl FnOnce(&Ctx) + 'static) -> Self {
        AGENDA.with(ctx, |agenda| {
            agenda.last_serial += 1;
            // What is asked for at once goes behind what is due already, which it could otherwise starve.
            let slot = (at.max(ctx.now()), agenda.last_serial);
            agenda.jobs.insert(slot, Box::new(job));
            agenda.arm(ctx);
            Self(slot, PhantomData)
        })
    }

    /// Leaves the job to run.
    pub(super) fn detach(self) {
        std::mem::forget(self);
    }

    fn fires_by(&self, ctx: &Ctx, at: Instant) -> bool {
        self.0.0 <= at.max(ctx.now()) && AGENDA.with(ctx, |agenda| agenda.jobs.contains_key(&self.0))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the server's lock is held, as said above.
        unsafe { Ctx::enter_detached(|ctx| AGENDA.with(ctx, |agenda| agenda.jobs.remove(&self.0))) };
    }
}

/// A timer for a job that looks at the state itself, so that going off early does no harm. That saves
/// moving it each time a deadline moves later.
#[derive(Default)]
pub struct Alarm(Option<Timer>);

impl Alarm {
    pub const fn new() -> Self {
        Self(None)
    }

    /// Makes sure that the alarm goes off by `at`. Every call must bring the same job.
    pub fn ring_by<F: FnOnce(&Ctx) + 'static>(&mut self, ctx: &Ctx, at: Instant, job: impl FnOnce() -> F) {
        if at != Instant::NEVER && !self.0.as_ref().is_some_and(|timer| timer.fires_by(ctx, at)) {
            self.0 = Some(Timer::at(ctx, at, job()));
        }
    }
}
