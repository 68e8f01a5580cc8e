//! CACHE.TRUST, and what the cache asks of a filter of any kind.

use std::cell::Cell;

use super::value::{Family, FilterValue};
use crate::counters::FILTER_BYPASSED;
use crate::domain::filter::bloom::Bloom;
use crate::domain::filter::counting::Counting;
use crate::domain::filter::cuckoo::Cuckoo;
use crate::domain::filter::trust::{Denial, Doubt, Trust};
use crate::domain::time::{Instant, Millis};
use crate::host::{
    Access, Args, Command, Ctx, Error, Flag, Global, Key, Level, OK, Param, Result, Str, printable,
};

pub const TRUST: Command = Command {
    name: "CACHE.TRUST",
    summary: "Declares that a filter holds every id, so that reads with FILTER may be answered from it.",
    complexity: "O(1)",
    flags: &[Flag::Write],
    params: &[Param::key("filter", Access::Write)],
    example: r#"
> BF.RESERVE user-ids 0.000001 100000
OK
> BF.ADD user-ids 42
(integer) 1
> CACHE.TRUST user-ids
OK
> CACHE.GETOREXPIRE user:43 FILTER user-ids 43
1) absent
2) (nil)
3) (nil)
4) (integer) 0
"#,
    handler: trust,
};

const WARNING_INTERVAL: Millis = Millis(60_000);
static NEXT_WARNING: Global<Instant> = Global::new(Instant::PAST);

/// A filter of any kind.
trait Guard {
    fn kind(&self) -> &'static str;
    fn trust(&self) -> &Cell<Trust>;
    fn lacks(&self, item: &[u8]) -> bool;
}

impl<F: Family> Guard for FilterValue<F> {
    fn kind(&self) -> &'static str {
        F::NAME
    }

    fn trust(&self) -> &Cell<Trust> {
        &self.trust
    }

    fn lacks(&self, item: &[u8]) -> bool {
        self.filter().is_ok_and(|filter| !filter.contains(filter.hash(item)))
    }
}

fn guard<'a>(key: &'a Key) -> Result<Option<&'a dyn Guard>> {
    fn of<'a, F: Family>(key: &'a Key) -> Result<Option<&'a dyn Guard>> {
        Ok(key.get::<FilterValue<F>>()?.map(|value| value as _))
    }
    of::<Bloom>(key).or_else(|_| of::<Cuckoo>(key)).or_else(|_| of::<Counting>(key))
}

fn denied(denial: Denial) -> Error {
    Error::new(format!("the filter cannot be trusted: {denial}"))
}

fn trust(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("filter")?);
    let trust = guard(&key)?.ok_or_else(|| denied(Denial::Rebuild(Doubt::Missing)))?.trust();
    trust.set(trust.get().give(ctx.term(), ctx.is_primary()).map_err(denied)?);
    ctx.reply(OK);
    Ok(())
}

/// Whether the filter under `name` is trusted and lacks `item`. One that is missing or not trusted lets the
/// read through, which is counted.
pub fn rules_out(ctx: &Ctx, name: &Str, item: &[u8]) -> Result<bool> {
    let key = ctx.read(name);
    let doubt = match guard(&key)? {
        Some(guard) if guard.trust().get().holds(ctx.term()) => return Ok(guard.lacks(item)),
        Some(guard) => guard.trust().get().doubt(ctx.term()),
        None => Some(Doubt::Missing),
    };
    FILTER_BYPASSED.add_one();
    if NEXT_WARNING.with(ctx, |next| *next <= ctx.now()) {
        NEXT_WARNING.with(ctx, |next| *next = ctx.now() + WARNING_INTERVAL);
        let reason = doubt.map_or("CACHE.TRUST has not been called on it".into(), |doubt| doubt.to_string());
        let name = printable(name.bytes());
        ctx.log(Level::Warning, &format!("reads are passing the filter '{name}' unchecked: {reason}"));
    }
    Ok(false)
}

/// For CACHE.INFO: the kind of filter under the key, and whether it is trusted.
pub fn describe(key: &Key) -> Option<(&'static str, bool)> {
    guard(key).ok()?.map(|guard| (guard.kind(), guard.trust().get().holds(key.ctx().term())))
}
