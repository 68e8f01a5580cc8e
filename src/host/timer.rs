//! Timers. The server's own are exact to the millisecond, where its blocking time-outs are off by up to 100.

use std::cell::Cell;
use std::ffi::c_void;
use std::rc::Rc;

use redis_module::raw::RedisModuleCtx;

use super::Ctx;
use crate::domain::time::{Instant, Millis};

type Job = Cell<Option<Box<dyn FnOnce(&Ctx)>>>;

/// Dropping it cancels the job. It lives in a `Global`, so that happens under the server's lock.
pub(super) struct Timer {
    id: u64,
    /// Shared with the server, and empty once the job has started.
    job: Rc<Job>,
}

impl Timer {
    pub(super) fn at(ctx: &Ctx, at: Instant, job: impl FnOnce(&Ctx) + 'static) -> Self {
        let job: Rc<Job> = Rc::new(Cell::new(Some(Box::new(job))));
        let wait_ms = (at - ctx.now()).min(Millis::LONGEST).0 as i64;
        let shared = Rc::into_raw(job.clone()).cast_mut().cast();
        // SAFETY: the server hands `shared` back once, to `fire` or to `drop`.
        let id = unsafe { api!(RedisModule_CreateTimer)(Ctx::detached(), wait_ms, Some(fire), shared) };
        Self { id, job }
    }

    fn is_pending(&self) -> bool {
        let job = self.job.take();
        let is_pending = job.is_some();
        self.job.set(job);
        is_pending
    }
}

unsafe extern "C" fn fire(raw: *mut RedisModuleCtx, shared: *mut c_void) {
    // SAFETY: the server passes its context and the reference that `Timer::at` gave it.
    unsafe { Ctx::enter(raw, |ctx| Rc::from_raw(shared.cast::<Job>()).take().map(|job| job(ctx))) };
}

impl Drop for Timer {
    fn drop(&mut self) {
        if self.is_pending() {
            // SAFETY: the timer has not fired (stopping a running one would free it twice), so the id is still
            // its own, and the server gives up its reference.
            unsafe {
                let mut shared = std::ptr::null_mut();
                if api!(RedisModule_StopTimer)(Ctx::detached(), self.id, &mut shared) == super::API_OK {
                    drop(Rc::from_raw(shared.cast::<Job>()));
                }
            }
        }
    }
}

/// A timer for a job that looks at the state itself, so that going off early does no harm. That saves
/// moving it each time a deadline moves later.
#[derive(Default)]
pub struct Alarm(Option<(Instant, Timer)>);

impl Alarm {
    pub const fn new() -> Self {
        Self(None)
    }

    /// Makes sure that the alarm goes off by `at`. Every call must bring the same job.
    pub fn ring_by<F: FnOnce(&Ctx) + 'static>(&mut self, ctx: &Ctx, at: Instant, job: impl FnOnce() -> F) {
        let is_set = self.0.as_ref().is_some_and(|(set_for, timer)| *set_for <= at && timer.is_pending());
        if !is_set && at != Instant::NEVER {
            self.0 = Some((at, Timer::at(ctx, at, job())));
        }
    }
}
