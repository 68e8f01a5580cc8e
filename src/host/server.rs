//! Questions about the server and the caller.

use std::ffi::CStr;
use std::sync::OnceLock;

use redis_module::raw;

use super::{Access, Args, Command, Ctx, Flag, OK, Param, Result, Str};

pub(super) const PROBE_NAME: &CStr = c"CW.PROBE";

/// The server applies its rules for writes only to commands, so a timer asks by calling this one.
pub const PROBE: Command = Command {
    name: "CW.PROBE",
    summary: "Does nothing. The module calls it to learn whether the server would accept a write, and replicates it for a purge that found no key.",
    complexity: "O(1)",
    flags: &[Flag::Write, Flag::DenyOom, Flag::Internal],
    params: &[Param::key("key", Access::Write).optional().repeated()],
    example: "",
    handler: probe,
};

fn probe(ctx: &Ctx, _: Args) -> Result {
    ctx.reply(OK);
    Ok(())
}

#[derive(PartialEq)]
enum Refusal {
    Memory,
    Other,
}

impl Ctx {
    pub(super) fn has_flag(&self, flag: u32) -> bool {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetContextFlags)(self.raw) as u32 & flag != 0 }
    }

    pub fn is_primary(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_MASTER)
    }

    /// Whether this repeats a write that was accepted before, from the primary or from a file. Such a write
    /// must not be refused by this node's own limits.
    pub fn is_replaying(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_REPLICATED | raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub(super) fn is_loading(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING)
    }

    /// Whether what this node stores now was decided before: by its primary, or by the writer of its files.
    pub(super) fn is_following(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_SLAVE | raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub fn is_resp3(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_RESP3)
    }

    /// False inside MULTI and scripts.
    pub fn can_block(&self) -> bool {
        !self.has_flag(raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING)
    }

    pub(super) fn is_in_script(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_LUA)
    }

    /// It cannot change, and the server works out all its flags for each question.
    #[inline]
    pub fn is_cluster(&self) -> bool {
        static IS_CLUSTER: OnceLock<bool> = OnceLock::new();
        *IS_CLUSTER.get_or_init(|| self.has_flag(raw::REDISMODULE_CTX_FLAGS_CLUSTER))
    }

    /// Whether the server evicts keys when memory is full.
    pub fn may_evict(&self) -> bool {
        self.maxmemory().is_some() && self.has_flag(raw::REDISMODULE_CTX_FLAGS_EVICT)
    }

    /// Whether memory is full and eviction has not helped.
    #[inline]
    pub fn memory_full(&self) -> bool {
        // The flag alone is also set while memory is a little over the limit and keys can still be evicted.
        self.maxmemory().is_some()
            && self.has_flag(raw::REDISMODULE_CTX_FLAGS_OOM)
            && self.probe(c"vME", &[]) == Err(Refusal::Memory)
    }

    /// The share of `maxmemory` that is in use, or 0 without a limit.
    pub fn memory_ratio(&self) -> f64 {
        // SAFETY: it takes no arguments.
        unsafe { api!(RedisModule_GetUsedMemoryRatio)() }.into()
    }

    /// A number from INFO.
    pub fn server_statistic(&self, section: &CStr, field: &CStr) -> Option<u64> {
        self.server_info(section).number(field)
    }

    /// It takes some microseconds.
    pub(super) fn server_info(&self, section: &CStr) -> ServerInfo<'_> {
        // SAFETY: the context is live, and the name is a C string.
        ServerInfo(self, unsafe { api!(RedisModule_GetServerInfo)(self.raw, section.as_ptr()) })
    }

    /// Whether a timer may write this key now. Timers keep firing on a demoted primary, during a write pause
    /// (when replicating crashes the server), after the key's slot has moved, and while `min-replicas-to-write`
    /// or a failed save has clients' writes refused.
    pub fn may_write(&self, key: &Str) -> bool {
        self.takes_writes_of(&[key])
    }

    /// Like `may_write`, whatever the slot.
    pub fn takes_writes(&self) -> bool {
        self.takes_writes_of(&[])
    }

    fn takes_writes_of(&self, keys: &[&Str]) -> bool {
        // SAFETY: it takes no arguments.
        self.is_primary()
            && unsafe { api!(RedisModule_AvoidReplicaTraffic)() } == 0
            && self.probe(c"vSE", keys).is_ok()
    }

    /// Whether a timer can trust what it reads under this key. Moving to another node looks like a DEL.
    pub fn may_read(&self, key: &Str) -> bool {
        !self.is_cluster() || !self.is_primary() || self.probe(c"vE", &[key]).is_ok()
    }

    fn probe(&self, format: &CStr, keys: &[&Str]) -> std::result::Result<(), Refusal> {
        match self.call(PROBE_NAME, format, keys).ok_or(Refusal::Other)?.bytes() {
            b"OK" => Ok(()),
            error if error.starts_with(b"OOM") => Err(Refusal::Memory),
            _ => Err(Refusal::Other),
        }
    }
}

/// One section of INFO.
pub(super) struct ServerInfo<'a>(&'a Ctx, *mut raw::RedisModuleServerInfoData);

impl ServerInfo<'_> {
    pub(super) fn number(&self, field: &CStr) -> Option<u64> {
        self.text(field)?.parse().ok()
    }

    pub(super) fn text(&self, field: &CStr) -> Option<&str> {
        // SAFETY: the result is null, or a C string that lives as long as the data.
        unsafe {
            let text = api!(RedisModule_ServerInfoGetFieldC)(self.1, field.as_ptr());
            (!text.is_null()).then(|| CStr::from_ptr(text))?.to_str().ok()
        }
    }
}

impl Drop for ServerInfo<'_> {
    fn drop(&mut self) {
        // SAFETY: the data is ours, and is not used again.
        unsafe { api!(RedisModule_FreeServerInfo)(self.0.raw, self.1) };
    }
}
