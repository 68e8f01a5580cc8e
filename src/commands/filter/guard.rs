//! What the cache asks of a filter of any kind.

use super::value::{Family, FilterValue};
use crate::counters::FILTER_BYPASSED;
use crate::domain::filter::bloom::Bloom;
use crate::domain::filter::counting::Counting;
use crate::domain::filter::cuckoo::Cuckoo;
use crate::domain::filter::trust::{Doubt, Trust};
use crate::domain::time::{Instant, Millis};
use crate::host::{Bulk, Ctx, Global, Key, Level, Result, Str, printable};

const WARNING_INTERVAL: Millis = Millis(60_000);
static NEXT_WARNING: Global<Instant> = Global::new(Instant::PAST);

trait Guard {
    fn trust(&self) -> Trust;
    fn lacks(&self, item: &[u8]) -> bool;
    fn reply_info(&self, ctx: &Ctx);
}

impl<F: Family> Guard for FilterValue<F> {
    fn trust(&self) -> Trust {
        self.trust.get()
    }

    fn lacks(&self, item: &[u8]) -> bool {
        self.filter().is_ok_and(|filter| !filter.contains(filter.hash(item)))
    }

    fn reply_info(&self, ctx: &Ctx) {
        ctx.reply_fields(&[
            ("kind", &F::NAME),
            ("trusted", &self.trust().holds(ctx.generation())),
            ("mark", &self.image.mark().map(|mark| Bulk(mark.bytes()))),
            ("epoch", &self.epoch(ctx)),
        ]);
    }
}

fn guard<'a>(key: &'a Key) -> Result<Option<&'a dyn Guard>> {
    fn of<'a, F: Family>(key: &'a Key) -> Result<Option<&'a dyn Guard>> {
        Ok(key.get::<FilterValue<F>>()?.map(|value| value as _))
    }
    of::<Bloom>(key).or_else(|_| of::<Cuckoo>(key)).or_else(|_| of::<Counting>(key))
}

/// Whether the filter under `name` is trusted and lacks `item`. One that is missing or not trusted lets the
/// read through, which is counted.
pub fn rules_out(ctx: &Ctx, name: &Str, item: &[u8]) -> Result<bool> {
    let key = ctx.read(name);
    let doubt = match guard(&key)? {
        Some(guard) if guard.trust().holds(ctx.generation()) => return Ok(guard.lacks(item)),
        Some(guard) => guard.trust().doubt(ctx.generation()),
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

/// Writes the whole reply of CACHE.INFO if the key holds a filter, and says whether it did.
pub fn reply_info(key: &Key) -> bool {
    let Ok(Some(guard)) = guard(key) else { return false };
    guard.reply_info(key.ctx());
    true
}
