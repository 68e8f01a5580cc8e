//! The three ways to end a lease, and the write that needs none.

use super::state::with_cache;
use super::steps::{Call, KeyStep, take_step};
use crate::counters::{FAILURES, FILLS_REFUSED};
use crate::domain::cache::{Age, Ending, Failure, Stored, TagList};
use crate::domain::limits;
use crate::domain::time::Millis;
use crate::host::{Access, Args, Command, Ctx, Error, Flag, OK, Param, Result, Str};
use crate::{options, settings};

options!(StoreOption { Stale = "STALE", Jitter = "JITTER", Sliding = "SLIDING", Ttl = "TTL", Tags = "TAGS", Settle = "SETTLE", Snapshot = "SNAPSHOT" });
options!(FailOption { Backoff = "BACKOFF", KeyOnly = "KEYONLY" });

use StoreOption::{Jitter, Settle, Sliding, Snapshot, Stale, Tags, Ttl};

const KEY: Param = Param::key("key", Access::Write);
const LEASE: Param = Param::integer("lease");
const VALUE: Param = Param::bytes("value");
const AGE: Param = Param::block(
    "age",
    &[
        Param::one_of("fresh", &[Param::integer("fresh-ms"), Param::flag("FOREVER")]),
        Param::one_of("stale", &[Param::integer("ms"), Param::flag("FOREVER")]).option(Stale.token()),
        Param::integer("percent").option(Jitter.token()),
        Param::flag(Sliding.token()).optional(),
    ],
);
const TAGS: Param =
    Param::block("tags", &[Param::integer("count"), Param::bytes("tag").repeated()]).option(Tags.token());
const SNAPSHOT: Param = Param::flag(Snapshot.token()).optional();

pub const FILL: Command = Command {
    name: "CACHE.FILL",
    summary: "Stores the row that a lease holder loaded. Answers 0 if the lease no longer counts.",
    complexity: "O(1), O(1) for each waiter, and O(log n) for each tag",
    flags: &[Flag::Write],
    params: &[KEY, LEASE, VALUE, AGE, TAGS, SNAPSHOT],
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
    complexity: "O(1), O(1) for each waiter, and O(log n) for each tag",
    flags: &[Flag::Write],
    params: &[KEY, LEASE, Param::integer("ms").option(Ttl.token()), TAGS, SNAPSHOT],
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
    complexity: "O(1), O(1) for each waiter, and O(log n) for each tag",
    flags: &[Flag::Write, Flag::DenyOom],
    params: &[KEY, VALUE, AGE, TAGS, Param::integer("ms").option(Settle.token())],
    example: r#"
> CACHE.SET user:1 Ada 60000 STALE 300000 JITTER 20
OK
"#,
    handler: set,
};

fn parse_lease(args: &mut Args) -> Result<u64> {
    args.integer("lease", limits::NUMBER)
}

struct Storing {
    age: Age,
    tags: TagList,
    settle: Millis,
    is_from_snapshot: bool,
}

impl Storing {
    fn parse(ctx: &Ctx, mut args: Args, fresh: Millis, allowed: &[StoreOption]) -> Result<Self> {
        let (mut age, mut jitter) = (Age::fresh_for(fresh), settings::JITTER_PERCENT.get());
        let (mut tags, mut settle, mut is_from_snapshot) = (TagList::default(), Millis::ZERO, false);
        while let Some(option) = args.option_of(allowed)? {
            match option {
                Stale => age.stale = args.duration_or_forever("ms", 0)?,
                Jitter => jitter = args.integer("percent", limits::JITTER)?,
                Sliding => age.sliding = true,
                Ttl => age.fresh = args.duration("ms")?,
                Tags => {
                    let too_long = || {
                        Error::new(format!("TAGS must be at most {} bytes together", limits::TAG_BYTES.end()))
                    };
                    let words = args.counted("tag", limits::VALUE_TAGS)?;
                    tags = TagList::new(words.iter().map(|tag| tag.bytes())).ok_or_else(too_long)?;
                }
                Settle => settle = Millis(args.integer("ms", limits::SETTLE)?),
                Snapshot => is_from_snapshot = true,
            }
        }
        Ok(Self { age: age.jittered(jitter, ctx.random()), tags, settle, is_from_snapshot })
    }

    fn stored<'a>(&'a self, value: Option<&'a Str>) -> Stored<'a> {
        Stored {
            value: value.map(Str::bytes),
            age: self.age,
            tags: self.tags.as_tags(),
            is_from_snapshot: self.is_from_snapshot,
        }
    }
}

fn fill(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease, value) = (args.word("key")?, parse_lease(&mut args)?, args.word("value")?);
    let fresh = args.duration_or_forever("fresh-ms", 1)?;
    let storing = Storing::parse(ctx, args, fresh, &[Stale, Jitter, Sliding, Tags, Snapshot])?;
    store(ctx, Call { name, value: Some(value) }, lease, &storing)
}

fn absent(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease) = (args.word("key")?, parse_lease(&mut args)?);
    store(
        ctx,
        name.into(),
        lease,
        &Storing::parse(ctx, args, settings::ABSENT_TTL_MS.millis(), &[Ttl, Tags, Snapshot])?,
    )
}

fn store(ctx: &Ctx, call: Call, lease: u64, storing: &Storing) -> Result {
    let stored = storing.stored(call.value);
    let counted = end_lease(ctx, call, lease, Ending::Success, |step| step.fill(lease, stored))?;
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
    let (name, value, fresh) =
        (args.word("key")?, args.word("value")?, args.duration_or_forever("fresh-ms", 1)?);
    let storing = Storing::parse(ctx, args, fresh, &[Stale, Jitter, Sliding, Tags, Settle])?;
    take_step(ctx, Call { name, value: Some(value) }, |step| {
        step.set(storing.stored(Some(value)), storing.settle)
    })?;
    ctx.reply(OK);
    Ok(())
}
