//! Calls of the server's commands, for the few questions that the module API cannot answer.

use std::ffi::CStr;
use std::ptr::NonNull;

use redis_module::raw::{self, RedisModuleCallReply};

use super::{Ctx, Str};

pub(super) struct CallReply(NonNull<RedisModuleCallReply>);

impl Ctx {
    /// `format` is `v` and the call's flags. They must include `E`, which makes a refusal an error reply: without
    /// it Valkey 9.1 crashes on one.
    pub(super) fn call(&self, command: &CStr, format: &CStr, words: &[&Str]) -> Option<CallReply> {
        // SAFETY: `v` takes an array of strings and its length.
        NonNull::new(unsafe {
            api!(RedisModule_Call)(self.raw, command.as_ptr(), format.as_ptr(), words.as_ptr(), words.len())
        })
        .map(CallReply)
    }
}

impl CallReply {
    pub(super) fn is_string(&self) -> bool {
        // SAFETY: the reply is live.
        unsafe { api!(RedisModule_CallReplyType)(self.0.as_ptr()) as isize == raw::REDISMODULE_REPLY_STRING }
    }

    /// The text of a string or an error. Other replies have none.
    pub(super) fn bytes(&self) -> &[u8] {
        let mut length = 0;
        // SAFETY: the text lives until the reply is freed.
        unsafe {
            let text = api!(RedisModule_CallReplyStringPtr)(self.0.as_ptr(), &mut length);
            if text.is_null() { &[] } else { std::slice::from_raw_parts(text.cast(), length) }
        }
    }
}

impl Drop for CallReply {
    fn drop(&mut self) {
        // SAFETY: the reply is ours, and is not used again.
        unsafe { api!(RedisModule_FreeCallReply)(self.0.as_ptr()) };
    }
}
