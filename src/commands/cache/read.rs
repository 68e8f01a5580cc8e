//! The two reads. A hit opens the key once, to read, and allocates nothing.

use prefetch_index::prefetch_index;

use super::answer::{Answer, Status};
use super::entry::{Written, commit};
use super::hot_keys::count_read;
use super::leasing::{Bid, Request, bid, park, serve_waiters};
use crate::commands::filter;
use crate::counters::WAITS;
use crate::domain::cache::{BreakerRule, Entry, GroupAsk, View};
use crate::domain::key::Name;
use crate::domain::queue::Ticket;
use crate::domain::time::Millis;
use crate::host::{Access, Args, Command, Ctx, Error, Flag, Held, Key, Param, Result, Str};
use crate::settings;

const MOST_LOADS: u64 = 1_000_000_000;

pub const GET_OR_EXPIRE: Command = Command {
    name: "CACHE.GETOREXPIRE",
    summary: "Reads a key and, in the same atomic step, decides who reloads it.",
    complexity: "O(1), and O(log n) in groups and waiters when it is not a hit",
    flags: &[Flag::Write, Flag::Blocking],
    params: &[
        Param::key("key", Access::ReadWrite),
        Param::integer("ms").option("LEASE"),
        Param::integer("ms").option("MAXWAIT"),
        Param::flag("REFRESH").optional(),
        Param::block("filter", &[Param::bytes("filter"), Param::bytes("item")]).option("FILTER"),
        Param::block(
            "group",
            &[
                Param::bytes("name"),
                Param::integer("max-loads"),
                Param::block("breaker", &[Param::integer("failures"), Param::integer("pause-ms")])
                    .option("BREAKER"),
            ],
        )
        .option("GROUP"),
    ],
    example: r#"
> CACHE.GETOREXPIRE user:1 LEASE 5000 GROUP users 20
1) load
2) (nil)
3) (integer) 3600000000000001
4) (integer) 5000
"#,
    handler: get_or_expire,
};

pub const GET: Command = Command {
    name: "CACHE.GET",
    summary: "Reads a key and takes no lease. It works on replicas and with client tracking.",
    complexity: "O(1)",
    flags: &[],
    params: &[Param::key("key", Access::Read)],
    example: r#"
> SET user:1 Ada
OK
> CACHE.GET user:1
1) hit
2) "Ada"
3) (nil)
4) (integer) -1
"#,
    handler: get,
};

struct Options<'a> {
    request: Request,
    max_wait: Millis,
    refresh: bool,
    filter: Option<(&'a Str, &'a [u8])>,
}

#[inline]
fn parse_options(mut args: Args) -> Result<Options> {
    let request = Request { lease: settings::LEASE_MS.millis(), group: None };
    let mut options = Options { request, max_wait: Millis::ZERO, refresh: false, filter: None };
    let mut breaker = None;
    while let Some(option) = args.option()? {
        match option {
            "LEASE" => options.request.lease = args.duration("ms")?,
            "MAXWAIT" => options.max_wait = args.duration_or_none("ms")?,
            "REFRESH" => options.refresh = true,
            "FILTER" => options.filter = Some((args.word("filter")?, args.bytes("item")?)),
            "GROUP" => {
                let name = Name::from_slice(args.bytes("name")?);
                let max_loads = args.integer("max-loads", 1..=MOST_LOADS)? as usize;
                options.request.group = Some(GroupAsk { name, max_loads, breaker: None });
            }
            _ => {
                let failures = args.integer("failures", 1..=BreakerRule::MOST_FAILURES as u64)? as usize;
                breaker = Some(BreakerRule { failures, pause: args.duration("pause-ms")? });
            }
        }
    }
    if breaker.is_some() {
        options.request.group.as_mut().ok_or_else(|| Error::new("BREAKER needs a GROUP"))?.breaker = breaker;
    }
    Ok(options)
}

/// What the key shows, and the entry if it is one.
#[inline]
fn look<'a>(key: &'a Key) -> Result<(View<'a>, Option<&'a Entry>)> {
    let held = key.held::<Entry>()?;
    // The entry is rarely in the CPU's cache, and reading the clock takes about as long as fetching it.
    if let Held::Value(entry) = held {
        prefetch_index(std::slice::from_ref(entry), 0);
    }
    let now = key.ctx().now();
    count_read(key.ctx(), key.name());
    Ok(match held {
        Held::Value(entry) => (entry.view(now), Some(entry)),
        Held::String(value) => (View::Fresh { value: value.bytes(), left: key.expiry() - now }, None),
        Held::Nothing => (View::Miss, None),
    })
}

fn get(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("key")?);
    ctx.reply(Answer::of(look(&key)?.0));
    Ok(())
}

fn get_or_expire(ctx: &Ctx, mut args: Args) -> Result {
    let name = args.word("key")?;
    let options = parse_options(args)?;
    if let Some((filter, _)) = options.filter {
        ctx.check_second_key(name, filter)?;
    }
    let key = ctx.read(name);
    let (view, entry) = look(&key)?;
    let is_miss = matches!(view, View::Miss);
    let due = match (view, entry) {
        (View::Fresh { .. }, _) if options.refresh => true,
        (View::Fresh { left, .. }, Some(entry)) if entry.due_to_slide(left) => {
            drop(key);
            return slide(ctx, name);
        }
        (View::Fresh { left, .. }, Some(entry))
            if settings::EARLY_REFRESH.is_on() && entry.due_early(left, || ctx.random()) =>
        {
            true
        }
        (View::Fresh { .. } | View::Absent { .. }, _) => {
            ctx.reply(Answer::of(view));
            return Ok(());
        }
        (View::Stale { .. } | View::Miss, _) => false,
    };
    drop(key);
    if let Some((filter, item)) = options.filter.filter(|_| is_miss)
        && filter::rules_out(ctx, filter, item)?
    {
        ctx.reply(Answer::bare(Status::RuledOut, Millis::ZERO));
        return Ok(());
    }
    reload(ctx, name, options, due)
}

fn reload(ctx: &Ctx, name: &Str, options: Options, due: bool) -> Result {
    // Those who were here first go first, even if their timer has not fired yet.
    serve_waiters(ctx, name);
    if let Bid::MustWait(hindrance) =
        bid(ctx, name, &options.request, Ticket::LAST, due, |answer| ctx.reply(answer))?
    {
        WAITS.add_one();
        let wait = Answer::bare(Status::Wait, hindrance.pause());
        if options.max_wait == Millis::ZERO || !ctx.can_block() {
            ctx.reply(wait);
            return Ok(());
        }
        park(ctx, name, options.request, hindrance, options.max_wait, wait);
        return Ok(());
    }
    // A caller without their group may have got the lease that they were queued for.
    serve_waiters(ctx, name);
    Ok(())
}

fn slide(ctx: &Ctx, name: &Str) -> Result {
    let mut key = ctx.write(name);
    let (expiry, now) = (key.expiry(), ctx.now());
    let Some(entry) = key.get_mut::<Entry>()? else {
        ctx.reply(Answer::bare(Status::Wait, Millis(1)));
        return Ok(());
    };
    // Like a new write, sliding overrides a PEXPIRE that had brought the removal forward.
    let expiry = entry.keeping_removal(expiry.max(entry.end()), now, |entry| entry.slide(now));
    ctx.reply(Answer::of(entry.view(now)));
    commit(key, Written::Head, expiry, c"cache.slide");
    Ok(())
}
