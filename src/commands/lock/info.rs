//! LOCK.INFO.

use super::SEEKERS;
use super::eviction::read_set_aside;
use crate::domain::lock::{Lock, Mode};
use crate::domain::time::Millis;
use crate::host::{Access, Args, Bulk, Command, Ctx, Flag, Held, Nil, Param, Reply, Result, Str};

pub const INFO: Command = Command {
    name: "LOCK.INFO",
    summary: "Describes a lock and its holders, oldest first. Answers nil if it is free.",
    complexity: "O(n log n) in holders",
    flags: &[Flag::Slow],
    params: &[Param::key("key", Access::Read)],
    example: r#"
> LOCK.ACQUIRE exports token-a 30000 PERMITS 4
(integer) 3600000000000001
> LOCK.INFO exports
1) "mode"
2) "permits"
3) "waiters"
4) (integer) 0
5) "holders"
6) 1)  1) "token"
       2) "token-a"
       3) "fence"
       4) (integer) 3600000000000001
       5) "holds"
       6) (integer) 1
       7) "ttl-ms"
       8) (integer) 29995
       9) "age-ms"
      10) (integer) 5
      11) "keepalive-ms"
      12) (integer) 0
"#,
    handler: info,
};

struct HolderInfo<'a> {
    token: &'a [u8],
    /// A `SET NX` lock has none, and no age.
    fence: Option<u64>,
    holds: u64,
    ttl: Millis,
    age: Option<Millis>,
    keep_alive: Millis,
}

impl Reply for HolderInfo<'_> {
    fn send(&self, ctx: &Ctx) {
        let Self { token, fence, holds, ttl, age, keep_alive } = self;
        ctx.reply_fields(&[
            ("token", &Bulk(token)),
            ("fence", fence),
            ("holds", holds),
            ("ttl-ms", ttl),
            ("age-ms", age),
            ("keepalive-ms", keep_alive),
        ]);
    }
}

fn info(ctx: &Ctx, mut args: Args) -> Result {
    let name = args.word("key")?;
    let key = ctx.read(name);
    match key.held::<Lock>()? {
        Held::Value(lock) => describe_lock(ctx, name, &lock),
        Held::String(token) => {
            let (token, ttl) = (token.bytes(), key.expiry() - ctx.now());
            let holder =
                HolderInfo { token, fence: None, holds: 1, ttl, age: None, keep_alive: Millis::ZERO };
            describe(ctx, name, "string", vec![holder]);
        }
        Held::Nothing => {
            read_set_aside(ctx, name, |lock| describe_lock(ctx, name, lock)).unwrap_or_else(|| ctx.reply(Nil))
        }
    }
    Ok(())
}

fn describe_lock(ctx: &Ctx, name: &Str, lock: &Lock) {
    let now = ctx.now();
    let mode = match lock.holders(now).next().map(|holder| holder.hold.mode) {
        None => return ctx.reply(Nil),
        Some(Mode::Exclusive) => "exclusive",
        Some(Mode::Read) => "read",
        Some(Mode::Permits(_)) => "permits",
    };
    let holders = lock.holders(now).map(|holder| HolderInfo {
        token: &holder.token,
        fence: Some(holder.hold.fence),
        holds: holder.hold.holds,
        ttl: holder.deadline(now) - now,
        age: Some(now - holder.hold.granted_at),
        keep_alive: holder.hold.cap().map_or(Millis::ZERO, |cap| cap - now),
    });
    describe(ctx, name, mode, holders.collect());
}

fn describe(ctx: &Ctx, name: &Str, mode: &str, mut holders: Vec<HolderInfo>) {
    holders.sort_by_key(|holder| holder.fence);
    ctx.reply_fields(&[("mode", &mode), ("waiters", &SEEKERS.waiters(ctx, name)), ("holders", &holders)]);
}
