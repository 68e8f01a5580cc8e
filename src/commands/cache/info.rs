//! CACHE.INFO.

use super::READERS;
use super::answer::text;
use super::state::with_cache;
use crate::commands::filter;
use crate::domain::cache::{Answer, Packed};
use crate::host::{Access, Args, Bulk, Command, Ctx, Held, Nil, Param, Result};

pub const INFO: Command = Command {
    name: "CACHE.INFO",
    summary: "Describes a cache entry, a plain string or a filter.",
    complexity: "O(n) in tags",
    flags: &[],
    params: &[Param::key("key", Access::Read)],
    example: r#"
> CACHE.SET user:1 Ada 60000 STALE 300000 TAGS 1 team:7
OK
> CACHE.INFO user:1
 1) "kind"
 2) "entry"
 3) "status"
 4) "hit"
 5) "fresh-ms"
 6) (integer) 57102
 7) "stale-ms"
 8) (integer) 300000
 9) "lease-ms"
10) (integer) 0
11) "backoff-ms"
12) (integer) 0
13) "load-ms"
14) (integer) 0
15) "waiters"
16) (integer) 0
17) "tags"
18) 1) "team:7"
"#,
    handler: info,
};

fn info(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("key")?);
    if filter::reply_info(&key) {
        return Ok(());
    }
    let now = ctx.now();
    match key.held::<Packed>()? {
        Held::Nothing => ctx.reply(Nil),
        Held::String(_) => ctx.reply_fields(&[("kind", &"string")]),
        Held::Value(packed) => {
            let entry = packed.entry();
            let (fresh, stale) = entry.life.time_left(now);
            let lease = with_cache(ctx, |cache| cache.lease_left(&entry, ctx.db_generation(), now));
            ctx.reply_fields(&[
                ("kind", &"entry"),
                ("status", &text(Answer::of(entry.life.view(now)).status).to_str().ok()),
                ("fresh-ms", &fresh),
                ("stale-ms", &stale),
                ("lease-ms", &lease),
                ("backoff-ms", &(entry.backoff_until() - now)),
                ("load-ms", &entry.life.load_time),
                ("waiters", &READERS.waiters(ctx, key.name())),
                ("tags", &Vec::from_iter(packed.tags().iter().map(Bulk))),
            ]);
        }
    }
    Ok(())
}
