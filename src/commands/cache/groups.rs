//! The load groups' lines in INFO.

use std::cmp::Reverse;
use std::fmt::Write;

use super::state::with_cache;
use crate::host::{Ctx, Info};

const MOST_LINES: usize = 100;
const LONGEST_NAME_SHOWN: usize = 128;

/// Open and busy groups come first, as not all may be shown.
pub fn group_lines(ctx: &Ctx, info: &Info) {
    with_cache(ctx, |cache| {
        let mut shown: Vec<_> = cache.groups.iter().collect();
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
