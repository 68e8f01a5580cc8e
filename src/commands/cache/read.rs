//! The two reads. A hit opens the key once, to read, and allocates nothing.

use super::answer::Answered;
use super::hot_keys::count_read;
use super::steps::{READERS, answer_by_step};
use crate::commands::filter;
use crate::counters::WAITS;
use crate::domain::cache::{Answer, BreakerRule, Glance, GroupAsk, Packed, Reading, Request, Status, View};
use crate::domain::key::Name;
use crate::domain::limits;
use crate::domain::time::Millis;
use crate::host::{Access, Args, Command, Ctx, Error, Flag, Held, Keeps, Key, Lent, Param, Result, Str};
use crate::{options, settings};

options!(ReadOption { Lease = "LEASE", KeepAlive = "KEEPALIVE", MaxWait = "MAXWAIT", Refresh = "REFRESH", Filter = "FILTER", Group = "GROUP", Breaker = "BREAKER", Batch = "BATCH" });

pub const GET_OR_EXPIRE: Command = Command {
    name: "CACHE.GETOREXPIRE",
    summary: "Reads a key and, in the same atomic step, decides who reloads it.",
    complexity: "O(1), and O(log n) in groups and waiters when it is not a hit",
    flags: &[Flag::Write, Flag::Blocking],
    params: &[
        Param::key("key", Access::ReadWrite),
        Param::integer("ms").option(ReadOption::Lease.token()),
        Param::integer("max-ms").option(ReadOption::KeepAlive.token()),
        Param::integer("ms").option(ReadOption::MaxWait.token()),
        Param::flag(ReadOption::Refresh.token()).optional(),
        Param::block("filter", &[Param::bytes("filter"), Param::bytes("item")])
            .option(ReadOption::Filter.token()),
        Param::block(
            "group",
            &[
                Param::bytes("name"),
                Param::integer("max-loads"),
                Param::block("breaker", &[Param::integer("failures"), Param::integer("pause-ms")])
                    .option(ReadOption::Breaker.token()),
                Param::bytes("token").option(ReadOption::Batch.token()),
            ],
        )
        .option(ReadOption::Group.token()),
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
fn parse_options<'a>(ctx: &Ctx, mut args: Args<'a>) -> Result<Options<'a>> {
    let request = Request { lease: settings::LEASE_MS.millis(), keep_alive: None, group: None };
    let mut options = Options { request, max_wait: Millis::ZERO, refresh: false, filter: None };
    let (mut breaker, mut batch) = (None, None);
    while let Some(option) = args.option()? {
        match option {
            ReadOption::Lease => options.request.lease = args.duration("ms")?,
            ReadOption::KeepAlive => {
                options.request.keep_alive = Some(ctx.keep_alive(Keeps::Leases, args.duration("max-ms")?)?)
            }
            ReadOption::MaxWait => options.max_wait = args.duration_or_none("ms")?,
            ReadOption::Refresh => options.refresh = true,
            ReadOption::Filter => options.filter = Some((args.word("filter")?, args.bytes("item")?)),
            ReadOption::Group => {
                let name = Name::from(args.bytes("name")?);
                let max_loads = args.integer("max-loads", limits::MAX_LOADS)? as usize;
                options.request.group = Some(GroupAsk { name, max_loads, breaker: None, batch: None });
            }
            ReadOption::Batch => batch = Some(Name::from(args.bytes("token")?)),
            ReadOption::Breaker => {
                let failures = args.integer("failures", limits::FAILURES)? as usize;
                breaker = Some(BreakerRule { failures, pause: args.duration("pause-ms")? });
            }
        }
    }
    match &mut options.request.group {
        Some(group) => (group.breaker, group.batch) = (breaker, batch),
        None if breaker.is_some() => return Err(Error::new("BREAKER needs a GROUP")),
        None if batch.is_some() => return Err(Error::new("BATCH needs a GROUP")),
        None => {}
    }
    Ok(options)
}

fn get(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("key")?);
    match look(&key)? {
        Held::Value(packed) => ctx.reply(Answered(Answer::of(packed.life().view(ctx.now())), packed.value())),
        Held::String(string) => ctx.reply(Answered(string_hit(&key), string.bytes())),
        Held::Nothing => ctx.reply(Answered(Answer::of(View::Miss), [])),
    }
    Ok(())
}

fn get_or_expire(ctx: &Ctx, mut args: Args) -> Result {
    let name = args.word("key")?;
    let Options { request, max_wait, refresh, filter } = parse_options(ctx, args)?;
    if let Some((filter, _)) = filter {
        ctx.check_second_key(name, filter)?;
    }
    let Some(glance) = serve_at_a_glance(&ctx.read(name), refresh)? else { return Ok(()) };
    if let Some((filter, item)) = filter.filter(|_| glance == Glance::Miss)
        && filter::rules_out(ctx, filter, item)?
    {
        ctx.reply(Answered(Answer::bare(Status::RuledOut, Millis::ZERO), []));
        return Ok(());
    }
    let reading = if refresh || glance == Glance::Due { Reading::Due } else { Reading::Plain };
    answer_by_step(ctx, name, |step| {
        let answer = step.read(&request, reading);
        if matches!(answer.status, Status::Wait | Status::Queued) {
            WAITS.add_one();
            if answer.status == Status::Wait && max_wait > Millis::ZERO && ctx.can_block() {
                let ticket = ctx.new_ticket();
                step.park(
                    ticket,
                    READERS.block(ctx, name, ticket, request, max_wait, Answered(answer.on_timeout(), [])),
                );
                return None;
            }
        }
        Some(answer)
    })
}

/// Replies if the read needs no step, and else says why it does.
#[inline]
fn serve_at_a_glance(key: &Key, refresh: bool) -> Result<Option<Glance>> {
    let ctx = key.ctx();
    match look(key)? {
        Held::Value(packed) => {
            let draw = settings::EARLY_REFRESH.is_on().then_some(|| ctx.random());
            match packed.glance(draw, ctx.now()) {
                Glance::Served(View::Fresh { .. }) if refresh => return Ok(Some(Glance::Due)),
                Glance::Served(view) => ctx.reply(Answered(Answer::of(view), packed.value())),
                glance => return Ok(Some(glance)),
            }
        }
        Held::String(_) if refresh => return Ok(Some(Glance::Due)),
        Held::String(string) => ctx.reply(Answered(string_hit(key), string.bytes())),
        Held::Nothing => return Ok(Some(Glance::Miss)),
    }
    Ok(None)
}

#[inline]
pub fn look<'a>(key: &'a Key) -> Result<Held<'a, Lent<'a, Packed>>> {
    // The entry is rarely in the CPU's cache, and reading the clock takes about as long as fetching it.
    key.prefetch();
    key.ctx().now();
    count_read(key.ctx(), key.name());
    key.held()
}

fn string_hit(key: &Key) -> Answer {
    Answer::of(View::Fresh { left: key.expiry() - key.ctx().now() })
}
