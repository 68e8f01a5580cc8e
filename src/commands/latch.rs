//! The countdown latch.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::domain::key::Db;
use crate::domain::limits;
use crate::domain::lock::Latch;
use crate::domain::time::{Instant, Millis};
use crate::host::{
    Access, Args, Arrival, Beside, Command, Ctx, DataType, Error, Flag, Line, Nil, Param, Result, Str, Value,
    WaitingRoom,
};

pub static DATA_TYPE: DataType = DataType::journaled::<Latch>(c"cw-latch-");

/// How a latch ended, shared by its waiters: `Some(true)` if it opened, `None` if it vanished. It is noted when it
/// happens, because by the time that a timer answers them the key may be gone, or hold another latch.
type Ending = Rc<OnceCell<Option<bool>>>;

pub static WATCHERS: WaitingRoom<Ending> = WaitingRoom::new(recheck);

pub const COMMANDS: &[Command] = &[
    Command {
        name: "LATCH.SET",
        summary: "Creates a countdown latch. Answers 0 if it exists.",
        complexity: "O(1)",
        flags: &[Flag::Write, Flag::DenyOom],
        params: &[Param::key("key", Access::Write), Param::integer("count"), Param::integer("ttl-ms")],
        example: r#"
> LATCH.SET import 2 60000
(integer) 1
"#,
        handler: set,
    },
    Command {
        name: "LATCH.DOWN",
        summary: "Counts a token, once. Answers the count left, or nil if there is no latch.",
        complexity: "O(log n) in tokens, and O(1) for each waiter",
        flags: &[Flag::Write],
        params: &[Param::key("key", Access::ReadWrite), Param::bytes("token")],
        example: r#"
> LATCH.SET import 2 60000
(integer) 1
> LATCH.DOWN import part-1
(integer) 1
> LATCH.DOWN import part-1
(integer) 1
"#,
        handler: down,
    },
    Command {
        name: "LATCH.WAIT",
        summary: "Waits for a latch. Answers 1 once it is open, 0 when time is up, nil if it is missing or vanishes.",
        complexity: "O(log n) in waiters",
        flags: &[Flag::Blocking],
        params: &[Param::key("key", Access::Read), Param::integer("ms")],
        example: r#"
> LATCH.SET import 1 60000
(integer) 1
> LATCH.WAIT import 50
(integer) 0
> LATCH.DOWN import part-1
(integer) 0
> LATCH.WAIT import 50
(integer) 1
"#,
        handler: wait,
    },
];

impl Value for Latch {
    fn data_type() -> &'static DataType {
        &DATA_TYPE
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }

    fn allocations(&self) -> usize {
        self.tokens()
    }

    fn needs_shelter(&self, _: &Ctx) -> bool {
        self.left() > 0
    }

    fn arrived(&mut self, ctx: &Ctx, db: Db, name: &Str, _: Arrival) {
        WATCHERS.recheck_soon(ctx, db, name.bytes());
    }

    fn unlinked(&mut self, ctx: &Ctx, db: Db, name: &Str) {
        note_ending(ctx, db, name, (self.left() == 0).then_some(true));
        WATCHERS.recheck_soon(ctx, db, name.bytes());
    }
}

fn set(ctx: &Ctx, mut args: Args) -> Result {
    let (name, count) = (args.word("key")?, args.integer("count", limits::LATCH_COUNT)?);
    let ttl = args.duration("ttl-ms")?;
    let mut key = ctx.write(name);
    let is_new = key.get::<Latch>()?.is_none();
    if is_new {
        key.insert(Latch::new(count));
        key.commit_whole::<Latch>(ctx.now() + ttl, [c"latch.set"]);
        // Anyone still here waited for an earlier latch, which has just vanished.
        end(ctx, name, None);
    }
    ctx.reply(is_new);
    Ok(())
}

fn down(ctx: &Ctx, mut args: Args) -> Result {
    let (name, token) = (args.word("key")?, args.bytes("token")?);
    let memory_full = ctx.memory_full();
    let mut key = ctx.write(name);
    let Some(latch) = key.get_mut::<Latch>()? else {
        ctx.reply(Nil);
        return Ok(());
    };
    if memory_full && latch.would_grow(token) {
        return Err(Error::OUT_OF_MEMORY);
    }
    let (change, left) = (latch.down(token), latch.left());
    if let Some(change) = change {
        let expiry = key.expiry();
        key.commit::<Latch>(expiry, [(change, Beside::Bytes(token))], [c"latch.down"]);
        if left == 0 {
            end(ctx, name, Some(true));
        }
    }
    ctx.reply(left);
    Ok(())
}

fn wait(ctx: &Ctx, mut args: Args) -> Result {
    let (name, patience) = (args.word("key")?, args.duration("ms")?);
    let is_open = ctx.read(name).get::<Latch>()?.map(|latch| latch.left() == 0);
    if is_open != Some(false) || !ctx.can_block() {
        ctx.reply(is_open);
        return Ok(());
    }
    let ticket = ctx.new_ticket();
    let ending = WATCHERS.newest_request(ctx, ctx.db(), name).filter(|ending| ending.get().is_none());
    let waiter = WATCHERS.block(ctx, name, ticket, ending.unwrap_or_default(), patience, false);
    WATCHERS.with_line(ctx, name, |line| line.queue.insert(ticket, None, waiter));
    WATCHERS.recheck_soon(ctx, ctx.db(), name.bytes());
    Ok(())
}

fn recheck(ctx: &Ctx, name: &Str) {
    if !ctx.may_read(name) {
        return WATCHERS.try_again(ctx, name, false);
    }
    let key = ctx.read(name);
    let (is_open, expiry) = (key.get::<Latch>().ok().flatten().map(|latch| latch.left() == 0), key.expiry());
    drop(key);
    if is_open != Some(false) {
        return end(ctx, name, is_open);
    }
    answer_ended(ctx, name);
    if WATCHERS.waiters(ctx, name) > 0 {
        // The server counts a key as expired only after its time, and may be slow to notice by itself.
        WATCHERS.recheck_by(ctx, &ctx.key_id(name), expiry.max(ctx.now()) + Millis(1));
    }
}

/// Only the first ending counts.
fn note_ending(ctx: &Ctx, db: Db, name: &Str, how: Option<bool>) {
    if let Some(ending) = WATCHERS.newest_request(ctx, db, name) {
        ending.get_or_init(|| how);
    }
}

fn end(ctx: &Ctx, name: &Str, how: Option<bool>) {
    note_ending(ctx, ctx.db(), name, how);
    answer_ended(ctx, name);
}

fn answer_ended(ctx: &Ctx, name: &Str) {
    let next = |line: &mut Line<Ending>| {
        let (ticket, first) = line.queue.first()?;
        let how = *first.request.get()?;
        let waiter = line.queue.remove(ticket)?;
        if line.queue.is_empty() {
            line.recheck_at = Instant::NEVER;
        }
        Some((waiter, how))
    };
    while let Some((waiter, how)) = WATCHERS.with_line(ctx, name, next) {
        waiter.answer(ctx, how);
    }
}
