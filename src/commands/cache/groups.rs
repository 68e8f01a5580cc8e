//! What an operator sees of the load groups, and can do about one.

use std::cmp::Reverse;
use std::fmt::Write;

use super::state::with_cache;
use crate::domain::cache::{Group, Groups};
use crate::domain::time::Instant;
use crate::host::{Args, Command, Ctx, Flag, Info, Param, Result};

const MOST_LINES: usize = 100;

pub const RESET: Command = Command {
    name: "CACHE.GROUPRESET",
    summary: "Frees all places of a load group and closes its breaker. Answers 0 if there is no such group.",
    complexity: "O(n log n) in the group's running loads",
    flags: &[Flag::Admin, Flag::Slow],
    params: &[Param::bytes("name")],
    example: r#"
> CACHE.GETOREXPIRE user:1 LEASE 86400000 GROUP users 1
1) load
2) (nil)
3) (integer) 3600000000000001
4) (integer) 86400000
> CACHE.GROUPRESET users
(integer) 1
"#,
    handler: reset,
};

fn reset(ctx: &Ctx, mut args: Args) -> Result {
    let name = args.bytes("name")?;
    ctx.reply(with_cache(ctx, |cache| cache.groups.reset(name, ctx.now())));
    Ok(())
}

/// Open and busy groups come first, as not all may be shown.
pub fn group_lines(groups: &Groups, info: &Info, now: Instant) {
    let urgency = |(group, queued): &(&Group, usize)| Reverse((group.is_open(), *queued, group.running));
    let mut shown: Vec<_> = groups.iter().collect();
    info.line("groups", shown.len());
    if shown.len() > MOST_LINES {
        shown.select_nth_unstable_by_key(MOST_LINES, urgency);
        shown.truncate(MOST_LINES);
    }
    shown.sort_by_key(|shown| (urgency(shown), &shown.0.name));
    for (index, (group, queued)) in shown.into_iter().enumerate() {
        let (name, open) = (escaped(&group.name), u8::from(group.is_open()));
        let Group { running, max_loads, loads, failures, load_times, .. } = group;
        let [p50, p99] = [50, 99].map(|percent| load_times.percentile(percent, now).0);
        let line = format!(
            "name={name},running={running},max_loads={max_loads},queued={queued},open={open},loads={loads},failures={failures},\
             load_p50_ms={p50},load_p99_ms={p99}"
        );
        info.line(&format!("group{index}"), line);
    }
}

/// Parsers of INFO split at colons, commas and equals signs, so only the plainest bytes stand for themselves.
fn escaped(name: &[u8]) -> String {
    let mut text = String::new();
    for &byte in name {
        if byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    text
}
