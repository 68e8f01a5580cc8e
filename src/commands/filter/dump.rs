//! SCANDUMP and LOADCHUNK, for every kind of filter.

use super::budget::{budget, refused};
use super::syntax::{NEW_KEY, NOT_FOUND, READ_KEY};
use super::value::{Family, FilterValue, replicate_chunk};
use crate::domain::filter::cursor::{self, Dumped};
use crate::domain::filter::dump::{FIRST, Image, LoadError, MARK};
use crate::domain::filter::trust::{Doubt, Trust};
use crate::host::{Bulk, Ctx, Error, OK, Param, Result, Str};

pub const SCAN_PARAMS: &[Param] = &[READ_KEY, Param::integer("iterator")];
pub const LOAD_PARAMS: &[Param] = &[NEW_KEY, Param::integer("iterator"), Param::bytes("data")];

const CHANGED: Error =
    Error::verbatim("ERR the filter has changed since this dump began; start again, or dump a COPY of it");

/// The chunk that follows `iterator`, with its own iterator.
pub fn next_chunk<F: Family>(
    ctx: &Ctx,
    value: &FilterValue<F>,
    iterator: i64,
) -> Result<Option<(i64, Vec<u8>)>> {
    value.filter()?;
    let epoch = value.image.mark().map(|_| value.epoch(ctx));
    let next =
        cursor::advance(iterator, Dumped { stamp: value.image.stamp(), epoch }).map_err(|_| CHANGED)?;
    Ok(next.and_then(|next| Some((next, value.image.chunk(cursor::chunk_number(next))?))))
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
    let number = cursor::chunk_number(iterator);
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
            // A filter takes no adds while it is loading, so the epoch ends with each part of its tables.
            if number != MARK {
                value.trust.set(Trust::doubted(Doubt::Loaded));
            }
        }
    }
    replicate_chunk::<F>(&key, number, data.bytes());
    key.changed([F::EVENTS.load_chunk]);
    ctx.reply(OK);
    Ok(())
}
