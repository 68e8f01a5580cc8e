//! The writes: the three ways to end a lease, and the two that need none.

use std::collections::HashSet;

use super::entry::{Written, commit};
use super::groups::with_groups;
use super::leasing::serve_waiters;
use crate::counters::{FAILURES, FILLS_REFUSED};
use crate::domain::cache::{Age, Ending, Entry};
use crate::domain::sequence;
use crate::domain::time::Millis;
use crate::host::{Access, Args, Command, Ctx, Flag, Held, Key, OK, Param, Result, Str};
use crate::settings;

const KEY: Param = Param::key("key", Access::Write);
const LEASE: Param = Param::integer("lease");
const VALUE: Param = Param::bytes("value");
const AGE: Param = Param::block(
    "age",
    &[
        Param::one_of("fresh", &[Param::integer("fresh-ms"), Param::flag("FOREVER")]),
        Param::one_of("stale", &[Param::integer("ms"), Param::flag("FOREVER")]).option("STALE"),
        Param::integer("percent").option("JITTER"),
        Param::flag("SLIDING").optional(),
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
    params: &[KEY, LEASE, Param::integer("ms").option("TTL")],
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
    params: &[KEY, LEASE, Param::integer("ms").option("BACKOFF")],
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
    args.integer("lease", 1..=sequence::HIGHEST)
}

fn parse_age(ctx: &Ctx, mut args: Args) -> Result<Age> {
    let mut age = Age::fresh_for(args.duration_or_forever("fresh-ms", 1)?);
    let mut jitter = settings::JITTER_PERCENT.get();
    while let Some(option) = args.option()? {
        match option {
            "STALE" => age.stale = args.duration_or_forever("ms", 0)?,
            "JITTER" => jitter = args.integer("percent", 0..=100)?,
            _ => age.sliding = true,
        }
    }
    Ok(age.jittered(jitter, ctx.random()))
}

fn fill(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease, value) = (args.word("key")?, parse_lease(&mut args)?, args.word("value")?);
    let age = parse_age(ctx, args)?;
    let memory_full = ctx.memory_full();
    end_lease(ctx, name, lease, Ending::Success, |key| {
        if memory_full {
            give_up(key, lease, Millis::ZERO).map(|_| false)
        } else {
            store(key, lease, Some(value), age)
        }
    })
}

fn absent(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease) = (args.word("key")?, parse_lease(&mut args)?);
    let mut ttl = settings::ABSENT_TTL_MS.millis();
    while args.option()?.is_some() {
        ttl = args.duration("ms")?;
    }
    let age = Age::fresh_for(ttl).jittered(settings::JITTER_PERCENT.get(), ctx.random());
    end_lease(ctx, name, lease, Ending::Success, |key| store(key, lease, None, age))
}

fn fail(ctx: &Ctx, mut args: Args) -> Result {
    let (name, lease) = (args.word("key")?, parse_lease(&mut args)?);
    let mut backoff = settings::BACKOFF_MS.millis();
    while args.option()?.is_some() {
        backoff = args.duration_or_none("ms")?;
    }
    let ending = if backoff == Millis::ZERO { Ending::HandedBack } else { Ending::Failure };
    end_lease(ctx, name, lease, ending, |key| give_up(key, lease, backoff))
}

/// `change` says whether the lease counted. Its group hears of the ending either way: the query is over.
fn end_lease(
    ctx: &Ctx,
    name: &Str,
    lease: u64,
    ending: Ending,
    change: impl FnOnce(Key) -> Result<bool>,
) -> Result {
    with_groups(ctx, |groups| {
        if !groups.is_empty() {
            groups.end(lease, &ctx.key_id(name), ending, ctx.now());
        }
    });
    let counted = change(ctx.write(name))?;
    match (ending, counted) {
        (Ending::Success, false) => FILLS_REFUSED.add_one(),
        (Ending::Failure, true) => FAILURES.add_one(),
        _ => {}
    }
    serve_waiters(ctx, name);
    ctx.reply(counted);
    Ok(())
}

fn store(mut key: Key, lease: u64, value: Option<&Str>, age: Age) -> Result<bool> {
    let ctx = key.ctx();
    let Held::Value(entry) = key.held_mut::<Entry>()? else { return Ok(false) };
    if !entry.fill(lease, ctx.db_term(), value.map(Str::bytes), age, ctx.now()) {
        return Ok(false);
    }
    let expiry = entry.needed_until();
    match value {
        Some(value) => commit(key, Written::Value(value), expiry, c"cache.fill"),
        None => commit(key, Written::Head, expiry, c"cache.absent"),
    }
    Ok(true)
}

fn give_up(mut key: Key, lease: u64, backoff: Millis) -> Result<bool> {
    let (ctx, expiry) = (key.ctx(), key.expiry());
    let (term, now) = (ctx.db_term(), ctx.now());
    let Held::Value(entry) = key.held_mut::<Entry>()? else { return Ok(false) };
    if !entry.is_newest(lease, term) {
        entry.end_lease(lease);
        return Ok(false);
    }
    let expiry = entry.keeping_removal(expiry, now, |entry| entry.fail(backoff, now));
    commit(key, Written::Head, expiry, c"cache.fail");
    Ok(true)
}

fn set(ctx: &Ctx, mut args: Args) -> Result {
    let (name, value) = (args.word("key")?, args.word("value")?);
    let entry = Entry::new(value.bytes(), parse_age(ctx, args)?, ctx.now());
    let expiry = entry.needed_until();
    let mut key = ctx.write(name);
    match key.held_mut::<Entry>()? {
        Held::Value(old) => *old = entry,
        Held::String(_) | Held::Nothing => _ = key.insert(entry),
    }
    commit(key, Written::Value(value), expiry, c"cache.set");
    serve_waiters(ctx, name);
    ctx.reply(OK);
    Ok(())
}

fn mark_stale(ctx: &Ctx, mut args: Args) -> Result {
    let now = ctx.now();
    let mut affected = 0_u64;
    let mut seen = HashSet::new();
    for name in args.rest().iter().filter(|name| seen.insert(name.bytes())) {
        let mut key = ctx.write(name);
        let expiry = key.expiry();
        match key.held_mut::<Entry>() {
            Ok(Held::Nothing) | Err(_) => continue,
            Ok(Held::Value(entry)) if entry.may_be_stale(now) => {
                let expiry = entry.keeping_removal(expiry, now, |entry| entry.mark_stale(now));
                commit(key, Written::Head, expiry, c"cache.markstale");
            }
            Ok(Held::Value(_) | Held::String(_)) => key.commit_removal([c"cache.markstale"]),
        }
        affected += 1;
    }
    ctx.reply(affected);
    Ok(())
}
