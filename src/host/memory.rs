//! The server's `maxmemory` and its policy.

use super::{Ctx, Global, Level};

#[derive(Clone, Copy)]
struct Limit {
    bytes: u64,
    evicts_any_key: bool,
    is_by_frequency: bool,
}

struct Known {
    /// Read when first needed, and again after CONFIG SET.
    limit: Option<Limit>,
    has_warned: bool,
}

static KNOWN: Global<Known> = Global::new(Known { limit: None, has_warned: false });

impl Ctx {
    #[inline]
    pub fn maxmemory(&self) -> Option<u64> {
        Some(limit(self).bytes).filter(|bytes| *bytes > 0)
    }

    /// Whether the policy also takes keys that have no TTL.
    pub fn evicts_any_key(&self) -> bool {
        limit(self).evicts_any_key
    }

    #[inline]
    pub(super) fn evicts_by_frequency(&self) -> bool {
        limit(self).is_by_frequency
    }
}

#[inline]
fn limit(ctx: &Ctx) -> Limit {
    KNOWN.with(ctx, |known| known.limit).unwrap_or_else(|| read_config(ctx))
}

pub(super) fn config_changed(ctx: &Ctx) {
    read_config(ctx);
}

#[cold]
fn read_config(ctx: &Ctx) -> Limit {
    let info = ctx.server_info(c"memory");
    let policy = info.text(c"maxmemory_policy").unwrap_or_default();
    let limit = Limit {
        bytes: info.number(c"maxmemory").unwrap_or(0),
        evicts_any_key: !policy.starts_with("volatile"),
        is_by_frequency: policy.ends_with("lfu"),
    };
    KNOWN.with(ctx, |known| {
        if policy == "volatile-ttl" && !std::mem::replace(&mut known.has_warned, true) {
            ctx.log(
                Level::Warning,
                "maxmemory-policy volatile-ttl evicts pending misses, bans and latches first, as their TTLs are short. \
                 With full memory, loads are then repeated and bans lifted; an LRU or LFU policy avoids that",
            );
        }
        *known.limit.insert(limit)
    })
}
