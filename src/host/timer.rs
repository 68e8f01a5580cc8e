//! Timers. The server's own are exact to the millisecond, where its blocking time-outs are off by up to 100.

use std::cell::Cell;
use std::ffi::c_void;
use std::rc::Rc;

use redis_module::raw::RedisModuleCtx;

use super::Ctx;
use crate::domain::time::{Instant, Millis};

/// Redis 7.0 spins at full speed while its next timer is over 35 minutes away, and Redis 8 while it is over
/// 24 days away. So a long wait is made of short ones.
const LONGEST_STEP: Millis = Millis(60_000);

type Job = Box<dyn FnOnce(&Ctx)>;

/// Shared between a `Timer` and the server.
struct Appointment {
    at: Instant,
    job: Cell<Option<Job>>,
    /// The server's timer, until that fires.
    id: Cell<Option<u64>>,
}

impl Appointment {
    fn arm(self: &Rc<Self>, ctx: &Ctx) {
        let wait_ms = (self.at - ctx.now()).min(LONGEST_STEP).0 as i64;
        let shared = Rc::into_raw(self.clone()).cast_mut().cast();
        // SAFETY: the server hands `shared` back once, to `fire` or to `Timer::drop`.
        let id = unsafe { api!(RedisModule_CreateTimer)(Ctx::detached(), wait_ms, Some(fire), shared) };
        self.id.set(Some(id));
    }
}

unsafe extern "C" fn fire(raw: *mut RedisModuleCtx, shared: *mut c_void) {
    // SAFETY: this is the reference that `arm` gave the server.
    let appointment = unsafe { Rc::from_raw(shared.cast::<Appointment>()) };
    appointment.id.set(None);
    let keep = |ctx: &Ctx| {
        if ctx.now() < appointment.at {
            appointment.arm(ctx);
        } else if let Some(job) = appointment.job.take() {
            job(ctx);
        }
    };
    // SAFETY: the server passes its context.
    unsafe { Ctx::enter(raw, keep) };
}

/// Dropping it cancels the job. It lives in a `Global`, so that happens under the server's lock.
pub(super) struct Timer(Rc<Appointment>);

impl Timer {
    pub(super) fn at(ctx: &Ctx, at: Instant, job: impl FnOnce(&Ctx) + 'static) -> Self {
        let appointment =
            Rc::new(Appointment { at, job: Cell::new(Some(Box::new(job))), id: Cell::new(None) });
        appointment.arm(ctx);
        Self(appointment)
    }

    fn fires_by(&self, at: Instant) -> bool {
        self.0.at <= at && self.0.id.get().is_some()
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let Some(id) = self.0.id.take() else { return };
        // SAFETY: the timer has not fired (stopping a running one would free it twice), so the id is still its
        // own, and the server gives up its reference.
        unsafe {
            let mut shared = std::ptr::null_mut();
            if api!(RedisModule_StopTimer)(Ctx::detached(), id, &mut shared) == super::API_OK {
                drop(Rc::from_raw(shared.cast::<Appointment>()));
            }
        }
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
        let is_set = self.0.as_ref().is_some_and(|timer| timer.fires_by(at));
        if !is_set && at != Instant::NEVER {
            self.0 = Some(Timer::at(ctx, at, job()));
        }
    }
}
