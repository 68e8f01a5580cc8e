//! Grants leases, to the caller or to the readers that are parked.

use std::rc::Rc;

use super::answer::{Answer, Status};
use super::entry::{Written, commit};
use super::groups::with_groups;
use crate::commands::draw_numbers;
use crate::domain::cache::{Entry, GroupAsk, Hindrance, Need, Reading, View};
use crate::domain::queue::Ticket;
use crate::domain::time::Millis;
use crate::host::{Ctx, Error, Held, Result, Str, WaitingRoom};

pub static READERS: WaitingRoom<Request> = WaitingRoom::new(attend);

/// How often a key is looked at while its readers wait for their group. The key may not exist then, and the
/// server tells nobody when a plain SET creates it.
const POLL: Millis = Millis(100);

/// The terms on which a reader would load.
#[derive(Clone, Debug)]
pub struct Request {
    pub lease: Millis,
    pub group: Option<GroupAsk>,
}

pub enum Bid<T> {
    Answered(T),
    MustWait(Hindrance),
}

/// Gives a reader a lease if it needs one and may have it, and hands its answer to `respond`.
/// `due` says that a fresh value is to be reloaded too.
pub fn bid<T>(
    ctx: &Ctx,
    name: &Str,
    request: &Request,
    ticket: Ticket,
    due: bool,
    respond: impl FnOnce(Answer<&[u8]>) -> T,
) -> Result<Bid<T>> {
    let (now, memory_full) = (ctx.now(), ctx.memory_full());
    let mut key = ctx.write(name);
    let expiry = key.expiry();
    let mut created = None;
    let entry = match key.held_mut::<Entry>()? {
        Held::Value(entry) => entry,
        Held::String(value) => created.insert(Entry::from_string(value.bytes(), expiry)),
        Held::Nothing => created.insert(Entry::default()),
    };
    let Some(need) = Need::of(entry.view(now), due) else {
        return Ok(Bid::Answered(respond(Answer::of(entry.view(now)))));
    };
    let (id, group, term) = (ctx.key_id(name), request.group.as_ref(), ctx.db_term());
    let reading = Reading { key: &id, need, group, ticket, memory_full, term, now };
    let granted = with_groups(ctx, |groups| {
        reading.decide(entry, groups)?;
        let lease = draw_numbers(ctx, |numbers| numbers.next(now));
        let expiry =
            entry.keeping_removal(expiry, now, |entry| reading.grant(entry, groups, lease, request.lease));
        Ok((lease, expiry))
    });
    let answer = match (granted, entry.view(now)) {
        (Ok((lease, _)), view) => Answer::leased(view.value(), lease, request.lease),
        (Err(Hindrance::Failing { retry_in }), View::Miss) => Answer::bare(Status::Failed, retry_in),
        (Err(Hindrance::MemoryFull), View::Miss) => return Err(Error::OUT_OF_MEMORY),
        (Err(hindrance), View::Miss) => return Ok(Bid::MustWait(hindrance)),
        (Err(_), view) => Answer::of(view),
    };
    let response = respond(answer);
    if let Ok((_, expiry)) = granted {
        let written = created.map_or(Written::Head, |entry| {
            key.insert(entry);
            Written::Whole
        });
        commit(key, written, expiry, c"cache.lease");
    }
    Ok(Bid::Answered(response))
}

/// Blocks a caller whose bid met `hindrance`.
pub fn park(
    ctx: &Ctx,
    name: &Str,
    request: Request,
    hindrance: Hindrance,
    patience: Millis,
    on_timeout: Answer<&'static [u8]>,
) {
    let ticket = ctx.new_ticket();
    if READERS.waiters(ctx, name) == 0 {
        hold_line(ctx, name, &request, ticket, hindrance);
    }
    let waiter = READERS.block(ctx, name, ticket, request, patience, on_timeout);
    READERS.with_line(ctx, name, |line| line.queue.insert(ticket, None, waiter));
}

/// To be called by a command that may have changed what the key's waiters get.
#[inline]
pub fn serve_waiters(ctx: &Ctx, name: &Str) {
    if READERS.waiters(ctx, name) > 0 {
        serve(ctx, name);
    }
}

fn attend(ctx: &Ctx, name: &Str) {
    let has_waiters = READERS.waiters(ctx, name) > 0;
    if has_waiters && ctx.may_write(name) {
        serve(ctx, name);
    } else if has_waiters && ctx.may_read(name) {
        // No key can be written, so this one holds up nobody, and keeps its place in its group's queue.
        READERS.try_again(ctx, name);
    } else {
        stand_down(ctx, name);
    }
}

/// Answers the waiters, oldest first, until one has to go on waiting. The rest wait behind that one.
fn serve(ctx: &Ctx, name: &Str) {
    let first = || {
        READERS.with_line(ctx, name, |line| line.queue.first().map(|(at, first)| (at, first.request.clone())))
    };
    while let Some((ticket, request)) = first() {
        let answer = match bid(ctx, name, &request, ticket, false, |answer| answer.owned::<Rc<[u8]>>()) {
            Ok(Bid::MustWait(hindrance)) => return hold_line(ctx, name, &request, ticket, hindrance),
            Ok(Bid::Answered(answer))
                if matches!(answer.status, Status::Hit | Status::Stale | Status::Absent) =>
            {
                READERS.answer_all(ctx, name, answer);
                break;
            }
            Ok(Bid::Answered(answer)) => Ok(answer),
            Err(error) => Err(error),
        };
        if let Some(waiter) = READERS.with_line(ctx, name, |line| line.queue.remove(ticket)) {
            waiter.answer(ctx, answer);
        }
    }
    stand_down(ctx, name);
}

/// Arranges for the key's oldest waiter to be tried again when its hindrance may be gone.
fn hold_line(ctx: &Ctx, name: &Str, request: &Request, ticket: Ticket, hindrance: Hindrance) {
    let visit_at = if let Hindrance::Loading { until, .. } = hindrance { until } else { ctx.now() + POLL };
    READERS.with_line(ctx, name, |line| line.visit_at = visit_at);
    let group = request.group.as_ref().filter(|_| hindrance == Hindrance::GroupFull);
    with_groups(ctx, |groups| {
        groups.set_queued(&ctx.key_id(name), group.map(|group| (group, ticket)), ctx.now())
    });
}

/// Takes a key that has no waiters, or whose slot has left, out of the way of its group.
fn stand_down(ctx: &Ctx, name: &Str) {
    with_groups(ctx, |groups| groups.set_queued(&ctx.key_id(name), None, ctx.now()));
    READERS.try_again(ctx, name);
}
