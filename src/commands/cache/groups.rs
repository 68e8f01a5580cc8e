//! This node's load groups, their timer and their lines in INFO.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::fmt::Write;

use super::READERS;
use crate::domain::cache::Groups;
use crate::host::{Alarm, Ctx, Global, Info};

const MOST_LINES: usize = 100;
const LONGEST_NAME_SHOWN: usize = 128;

static GROUPS: Global<(LazyCell<Groups>, Alarm)> =
    Global::new((LazyCell::new(Groups::default), Alarm::new()));

/// Lends out the groups, brought up to date.
///
/// A freed place is handed on from a timer, never by the command that freed it: in a cluster, a command can
/// only reach the keys of its own slot.
pub fn with_groups<T>(ctx: &Ctx, change: impl FnOnce(&mut Groups) -> T) -> T {
    let (result, woken) = GROUPS.with(ctx, |(groups, alarm)| {
        groups.advance(ctx.now());
        let result = change(groups);
        alarm.ring_by(ctx, groups.next_deadline(), || let_time_pass);
        (result, groups.take_woken())
    });
    woken.iter().for_each(|key| READERS.visit_soon(ctx, key.db, &key.name));
    result
}

fn let_time_pass(ctx: &Ctx) {
    with_groups(ctx, |_| ());
}

/// Open and busy groups come first, as not all may be shown.
pub fn group_lines(ctx: &Ctx, info: &Info) {
    with_groups(ctx, |groups| {
        let mut shown: Vec<_> = groups.iter().collect();
        info.line("groups", shown.len());
        shown.sort_by_key(|(_, group)| Reverse((group.is_open(), group.queued_keys(), group.running)));
        for (index, (name, group)) in shown.into_iter().take(MOST_LINES).enumerate() {
            let line = format!(
                "name={},running={},max_loads={},queued={},open={},loads={},failures={}",
                escaped(name),
                group.running,
                group.max_loads,
                group.queued_keys(),
                u8::from(group.is_open()),
                group.loads,
                group.failures,
            );
            info.line(&format!("group{index}"), line);
        }
    });
}

/// Parsers of INFO split at colons, commas and equals signs, so only the plainest bytes stand for themselves.
fn escaped(name: &[u8]) -> String {
    let mut text = String::new();
    for &byte in name.iter().take(LONGEST_NAME_SHOWN) {
        if byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    text
}
