//! What the server does not say outright about its evictions, and how to undo one.

use std::ffi::c_void;

use redis_module::raw::{self, RedisModuleCtx};

use super::{API_OK, Ctx, Global, Key, Value};
use crate::domain::time::Instant;

static OPERATIONS_ENDED: Global<u64> = Global::new(0);

/// Identifies one operation of the server's work: a command, or an eviction together with its event.
#[derive(Clone, Copy)]
pub enum Operation {
    Watched {
        ended_before: u64,
    },
    /// Redis 7.0 reports no operation's end. Its count of commands does as well, but takes an INFO to read.
    Counted {
        commands_before: Option<u64>,
    },
}

impl Ctx {
    pub fn running_operation(&self) -> Operation {
        unsafe extern "C" fn ended(raw: *mut RedisModuleCtx, _: *mut c_void) {
            // SAFETY: the server passes its context.
            unsafe { Ctx::enter(raw, |ctx| OPERATIONS_ENDED.with(ctx, |ended| *ended += 1)) };
        }
        // SAFETY: the context is live, and the job has no data to free.
        let is_watched = unsafe {
            raw::RedisModule_AddPostNotificationJob
                .is_some_and(|add_job| add_job(self.raw, Some(ended), std::ptr::null_mut(), None) == API_OK)
        };
        if is_watched {
            Operation::Watched { ended_before: OPERATIONS_ENDED.with(self, |ended| *ended) }
        } else {
            Operation::Counted { commands_before: self.commands_so_far() }
        }
    }

    pub fn is_still_in(&self, operation: Operation) -> bool {
        match operation {
            Operation::Watched { ended_before } => {
                OPERATIONS_ENDED.with(self, |ended| *ended == ended_before)
            }
            Operation::Counted { commands_before } => self.commands_so_far() == commands_before,
        }
    }

    fn commands_so_far(&self) -> Option<u64> {
        self.server_statistic(c"stats", c"total_commands_processed")
    }

    /// Whether values that have left their keys still wait to be freed. It takes an INFO.
    pub fn is_freeing_in_background(&self) -> bool {
        self.server_statistic(c"memory", c"lazyfree_pending_objects") != Some(0)
    }

    /// It goes through the databases, as the server does for each key that it evicts.
    pub fn keys_in_all_dbs(&self) -> u64 {
        let selected = self.db();
        // SAFETY: the context is live.
        let size = |_| unsafe { api!(RedisModule_DbSize)(self.raw) };
        let keys = (0..).take_while(|db| self.select(*db)).map(size).sum();
        self.select(selected);
        keys
    }
}

impl Key<'_> {
    /// It replicates nothing, since on Redis 7.0 the server's own DEL is still to follow.
    pub fn undo_eviction<T: Value>(&mut self, value: T, expiry: Instant) {
        self.insert(value);
        self.set_expiry(expiry);
        self.mark_hottest();
    }
}
