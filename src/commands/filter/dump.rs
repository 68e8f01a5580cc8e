//! SCANDUMP and LOADCHUNK, for every kind of filter.

use super::budget::{budget, refused};
use super::syntax::{NEW_KEY, NOT_FOUND, READ_KEY};
use super::value::{Family, FilterValue, replicate_chunk};
use crate::domain::filter::dump::{FIRST, Image, LoadError};
use crate::domain::filter::trust::{Doubt, Trust};
use crate::host::{Bulk, Ctx, Error, OK, Param, Result, Str};

pub const SCAN_PARAMS: &[Param] = &[READ_KEY, Param::integer("iterator")];
pub const LOAD_PARAMS: &[Param] = &[NEW_KEY, Param::integer("iterator"), Param::bytes("data")];

const CHANGED: Error =
    Error::verbatim("ERR the filter has changed since this dump began; start again, or dump a COPY of it");

/// An iterator is the number of a chunk, and above it a check of the filter's state when the dump began.
#[derive(Clone, Copy)]
struct Position {
    /// 20 bits, which keeps the iterator exact in Lua and JavaScript. With 0, nothing is checked.
    check: i64,
    chunk: u32,
}

impl From<i64> for Position {
    fn from(iterator: i64) -> Self {
        Self { check: iterator >> 32, chunk: iterator as u32 }
    }
}

impl From<Position> for i64 {
    fn from(position: Position) -> Self {
        position.check << 32 | i64::from(position.chunk)
    }
}

/// The chunk that follows `iterator`, with its own iterator.
pub fn next_chunk<F: Family>(value: &FilterValue<F>, iterator: i64) -> Result<Option<(i64, Vec<u8>)>> {
    value.filter()?;
    let (last, check) = (Position::from(iterator), (value.image.stamp() % ((1 << 20) - 1) + 1) as i64);
    if last.check > 0 && last.check != check {
        return Err(CHANGED);
    }
    let next = last.chunk.checked_add(1).filter(|_| iterator >= 0);
    Ok(next.and_then(|chunk| Some((Position { check, chunk }.into(), value.image.chunk(chunk)?))))
}

/// The end of a dump is the iterator 0 with `end`.
pub fn reply_chunk(ctx: &Ctx, next: Option<(i64, Vec<u8>)>, end: Option<&[u8]>) {
    let (iterator, data) = next.as_ref().map_or((0, end), |(iterator, data)| (*iterator, Some(data)));
    ctx.reply_array(2);
    ctx.reply(iterator);
    ctx.reply(data.map(Bulk));
}

/// How one kind of filter words a refusal. The cause is added to these where there is more to say.
pub struct Wording {
    pub bad_header: &'static str,
    pub bad_chunk: &'static str,
    /// For a header sent to a key that holds a filter.
    pub key_is_taken: Error,
}

pub fn load_chunk<F: Family>(ctx: &Ctx, name: &Str, iterator: i64, data: &Str, wording: Wording) -> Result {
    let refuse = |text: &'static str, error| match error {
        LoadError::NotAChunk => Error::verbatim(text),
        LoadError::Refused(refusal) => refused::<F>(refusal),
        _ => Error::new(format!("{}: {error}", text.trim_start_matches("ERR ").trim_end_matches('!'))),
    };
    let number = if iterator < 0 { 0 } else { Position::from(iterator).chunk };
    let mut key = ctx.write(name);
    match (key.get_mut::<FilterValue<F>>()?, number) {
        (None, FIRST) => {
            let image = Image::<F>::open(data.bytes(), &budget(ctx));
            let image = image.map_err(|error| refuse(wording.bad_header, error))?;
            key.insert(FilterValue::new(image, Trust::doubted(Doubt::Loaded)));
        }
        (None, _) => return Err(NOT_FOUND),
        (Some(_), FIRST) => return Err(wording.key_is_taken),
        (Some(value), _) => {
            value.image.load_as(number, data.bytes()).map_err(|error| refuse(wording.bad_chunk, error))?;
        }
    }
    replicate_chunk::<F>(&key, number, data.bytes());
    key.changed([F::EVENTS.load_chunk]);
    ctx.reply(OK);
    Ok(())
}
