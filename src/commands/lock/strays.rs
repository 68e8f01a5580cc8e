//! Finds a lock that needs a timer after RENAME or MOVE, whose target the server does not tell.
//!
//! Such a lock leaves its key and is not freed. While there is one, the keyspace is searched in the background.
//! It answers correctly meanwhile; without its timer, its key could outlive its holds.

use std::sync::Weak;

use super::SEEKERS;
use super::state::{LOCKS, Locks};
use crate::domain::lock::Lock;
use crate::domain::time::{Instant, Millis};
use crate::host::{Alarm, Ctx, Scan};

/// Time for the server to free a deleted lock on another thread, and the rest between two searches.
const BEFORE_SEARCH: Millis = Millis(200);
const BETWEEN_STEPS: Millis = Millis(2);

pub struct Search {
    /// Those that left their keys since the last look, and those that had left before it.
    recent: Vec<Weak<()>>,
    sought: Vec<Weak<()>>,
    scan: Option<Scan>,
    alarm: Alarm,
}

impl Search {
    pub const fn new() -> Self {
        Self { recent: Vec::new(), sought: Vec::new(), scan: None, alarm: Alarm::new() }
    }
}

pub fn note_unlinked(ctx: &Ctx, lock: &mut Lock) {
    if lock.needs_tending() {
        LOCKS.with(ctx, |Locks { search, .. }| {
            search.recent.push(lock.mark_astray());
            search.alarm.ring_by(ctx, ctx.now() + BEFORE_SEARCH, || step);
        });
    }
}

fn step(ctx: &Ctx) {
    let names = LOCKS.with(ctx, |Locks { search: Search { recent, sought, scan, alarm }, .. }| {
        sought.retain(|mark| mark.strong_count() > 0);
        let names = (!sought.is_empty())
            .then(|| scan.get_or_insert_with(|| Scan::new(ctx)).step::<Lock>(ctx))
            .flatten();
        if names.is_some() {
            alarm.ring_by(ctx, ctx.now() + BETWEEN_STEPS, || step);
        } else {
            *scan = None;
            sought.extend(std::mem::take(recent).into_iter().filter(|mark| mark.strong_count() > 0));
            if !sought.is_empty() {
                alarm.ring_by(ctx, ctx.now() + BEFORE_SEARCH, || step);
            }
        }
        names
    });
    for name in names.unwrap_or_default() {
        if ctx.read(&name).get_mut::<Lock>().is_ok_and(|lock| lock.is_some_and(Lock::found)) {
            SEEKERS.recheck_by(ctx, &ctx.key_id(&name), Instant::PAST);
        }
    }
}
