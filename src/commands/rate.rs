//! Rate limits and bans.

use std::ffi::CStr;

use crate::counters::RATE_REFUSED;
use crate::domain::limits;
use crate::domain::rate::{Limiter, Rule};
use crate::host::{Access, Args, Beside, Command, Ctx, DataType, Error, Flag, OK, Param, Result, Str, Value};
use crate::options;

pub static DATA_TYPE: DataType = DataType::journaled::<Limiter>(c"cw-rate--");

options!(TakeOption { Burst = "BURST", Cost = "COST", Ban = "BAN" });

pub const COMMANDS: &[Command] = &[
    Command {
        name: "RATE.TAKE",
        summary: "Takes from a rate limit. Answers whether it was allowed, what remains, and when to retry.",
        complexity: "O(1)",
        flags: &[Flag::Write],
        params: &[
            Param::key("key", Access::ReadWrite),
            Param::integer("limit"),
            Param::integer("period-ms"),
            Param::integer("n").option(TakeOption::Burst.token()),
            Param::integer("n").option(TakeOption::Cost.token()),
            Param::integer("ms").option(TakeOption::Ban.token()),
        ],
        example: r#"
> RATE.TAKE ip:203.0.113.7 5 600000 COST 4
1) (integer) 1
2) (integer) 1
3) (integer) 0
> RATE.TAKE ip:203.0.113.7 5 600000 COST 4
1) (integer) 0
2) (integer) 1
3) (integer) 359995
"#,
        handler: take,
    },
    Command {
        name: "RATE.BAN",
        summary: "Makes a rate limit refuse everything for a time. DEL lifts the ban.",
        complexity: "O(1)",
        flags: &[Flag::Write],
        params: &[Param::key("key", Access::Write), Param::integer("ms")],
        example: r#"
> RATE.BAN ip:203.0.113.7 3600000
OK
> RATE.TAKE ip:203.0.113.7 100 1000
1) (integer) 0
2) (integer) 0
3) (integer) 3599995
"#,
        handler: ban,
    },
];

impl Value for Limiter {
    fn data_type() -> &'static DataType {
        &DATA_TYPE
    }

    fn heap_bytes(&self) -> usize {
        0
    }

    fn needs_shelter(&self, ctx: &Ctx) -> bool {
        self.is_banned(ctx.clock())
    }
}

fn take(ctx: &Ctx, mut args: Args) -> Result {
    let (name, limit) = (args.word("key")?, args.integer("limit", limits::RATE)?);
    let mut rule = Rule { limit, period: args.duration("period-ms")?, burst: limit, ban: None };
    let mut cost = 1;
    while let Some(option) = args.option()? {
        match option {
            TakeOption::Burst => rule.burst = args.integer("n", limits::RATE)?,
            TakeOption::Cost => cost = args.integer("n", 0..=*limits::RATE.end())?,
            TakeOption::Ban => rule.ban = Some(args.duration("ms")?),
        }
    }
    if cost > rule.burst {
        return Err(Error::new(format!("COST must be from 0 to the burst, {}", rule.burst)));
    }
    if !rule.refills_in_time() {
        return Err(Error::new("BURST must be earned back within 100 years at this limit and period-ms"));
    }
    let verdict = update(ctx, name, |limiter| {
        let was_banned = limiter.is_banned(ctx.clock());
        let verdict = limiter.take(&rule, cost, ctx.clock());
        (verdict, if limiter.is_banned(ctx.clock()) && !was_banned { c"rate.ban" } else { c"rate.take" })
    })?;
    if !verdict.allowed {
        RATE_REFUSED.add_one();
    }
    ctx.reply_array(3);
    ctx.reply(verdict.allowed);
    ctx.reply(verdict.remaining);
    ctx.reply(verdict.retry_after);
    Ok(())
}

fn ban(ctx: &Ctx, mut args: Args) -> Result {
    let (name, length) = (args.word("key")?, args.duration("ms")?);
    update(ctx, name, |limiter| (limiter.ban(length, ctx.clock()), c"rate.ban"))?;
    ctx.reply(OK);
    Ok(())
}

/// Writes only if `change` did something. A limit that exists goes on working when memory is full.
#[inline]
fn update<T>(ctx: &Ctx, name: &Str, change: impl FnOnce(&mut Limiter) -> (T, &'static CStr)) -> Result<T> {
    let mut key = ctx.write(name);
    let stored = key.get_mut::<Limiter>()?;
    let before = stored.as_deref().copied().unwrap_or_default();
    let mut limiter = before;
    let (result, event) = change(&mut limiter);
    if limiter != before {
        match stored {
            Some(stored) => *stored = limiter,
            None if ctx.memory_full() => return Err(Error::OUT_OF_MEMORY),
            None => _ = key.insert(limiter),
        }
        key.commit::<Limiter>(limiter.needed_until(), [(limiter, Beside::Bytes(&[]))], [event]);
    }
    Ok(result)
}
