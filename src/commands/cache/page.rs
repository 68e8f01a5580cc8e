//! CACHE.MGET, the read of a whole page.

use super::answer::Answered;
use super::read::look;
use crate::counters::{HITS, MISSES};
use crate::domain::cache::{Answer, View};
use crate::host::{Access, Args, Bulk, Command, Ctx, Held, Nil, Param, Result};
use crate::settings;

pub const MGET: Command = Command {
    name: "CACHE.MGET",
    summary: "Reads many keys and takes no lease: a fresh value as it is, nil for a miss, else the reply of CACHE.GET.",
    complexity: "O(1) for each key",
    flags: &[],
    params: &[Param::key("key", Access::Read).repeated()],
    example: r#"
> CACHE.SET user:1 Ada 60000
OK
> CACHE.SET user:2 Grace 60000 STALE 300000
OK
> CACHE.MARKSTALE user:2
(integer) 1
> CACHE.MGET user:1 user:2 user:3
1) "Ada"
2) 1) stale
   2) "Grace"
   3) (nil)
   4) (integer) 0
3) (nil)
"#,
    handler: mget,
};

fn mget(ctx: &Ctx, mut args: Args) -> Result {
    let (names, refreshes_early) = (args.rest(), settings::EARLY_REFRESH.is_on());
    let hit = |value: &[u8]| {
        HITS.add_one();
        ctx.reply(Bulk(value));
    };
    ctx.reply_array(names.len());
    for name in names {
        match look(&ctx.read(name)) {
            Ok(Held::Value(packed)) if packed.is_plain_hit(refreshes_early, ctx.now()) => hit(packed.value()),
            Ok(Held::Value(packed)) if packed.life().view(ctx.now()) != View::Miss => {
                ctx.reply(Answered(Answer::of(packed.life().view(ctx.now())), packed.value()));
            }
            Ok(Held::String(string)) => hit(string.bytes()),
            Ok(Held::Value(_) | Held::Nothing) | Err(_) => {
                MISSES.add_one();
                ctx.reply(Nil);
            }
        }
    }
    Ok(())
}
