//! Whether anybody takes this server's stream of writes. Where nobody does, building the commands that would
//! carry them is up to a quarter of a write's time, all of it thrown away.
//!
//! A replica or an AOF starts from a snapshot and needs only the writes after it. A snapshot starts with a
//! fork, of which we hear before the next command, so "nobody" holds until then. It is checked anew after
//! every fork, load, change of role or of configuration, and tick of the server's cron.

use redis_module::raw;

use super::{Ctx, Global};

static MAY_EXIST: Global<Option<bool>> = Global::new(None);

#[inline]
pub(super) fn may_exist(ctx: &Ctx) -> bool {
    MAY_EXIST.with(ctx, |known| *known).unwrap_or_else(|| find_out(ctx))
}

pub(super) fn forget(ctx: &Ctx) {
    MAY_EXIST.with(ctx, |known| *known = None);
}

/// Only plain evidence counts as "nobody". In a cluster, a slot's writes may be streamed to its next owner.
#[cold]
fn find_out(ctx: &Ctx) -> bool {
    let is_alone = ctx.is_primary()
        && !ctx.is_cluster()
        && !ctx.is_replaying()
        && !ctx.has_flag(raw::REDISMODULE_CTX_FLAGS_AOF | raw::REDISMODULE_CTX_FLAGS_ACTIVE_CHILD)
        && ctx.server_statistic(c"replication", c"repl_backlog_active") == Some(0)
        && ctx.server_statistic(c"replication", c"connected_slaves") == Some(0);
    MAY_EXIST.with(ctx, |known| *known.insert(!is_alone))
}
