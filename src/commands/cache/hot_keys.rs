//! CACHE.HOTKEYS, and the counting behind it.

use super::state::STATE;
use crate::domain::cache::HotKeys;
use crate::host::{Access, Args, Bulk, Command, Ctx, Flag, OwnedStr, Param, Result, Str};
use crate::{options, settings};

options!(HotKeysOption { Count = "COUNT" });

pub const HOT_KEYS: Command = Command {
    name: "CACHE.HOTKEYS",
    summary: "Lists the most read keys of the last minute or so, with their estimated reads per second.",
    complexity: "O(1): at most 512 keys are tracked",
    flags: &[Flag::Slow],
    params: &[Param::integer("n").option(HotKeysOption::Count.token())],
    example: r#"
> CACHE.GET user:1
1) miss
2) (nil)
3) (nil)
4) (integer) 0
> CACHE.HOTKEYS COUNT 3
1) 1) "user:1"
   2) (integer) 1
"#,
    handler: hot_keys,
};

#[inline]
pub fn count_read(ctx: &Ctx, name: &Str) {
    if settings::HOT_KEYS.is_on() {
        STATE.with(ctx, |state| {
            let tracker = state.hot_keys.get_or_insert_with(|| HotKeys::new(ctx.random()));
            if tracker.wants_sample(ctx.now()) {
                tracker.sample(ctx.db(), name.bytes(), ctx.now());
            }
        });
    }
}

fn hot_keys(ctx: &Ctx, mut args: Args) -> Result {
    let mut count = 10;
    while let Some(HotKeysOption::Count) = args.option()? {
        count = args.integer("n", 1..=i64::MAX as u64)? as usize;
    }
    let hottest =
        STATE.with(ctx, |state| state.hot_keys.as_mut().map(|tracker| tracker.hottest(ctx.db(), ctx.now())));
    let mut hottest = hottest.unwrap_or_default();
    let rights = ctx.user().rights(ctx);
    hottest.retain(|(name, _)| rights.allow(&OwnedStr::new(name), Access::Read));
    hottest.truncate(count);
    ctx.reply_array(hottest.len());
    for (name, per_second) in hottest {
        ctx.reply_array(2);
        ctx.reply(Bulk(&name));
        ctx.reply(per_second);
    }
    Ok(())
}
