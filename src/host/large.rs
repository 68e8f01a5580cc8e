//! Replies with large values. A module's bytes are copied for each reader, so that many readers of one value can
//! fill the memory. Valkey 9 sends one of its own strings without a copy, so there they share one for a moment.

use std::sync::OnceLock;

use super::{Alarm, Ctx, Global, OwnedStr};
use crate::domain::time::Millis;

/// Valkey with I/O threads copies shorter strings anyway.
pub(super) const SHORTEST: usize = 64 << 10;

const MOST_KEPT: usize = 16;
const KEPT_FOR: Millis = Millis(100);

/// The strings that were sent last, the newest first.
static SENT: Global<(Vec<OwnedStr>, Alarm)> = Global::new((Vec::new(), Alarm::new()));

/// False if the server would gain nothing, and no reply was sent.
#[cold]
pub(super) fn reply_shared(ctx: &Ctx, bytes: &[u8]) -> bool {
    static SHARES_STRINGS: OnceLock<bool> = OnceLock::new();
    let major_version =
        || ctx.server_info(c"server").text(c"valkey_version")?.split('.').next()?.parse().ok();
    if !SHARES_STRINGS.get_or_init(|| major_version().is_some_and(|major: u32| major >= 9)) {
        return false;
    }
    // Comparing the bytes is cheaper than the copy that it saves, and needs no word of a value's change.
    SENT.with(ctx, |(sent, alarm)| {
        let known = sent.iter().position(|string| string.bytes() == bytes);
        let string = known.map_or_else(|| OwnedStr::new(bytes), |at| sent.remove(at));
        // SAFETY: the context and the string are live, and the server takes a reference of its own.
        unsafe { api!(RedisModule_ReplyWithString)(ctx.raw, string.raw()) };
        sent.truncate(MOST_KEPT - 1);
        sent.insert(0, string);
        alarm.ring_by(ctx, ctx.now() + KEPT_FOR, || |ctx: &Ctx| SENT.with(ctx, |(sent, _)| sent.clear()));
    });
    true
}
