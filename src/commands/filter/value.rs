//! A filter under its key.

use std::cell::Cell;
use std::ffi::CStr;

use super::budget::{budget, refused};
use super::syntax::{EXISTS, NOT_FOUND};
use crate::commands::draw_numbers;
use crate::domain::filter::Filter;
use crate::domain::filter::dump::{self, Image, LoadError};
use crate::domain::filter::trust::{Doubt, Trust, draw_epoch};
use crate::domain::journal::Damaged;
use crate::host::{Ctx, DataType, Error, Global, Key, OK, Result, Source, Stored, Str, Value};

const STILL_LOADING: Error =
    Error::verbatim("ERR the filter is only partly loaded; send its other chunks, or delete it");

static NODE_SALT: Global<Option<u32>> = Global::new(None);

/// What the commands of one kind of filter have of their own.
pub trait Family: Filter {
    /// As CACHE.INFO shows it.
    const NAME: &str;
    /// The commands that replicate an add of one item and of several, and a chunk.
    const ADD: &CStr;
    const ADD_MANY: &CStr;
    const LOAD_CHUNK: &CStr;
    /// What comes between the key and the items in `ADD_MANY`.
    const BEFORE_ITEMS: Option<&[u8]> = None;
    /// Whether adding an item that is already there changes the filter.
    const COUNTS_REPEATS: bool;
    const EVENTS: Events;
    /// The error for an item that a filter of fixed size cannot take.
    const FULL: Error;

    fn data_type() -> &'static DataType;
}

/// The names of keyspace notifications.
pub struct Events {
    pub reserve: &'static CStr,
    pub add: &'static CStr,
    pub load_chunk: &'static CStr,
}

/// What is stored of a filter, and what only this node knows of it.
pub struct FilterValue<F: Filter> {
    pub image: Image<F>,
    pub trust: Cell<Trust>,
}

impl<F: Filter> FilterValue<F> {
    pub fn new(image: Image<F>, trust: Trust) -> Self {
        Self { image, trust: Cell::new(trust) }
    }

    pub fn epoch(&self, ctx: &Ctx) -> u64 {
        let (trust, generation) = (self.trust.get(), ctx.generation());
        trust.epoch(generation).unwrap_or_else(|| {
            let salt = NODE_SALT.with(ctx, |salt| *salt.get_or_insert_with(|| ctx.random()));
            let number = draw_numbers(ctx, |numbers| draw_epoch(numbers, ctx.now(), salt));
            self.trust.set(trust.with_epoch(number, generation));
            number
        })
    }

    #[inline]
    pub fn filter(&self) -> Result<&F> {
        let Image::Whole(filter) = &self.image else { return Err(STILL_LOADING) };
        Ok(filter)
    }

    #[inline]
    pub fn filter_mut(&mut self) -> Result<&mut F> {
        let Image::Whole(filter) = &mut self.image else { return Err(STILL_LOADING) };
        Ok(filter)
    }
}

#[inline]
pub fn find<'a, F: Family>(key: &'a Key) -> Result<Option<&'a F>> {
    key.get::<FilterValue<F>>()?.map(FilterValue::filter).transpose()
}

pub fn require<'a, F: Family>(key: &'a Key) -> Result<&'a F> {
    find(key)?.ok_or(NOT_FOUND)
}

/// An empty filter that is under no key yet, and the chunk that makes the same one on a replica.
pub fn allocate<F: Family>(ctx: &Ctx, header: F::Header) -> Result<(F, Vec<u8>)> {
    let blank = dump::blank::<F>(&header);
    Ok((F::create(header, &budget(ctx)).map_err(refused::<F>)?, blank))
}

pub fn replicate_chunk<F: Family>(key: &Key, number: u32, chunk: &[u8]) {
    key.ctx().replicate(F::LOAD_CHUNK, key.name(), &[number.to_string().as_bytes(), chunk]);
}

pub fn reserve<F: Family>(ctx: &Ctx, name: &Str, header: F::Header) -> Result {
    let mut key = ctx.write(name);
    if key.get::<FilterValue<F>>()?.is_some() {
        return Err(EXISTS);
    }
    let (filter, blank) = allocate::<F>(ctx, header)?;
    key.insert(FilterValue::new(Image::Whole(filter), Trust::reserved(ctx.generation())));
    replicate_chunk::<F>(&key, dump::FIRST, &blank);
    key.changed([F::EVENTS.reserve]);
    ctx.reply(OK);
    Ok(())
}

impl<F: Family> Value for FilterValue<F> {
    fn data_type() -> &'static DataType {
        F::data_type()
    }

    fn heap_bytes(&self) -> usize {
        self.image.bytes()
    }

    /// Giving pages back takes time too, so each chunk's worth counts as one.
    fn allocations(&self) -> usize {
        self.image.chunks() as usize
    }
}

/// In an RDB, an empty chunk ends the value: a filter may be saved while it is only partly loaded.
impl<F: Family> Stored for FilterValue<F> {
    fn save(&self, emit: &mut dyn FnMut(&[u8])) {
        self.image.dump().for_each(|(_, chunk)| emit(&chunk));
        emit(&[]);
    }

    fn load(_: u8, source: &mut Source) -> std::result::Result<Self, Damaged> {
        let mut image = Image::open_stored(source.chunk()?.bytes()).map_err(damaged)?;
        loop {
            match source.chunk()?.bytes() {
                [] => return Ok(Self::new(image, Trust::doubted(Doubt::Loaded))),
                chunk => image.load(chunk).map_err(damaged)?,
            }
        }
    }

    fn rewrite(&self, emit: &mut dyn FnMut(&CStr, &[&[u8]])) {
        for (number, chunk) in self.image.dump() {
            emit(F::LOAD_CHUNK, &[number.to_string().as_bytes(), &chunk]);
        }
    }

    fn copy(&self, _: &Ctx) -> Option<Self> {
        Some(Self::new(self.image.try_clone().ok()?, Trust::doubted(Doubt::Loaded)))
    }
}

fn damaged(error: LoadError) -> Damaged {
    Damaged(match error {
        LoadError::Version(_) => "the filter's format version is unknown to this release",
        LoadError::Refused(_) => "there is no memory for the filter",
        _ => "a chunk of the filter fails its checks",
    })
}
