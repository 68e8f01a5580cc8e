//! The arguments and errors that the kinds of filter share.

use std::ops::RangeInclusive;

use crate::domain::filter::{MAX_CAPACITY, MAX_EXPANSION, MIN_RATE, Strength};
use crate::host::{Access, Error, Flag, Param, Result, Str};

pub const READS: &[Flag] = &[Flag::Prefixed];
pub const WRITES: &[Flag] = &[Flag::Prefixed, Flag::Write];
/// Adds are not among these. One that the server refused for them would not end a filter's trust.
pub const ALLOCATES: &[Flag] = &[Flag::Prefixed, Flag::Write, Flag::DenyOom, Flag::Slow];

pub const READ_KEY: Param = Param::key("key", Access::Read);
pub const CHANGED_KEY: Param = Param::key("key", Access::ReadWrite);
pub const NEW_KEY: Param = Param::key("key", Access::Write);
pub const ITEM: Param = Param::bytes("item");
pub const ITEMS: Param = ITEM.repeated();

pub const NOT_FOUND: Error = Error::verbatim("ERR not found");
pub const EXISTS: Error = Error::verbatim("ERR item exists");
pub const UNKNOWN_ARGUMENT: Error = Error::verbatim("Unknown argument received");

pub const CAPACITIES: RangeInclusive<u64> = 1..=MAX_CAPACITY;
pub const EXPANSIONS: RangeInclusive<u16> = 0..=MAX_EXPANSION;

pub fn wrong_arity(command: &str) -> Error {
    Error::new(format!("wrong number of arguments for '{command}' command"))
}

pub fn within<T: TryFrom<i64> + PartialOrd>(number: i64, allowed: &RangeInclusive<T>) -> Option<T> {
    T::try_from(number).ok().filter(|number| allowed.contains(number))
}

/// The error rate and capacity of a RESERVE.
pub fn rate_and_capacity(rate: &Str, capacity: &Str) -> Result<(Strength, u64)> {
    let rate = rate.to_f64().ok_or(Error::verbatim("ERR bad error rate"))?;
    if rate <= 0.0 || rate >= 1.0 {
        return Err(Error::verbatim("ERR error rate must be in the range (0.000000, 1.000000)"));
    }
    let capacity = capacity.to_i64().ok_or(Error::verbatim("ERR bad capacity"))?;
    let capacity = within(capacity, &CAPACITIES)
        .ok_or_else(|| Error::new(format!("capacity must be in the range [1, {MAX_CAPACITY}]")))?;
    let strength = Strength::for_rate(rate)
        .ok_or_else(|| Error::new(format!("error rate must be at least {MIN_RATE:e}")))?;
    Ok((strength, capacity))
}

/// The options of an INSERT, up to the word ITEMS.
pub struct InsertOptions<'a> {
    pub command: &'static str,
    pub words: &'a [&'a Str],
}

impl<'a> InsertOptions<'a> {
    /// `None` once it has passed ITEMS, which leaves the items in `words`.
    pub fn option(&mut self) -> Result<Option<&'a Str>> {
        let word = self.value()?;
        match (word.is("ITEMS"), self.words) {
            (true, []) => Err(wrong_arity(self.command)),
            (is_last, _) => Ok((!is_last).then_some(word)),
        }
    }

    pub fn value(&mut self) -> Result<&'a Str> {
        self.words.split_off_first().copied().ok_or_else(|| wrong_arity(self.command))
    }
}
