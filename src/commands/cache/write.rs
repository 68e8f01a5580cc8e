//! The writes: the three ways to end a lease, and the two that need none.

use std::collections::HashSet;

use super::state::with_cache;
use super::steps::{Call, KeyStep, take_step};
use crate::counters::{FAILURES, FILLS_REFUSED};
use crate::domain::cache::{Age, Ending, Failure};
use crate::domain::limits;
use crate::domain::time::Millis;
use crate::host::{Access, Args, Command, Ctx, Flag, OK, Param, Result, Str};
use crate::{options, settings};

options!(AgeOption { Stale = "STALE", Jitter = "JITTER", Sliding = "SLIDING" });
options!(AbsentOption { Ttl = "TTL" });
options!(FailOption { Backoff = "BACKOFF", KeyOnly = "KEYONLY" });

const KEY: Param = Param::key("key", Access::Write);
const LEASE: Param = Param::integer("lease");
const VALUE: Param = Param::bytes("value");
const AGE: Param = Param::block(
    "age",
    &[
        Param::one_of("fresh", &[Param::integer("fresh-ms"), Param::flag("FOREVER")]),
        Param::one_of("stale", &[Param::integer("ms"), Param::flag("FOREVER")])
            .option(AgeOption::Stale.token()),
        Param::integer("percent").option(AgeOption::Jitter.token()),
        Param::flag(AgeOption::Sliding.token()).optional(),
    ],
);

pub const FILL: Command = Command {
    name: "CACHE.FILL",
    summary: "Stores the row that a lease holder loaded. Answers 0 if the lease no longer counts.",
    complexity: "O(1), and O(1) for each waiter",
    flags: &[Flag::Write],
    params: &[KEY, LEASE, VALUE, AGE],
    example: r#"
> CACHE.GETOREXPIRE user:1
1) load
2) (nil)
3) (integer) 3600000000000001
4) (integer) 10000
> DEL user:1
(integer) 1
> CACHE.FILL user:1 3600000000000001 "read before the DEL" 60000 STALE 300000
(integer) 0
"#,
    handler: fill,
};

pub const ABSENT: Command = Command {
    name: "CACHE.ABSENT",
    summary: "Stores that the row does not exist. Answers 0 if the lease no longer counts.",
    complexity: "O(1), and O(1) for each waiter",
    flags: &[Flag::Write],
    params: &[KEY, LEASE, Param::integer("ms").option(AbsentOption::Ttl.token())],
    example: r#"
> CACHE.GETOREXPIRE user:404
1) load
2) (nil)
3) (integer) 3600000000000001
4) (integer) 10000
> CACHE.ABSENT user:404 3600000000000001 TTL 30000
(integer) 1
> CACHE.GETOREXPIRE user:404
1) absent
2) (nil)
3) (nil)
4) (integer) 28544
"#,
    handler: absent,
};

pub const FAIL: Command = Command {
    name: "CACHE.FAIL",
    summary: "Ends a lease whose query failed, and spares the database for a back-off.",
    complexity: "O(1), and O(log n) for each waiter",
    flags: &[Flag::Write],
    params: &[
        KEY,
        LEASE,
        Param::integer("ms").option(FailOption::Backoff.token()),
        Param::flag(FailOption::KeyOnly.token()).optional(),
    ],
    example: r#"
> CACHE.GETOREXPIRE user:1
1) load
2) (nil)
3) (integer) 3600000000000001
4) (integer) 10000
> CACHE.FAIL user:1 3600000000000001 BACKOFF 30000
(integer) 1
> CACHE.GETOREXPIRE user:1
1) failed
2) (nil)
3) (nil)
4) (integer) 29996
"#,
    handler: fail,
};

pub const SET: Command = Command {
    name: "CACHE.SET",
    summary: "Stores a value without a lease, and voids the key's leases.",
    complexity: "O(1), and O(1) for each waiter",
    flags: &[Flag::Write, Flag::DenyOom],
    params: &[KEY, VALUE, AGE],
    example: r#"
> CACHE.SET user:1 Ada 60000 STALE 300000 JITTER 20
OK
"#,
    handler: set,
};

