//! Acquiring, releasing and renewing.

use super::eviction;
use super::steps::{Fence, SEEKERS, pass_time, take_step};
use crate::domain::key::Name;
use crate::domain::limits;
use crate::domain::lock::{Acquired, Ask, Mode};
use crate::domain::time::Millis;
use crate::host::{Access, Args, Command, Ctx, Error, Flag, Keeps, Param, Result};
use crate::options;

const KEY: Param = Param::key("key", Access::ReadWrite);
const TOKEN: Param = Param::bytes("token");
const TTL: Param = Param::integer("ttl-ms");

options!(AcquireOption { MaxWait = "MAXWAIT", Read = "READ", Permits = "PERMITS", Reentrant = "REENTRANT", KeepAlive = "KEEPALIVE" });

pub const ACQUIRE: Command = Command {
    name: "LOCK.ACQUIRE",
    summary: "Takes a lock, a read lock or a permit for a token. Answers a fence, or nil.",
    complexity: "O(log n) in holders and waiters",
    flags: &[Flag::Write, Flag::Blocking],
    params: &[
        KEY,
        TOKEN,
        TTL,
        Param::integer("ms").option(AcquireOption::MaxWait.token()),
        Param::one_of(
            "mode",
            &[
                Param::flag(AcquireOption::Read.token()),
                Param::integer("n").after(AcquireOption::Permits.token()),
            ],
        )
        .optional(),
        Param::flag(AcquireOption::Reentrant.token()).optional(),
        Param::integer("max-ms").option(AcquireOption::KeepAlive.token()),
    ],
    example: r#"
> LOCK.ACQUIRE job:7 token-a 30000
(integer) 3600000000000001
> LOCK.ACQUIRE job:7 token-b 30000 MAXWAIT 50
(nil)
> LOCK.ACQUIRE job:7 token-a 30000
(integer) 3600000000000001
"#,
    handler: acquire,
};

pub const RELEASE: Command = Command {
    name: "LOCK.RELEASE",
    summary: "Gives up the token's hold, or cancels its wait. Answers 0 if it did not hold the lock.",
    complexity: "O(log n) in holders and waiters, for each waiter that gets the lock",
    flags: &[Flag::Write],
    params: &[KEY, TOKEN],
    example: r#"
> LOCK.ACQUIRE job:7 token-a 30000
(integer) 3600000000000001
> LOCK.RELEASE job:7 token-b
(integer) 0
> LOCK.RELEASE job:7 token-a
(integer) 1
"#,
    handler: release,
};

pub const RENEW: Command = Command {
    name: "LOCK.RENEW",
    summary: "Makes the token's hold end ttl-ms from now. Answers 0 if it did not hold the lock.",
    complexity: "O(log n) in holders and waiters",
    flags: &[Flag::Write],
    params: &[KEY, TOKEN, TTL],
    example: r#"
> SET job:7 token-a NX PX 10000
OK
> LOCK.RENEW job:7 token-a 30000
(integer) 1
"#,
    handler: renew,
};

fn parse_ask(ctx: &Ctx, mut args: Args) -> Result<(Ask, Millis)> {
    let (token, ttl) = (Name::from(args.bytes("token")?), args.duration("ttl-ms")?);
    let mut ask = Ask { token, ttl, mode: Mode::Exclusive, reentrant: false, keep_alive: None };
    let mut max_wait = Millis::ZERO;
    while let Some(option) = args.option()? {
        match option {
            AcquireOption::MaxWait => max_wait = args.duration_or_none("ms")?,
            AcquireOption::Read | AcquireOption::Permits if ask.mode != Mode::Exclusive => {
                return Err(Error::new("READ and PERMITS exclude each other; give one of them"));
            }
            AcquireOption::Read => ask.mode = Mode::Read,
            AcquireOption::Permits => ask.mode = Mode::Permits(args.integer("n", limits::PERMITS)? as u32),
            AcquireOption::Reentrant => ask.reentrant = true,
            AcquireOption::KeepAlive => {
                ask.keep_alive = Some(ctx.keep_alive(Keeps::Holds, args.duration("max-ms")?)?)
            }
        }
    }
    Ok((ask, max_wait))
}

fn acquire(ctx: &Ctx, mut args: Args) -> Result {
    let name = args.word("key")?;
    let (ask, max_wait) = parse_ask(ctx, args)?;
    let memory_full = ctx.memory_full() || eviction::is_futile(ctx);
    let answer = take_step(ctx, name, |step, _| {
        match step.acquire(&ask, ctx.new_ticket(), memory_full, || ctx.connection(Keeps::Holds)) {
            Acquired::Fence(fence) => Some(Ok(Fence(Some(fence)))),
            Acquired::NoMemory => Some(Err(Error::OUT_OF_MEMORY)),
            Acquired::Busy(ticket) if max_wait > Millis::ZERO && ctx.can_block() => {
                step.wait(ticket, SEEKERS.block(ctx, name, ticket, ask, max_wait, Fence(None)));
                None
            }
            Acquired::Busy(_) | Acquired::Refused => Some(Ok(Fence(None))),
        }
    })?;
    answer.into_iter().for_each(|answer| ctx.reply(answer));
    Ok(())
}

fn release(ctx: &Ctx, mut args: Args) -> Result {
    let (name, token) = (args.word("key")?, args.bytes("token")?);
    let (released, holds_string) = take_step(ctx, name, |step, string| {
        (step.release(token), string.is_some_and(|string| string.bytes() == token))
    })?;
    if holds_string {
        ctx.write(name).commit_removal([c"lock.release"]);
        pass_time(ctx, name);
    }
    ctx.reply(released || holds_string);
    Ok(())
}

fn renew(ctx: &Ctx, mut args: Args) -> Result {
    let (name, token, ttl) = (args.word("key")?, args.bytes("token")?, args.duration("ttl-ms")?);
    let (renewed, holds_string) = take_step(ctx, name, |step, string| {
        (
            step.renew(token, ttl, || ctx.connection(Keeps::Holds)),
            string.is_some_and(|string| string.bytes() == token),
        )
    })?;
    if holds_string {
        ctx.write(name).commit_expiry(ctx.now() + ttl, [c"lock.renew"]);
    }
    ctx.reply(renewed || holds_string);
    Ok(())
}
