//! The reply of a command without keys whose work goes on from a timer.

use std::ffi::{c_int, c_void};

use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};

use super::{API_OK, Ctx, Reply};

/// The caller is blocked until `answer`, which must come even if it has left: the server frees the handle only then.
pub struct Deferred(*mut RedisModuleBlockedClient);

type Answer = Box<dyn Reply>;

impl Ctx {
    /// The caller has checked `can_block`.
    pub fn defer_reply(&self) -> Deferred {
        // SAFETY: the context is a command's.
        Deferred(unsafe { api!(RedisModule_BlockClient)(self.raw, Some(send), None, Some(free), 0) })
    }
}

impl Deferred {
    pub fn answer(self, _: &Ctx, answer: impl Reply + 'static) {
        let answer: Box<Answer> = Box::new(Box::new(answer));
        // SAFETY: the handle is live until this call, and the callbacks expect this box.
        unsafe { api!(RedisModule_UnblockClient)(self.0, Box::into_raw(answer).cast()) };
    }
}

unsafe extern "C" fn send(raw: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    // SAFETY: the server passes its context, whose private data is the box from `answer`.
    unsafe {
        let answer = api!(RedisModule_GetBlockedClientPrivateData)(raw).cast::<Answer>();
        Ctx::enter(raw, |ctx| (*answer).send(ctx));
    }
    API_OK
}

unsafe extern "C" fn free(_: *mut RedisModuleCtx, answer: *mut c_void) {
    // SAFETY: the server frees the box from `answer` once, on its main thread.
    drop(unsafe { Box::from_raw(answer.cast::<Answer>()) });
}