pub const MARK_STALE: Command = Command {
    name: "CACHE.MARKSTALE",
    summary: "Turns values that were written with STALE stale now, and deletes the others.",
    complexity: "O(1) for each key",
    flags: &[Flag::Write, Flag::Slow],
    params: &[KEY.repeated()],
    example: r#"
> CACHE.SET user:1 Ada 60000 STALE 300000
OK
> CACHE.MARKSTALE user:1 user:2
(integer) 1
> CACHE.GET user:1
1) stale
2) "Ada"
3) (nil)
4) (integer) 0
"#,
    handler: mark_stale,
};

fn parse_lease(args: &mut Args) -> Result<u64> {
    args.integer("lease", limits::NUMBER)
}

fn parse_age(ctx: &Ctx, mut args: Args) -> Result<Age> {
    let mut age = Age::fresh_for(args.duration_or_forever("fresh-ms", 1)?);
    let mut jitter = settings::JITTER_PERCENT.get();
    while let Some(option) = args.option()? {
        match option {
            AgeOption::Stale => age.stale = args.duration_or_forever("ms", 0)?,
            AgeOption::Jitter => jitter = args.integer("percent", limits::JITTER)?,
            AgeOption::Sliding => age.sliding = true,
        }
    }
    Ok(age.jittered(jitter, ctx.random()))
}

fn fill(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease, value) = (args.word("key")?, parse_lease(&mut args)?, args.word("value")?);
    store(ctx, Call { name, value: Some(value) }, lease, parse_age(ctx, args)?)
}

fn absent(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease) = (args.word("key")?, parse_lease(&mut args)?);
    let mut ttl = settings::ABSENT_TTL_MS.millis();
    while let Some(AbsentOption::Ttl) = args.option()? {
        ttl = args.duration("ms")?;
    }
    store(ctx, name.into(), lease, Age::fresh_for(ttl).jittered(settings::JITTER_PERCENT.get(), ctx.random()))
}

fn store(ctx: &Ctx, call: Call, lease: u64, age: Age) -> Result {
    let value = call.value.map(Str::bytes);
    let counted = end_lease(ctx, call, lease, Ending::Success, |step| step.fill(lease, value, age))?;
    if !counted {
        FILLS_REFUSED.add_one();
    }
    ctx.reply(counted);
    Ok(())
}

fn fail(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease) = (args.word("key")?, parse_lease(&mut args)?);
    let mut failure = Failure { backoff: settings::BACKOFF_MS.millis(), is_key_only: false };
    while let Some(option) = args.option()? {
        match option {
            FailOption::Backoff => failure.backoff = args.duration_or_none("ms")?,
            FailOption::KeyOnly => failure.is_key_only = true,
        }
    }
    let counted = end_lease(ctx, name.into(), lease, failure.ending(), |step| step.fail(lease, failure))?;
    if counted && failure.backoff > Millis::ZERO {
        FAILURES.add_one();
    }
    ctx.reply(counted);
    Ok(())
}

/// A key that another type has taken gets no step, but its query is over all the same.
fn end_lease(
    ctx: &Ctx,
    call: Call,
    lease: u64,
    ending: Ending,
    act: impl FnOnce(&mut KeyStep) -> bool,
) -> Result<bool> {
    let name = call.name;
    take_step(ctx, call, act).inspect_err(|_| {
        with_cache(ctx, |cache| cache.groups.end(lease, &ctx.key_id(name), ending, ctx.now()))
    })
}

fn set(ctx: &Ctx, mut args: Args) -> Result {
    let (name, value) = (args.word("key")?, args.word("value")?);
    let age = parse_age(ctx, args)?;
    take_step(ctx, Call { name, value: Some(value) }, |step| step.set(value.bytes(), age))?;
    ctx.reply(OK);
    Ok(())
}

fn mark_stale(ctx: &Ctx, mut args: Args) -> Result {
    let mut seen = HashSet::new();
    let names = args.rest().iter().filter(|name| seen.insert(name.bytes()));
    ctx.reply(names.filter(|name| take_step(ctx, **name, |step| step.mark_stale()) == Ok(true)).count());
    Ok(())
}
