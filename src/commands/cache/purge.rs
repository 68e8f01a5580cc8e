//! Invalidation: by key, and by tag.

use std::collections::HashSet;

use super::state::with_cache;
use super::steps::take_step;
use super::sweeps;
use crate::commands::draw_numbers;
use crate::counters::PURGES;
use crate::domain::cache::{Cause, Purge};
use crate::domain::limits;
use crate::domain::time::Millis;
use crate::host::{Access, Args, Command, Ctx, Error, Flag, Options, Param, Result};
use crate::options;

options!(PurgeOption { Soft = "SOFT", Settle = "SETTLE", IfEqual = "IFEQ" });

const KEY: Param = Param::key("key", Access::Write);
const SOFT: Param = Param::flag(PurgeOption::Soft.token()).optional();
const SETTLE: Param = Param::integer("ms").option(PurgeOption::Settle.token());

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

pub const PURGE: Command = Command {
    name: "CACHE.PURGE",
    summary: "Removes an entry or a plain string, or turns it stale. With SETTLE, what is stored next does not last.",
    complexity: "O(1), and O(log n) in settle times and for each tag",
    flags: &[Flag::Write],
    params: &[KEY, SOFT, SETTLE, Param::bytes("value").option(PurgeOption::IfEqual.token())],
    example: r#"
> CACHE.PURGE user:1 SETTLE 30000
(integer) 0
> CACHE.SET user:1 "from a lagging replica" 600000
OK
> CACHE.GET user:1
1) hit
2) "from a lagging replica"
3) (nil)
4) (integer) 29990
"#,
    handler: purge,
};

pub const PURGE_TAGS: Command = Command {
    name: "CACHE.PURGETAGS",
    summary: "Purges every key on this node that has one of the tags, and answers how many there were.",
    complexity: "O(log n) for each key, in steps between which other clients are served",
    flags: &[Flag::Write, Flag::Slow, Flag::Blocking, Flag::AllShards],
    params: &[Param::integer("count"), Param::bytes("tag").repeated(), SOFT, SETTLE],
    example: r#"
> CACHE.SET page:1 "Ada, Grace" 60000 TAGS 2 user:1 user:2
OK
> CACHE.PURGETAGS 1 user:2
(integer) 1
> EXISTS page:1
(integer) 0
"#,
    handler: purge_tags,
};

/// With the value of IFEQ.
fn parse_purge<'a>(mut args: Args<'a>, allowed: &[PurgeOption]) -> Result<(Purge, Option<&'a [u8]>)> {
    let (mut purge, mut expected) = (Purge::default(), None);
    while let Some(option) = args.option_of(allowed)? {
        match option {
            PurgeOption::Soft => purge.is_soft = true,
            PurgeOption::Settle => purge.settle = Millis(args.integer("ms", limits::SETTLE)?),
            PurgeOption::IfEqual => expected = Some(args.bytes("value")?),
        }
    }
    Ok((purge, expected))
}

fn mark_stale(ctx: &Ctx, mut args: Args) -> Result {
    let (mut seen, soft) = (HashSet::new(), Purge { is_soft: true, settle: Millis::ZERO });
    let names = args.rest().iter().filter(|name| seen.insert(name.bytes()));
    ctx.reply(
        names
            .filter(|name| take_step(ctx, **name, |step| step.purge(soft, Cause::MarkStale)) == Ok(true))
            .count(),
    );
    Ok(())
}

fn purge(ctx: &Ctx, mut args: Args) -> Result {
    let name = args.word("key")?;
    let (purge, expected) = parse_purge(args, PurgeOption::ALL)?;
    // The reply would tell whether a guess at the value is right.
    if expected.is_some() {
        ctx.check_readable(name)?;
    }
    let found = take_step(ctx, name, |step| {
        expected.is_none_or(|value| step.shows(value)).then(|| step.purge(purge, Cause::Purge))
    })?;
    if found.is_some() {
        PURGES.add_one();
    }
    if found == Some(false) {
        ctx.replicate_nothing();
    }
    ctx.reply(found == Some(true));
    Ok(())
}

fn purge_tags(ctx: &Ctx, mut args: Args) -> Result {
    let tags = Vec::from_iter(args.counted("tag", limits::PURGED_TAGS)?.iter().map(|tag| tag.bytes()));
    let (purge, _) = parse_purge(args, &[PurgeOption::Soft, PurgeOption::Settle])?;
    // There the server would look for every key in the slot of the transaction.
    if ctx.is_cluster() && !ctx.can_block() {
        return Err(Error::new("in a cluster, CACHE.PURGETAGS is not allowed inside MULTI or a script"));
    }
    PURGES.add_one();
    let sweep = with_cache(ctx, |cache| {
        draw_numbers(ctx, |numbers| cache.purge_tags(ctx.db(), &tags, purge, numbers, ctx.now()))
    });
    sweeps::run_for_caller(ctx, sweep, purge);
    Ok(())
}
