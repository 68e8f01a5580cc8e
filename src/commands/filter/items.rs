//! Adding, finding, counting and deleting items, for every kind of filter.

use std::ffi::CStr;

use smallvec::SmallVec;

use super::budget::{budget, refused};
use super::syntax::NOT_FOUND;
use super::value::{Family, FilterValue, allocate, find, replicate_chunk};
use crate::domain::filter::dump::{FIRST, Image};
use crate::domain::filter::trust::{Doubt, Trust};
use crate::domain::filter::{Deletable, Lookahead, Refusal};
use crate::host::{Args, Ctx, Error, OwnedStr, Result, Str};

/// Whether an item was new, or why it was not stored.
pub type Outcome = std::result::Result<bool, Refusal>;
pub type Outcomes = SmallVec<Outcome, 128>;

pub struct Add<'a, H> {
    pub key: &'a Str,
    pub items: &'a [&'a Str],
    /// Given a seed, the header of the filter to make if there is none.
    pub or_create: Option<&'a dyn Fn(u64) -> H>,
    /// Leaves out the items that seem to be there already.
    pub only_new: bool,
    /// Tries no further item once a filter of fixed size is full.
    pub stops_when_full: bool,
}

impl<'a, H> Add<'a, H> {
    /// For the commands whose arguments are a key and items.
    #[inline]
    pub fn parse(mut args: Args<'a>, or_create: Option<&'a dyn Fn(u64) -> H>) -> Result<Self> {
        let key = args.word("key")?;
        Ok(Self { key, items: args.rest(), or_create, only_new: false, stops_when_full: true })
    }

    /// Adds the items and replicates those that changed the filter.
    #[inline]
    pub fn run<F: Family<Header = H>>(self, ctx: &Ctx) -> Result<Outcomes> {
        let mut key = ctx.write(self.key);
        let (outcomes, is_created) = match (key.get_mut::<FilterValue<F>>()?, self.or_create) {
            (Some(value), _) => {
                let outcomes = self.store(ctx, value.filter_mut()?);
                value.trust.set(value.trust.get().after_adds(outcomes.iter().any(Outcome::is_err)));
                (outcomes, false)
            }
            (None, Some(header)) => {
                let (mut filter, blank) = allocate::<F>(ctx, header(ctx.random()))?;
                let outcomes = self.store(ctx, &mut filter);
                key.insert(FilterValue::new(Image::Whole(filter), Trust::doubted(Doubt::CreatedByAdd)));
                replicate_chunk::<F>(&key, FIRST, &blank);
                (outcomes, true)
            }
            (None, None) => return Err(NOT_FOUND),
        };
        if self.replicate::<F>(ctx, &outcomes) || is_created {
            key.changed([F::EVENTS.add]);
        }
        Ok(outcomes)
    }

    /// A refusal is that item's outcome, so nothing here fails the call.
    #[inline]
    fn store<F: Family>(&self, ctx: &Ctx, filter: &mut F) -> Outcomes {
        let budget = budget(ctx);
        let mut outcomes = Outcomes::with_capacity(self.items.len());
        let mut ahead = Lookahead::new(self.items.iter().map(|item| item.bytes()));
        while let Some(hash) = ahead.next(filter) {
            let outcome =
                if self.only_new && filter.contains(hash) { Ok(false) } else { filter.add(hash, &budget) };
            outcomes.push(outcome);
            if outcome == Err(Refusal::Full) && self.stops_when_full {
                break;
            }
        }
        outcomes
    }

    /// Says whether there was anything to replicate.
    #[inline]
    fn replicate<F: Family>(&self, ctx: &Ctx, outcomes: &[Outcome]) -> bool {
        let stores_repeats = F::COUNTS_REPEATS && !self.only_new;
        let is_stored = |outcome: &Outcome| outcome.is_ok_and(|is_new| is_new || stores_repeats);
        if !outcomes.iter().any(is_stored) {
            return false;
        }
        if let [item] = self.items {
            ctx.replicate_words(F::ADD, &[self.key, item]);
        } else {
            let keyword = F::BEFORE_ITEMS.map(OwnedStr::new);
            let mut words = Vec::with_capacity(2 + outcomes.len());
            words.extend([self.key].into_iter().chain(keyword.as_deref()));
            words.extend(
                self.items
                    .iter()
                    .zip(outcomes)
                    .filter(|(_, outcome)| is_stored(outcome))
                    .map(|(item, _)| *item),
            );
            ctx.replicate_words(F::ADD_MANY, &words);
        }
        true
    }

    /// Adds the one item, and answers whether it was new.
    #[inline]
    pub fn one<F: Family<Header = H>>(self, ctx: &Ctx) -> Result {
        ctx.reply_bool(self.run::<F>(ctx)?[0].map_err(refused::<F>)?);
        Ok(())
    }

    /// Answers for each item whether it was new, or with an error.
    pub fn many<F: Family<Header = H>>(self, ctx: &Ctx) -> Result {
        let outcomes = self.run::<F>(ctx)?;
        ctx.reply_array(outcomes.len());
        for &outcome in &outcomes {
            match outcome {
                Ok(is_new) => ctx.reply_bool(is_new),
                Err(refusal) => ctx.reply(refused::<F>(refusal)),
            }
        }
        Ok(())
    }
}

pub fn exists<F: Family>(ctx: &Ctx, mut args: Args) -> Result {
    let (key, item) = (ctx.read(args.word("key")?), args.bytes("item")?);
    ctx.reply_bool(find::<F>(&key)?.is_some_and(|filter| filter.contains(filter.hash(item))));
    Ok(())
}

pub fn exists_many<F: Family>(ctx: &Ctx, mut args: Args) -> Result {
    let (key, items) = (ctx.read(args.word("key")?), args.rest());
    let filter = find::<F>(&key)?;
    ctx.reply_array(items.len());
    let Some(filter) = filter else {
        items.iter().for_each(|_| ctx.reply_bool(false));
        return Ok(());
    };
    let mut ahead = Lookahead::new(items.iter().map(|item| item.bytes()));
    while let Some(hash) = ahead.next(filter) {
        ctx.reply_bool(filter.contains(hash));
    }
    Ok(())
}

pub fn count<F: Family + Deletable>(ctx: &Ctx, mut args: Args) -> Result {
    let (key, item) = (ctx.read(args.word("key")?), args.bytes("item")?);
    ctx.reply(find::<F>(&key)?.map_or(0, |filter| filter.count(filter.hash(item))));
    Ok(())
}

pub fn delete<F: Family + Deletable>(
    ctx: &Ctx,
    mut args: Args,
    command: &CStr,
    event: &'static CStr,
) -> Result {
    let (name, item) = (args.word("key")?, args.word("item")?);
    let mut key = ctx.write(name);
    let filter = key.get_mut::<FilterValue<F>>()?.ok_or(Error::verbatim("Not found"))?.filter_mut()?;
    let is_deleted = filter.delete(filter.hash(item.bytes()));
    if is_deleted {
        ctx.replicate_words(command, &[name, item]);
        key.changed([event]);
    }
    ctx.reply_bool(is_deleted);
    Ok(())
}
