//! A value's stored form, in snapshots and in a rewritten AOF.

use std::ffi::CStr;

use redis_module::raw::RedisModuleIO;

use super::replication::APPLY_NAME;
use super::{Ctx, OwnedStr};
use crate::domain::journal::{self, Damaged, Envelope, Journaled};

pub trait Stored: Sized {
    /// Emits the chunks that `load` will read back. They also make the value's DEBUG DIGEST.
    fn save(&self, emit: &mut dyn FnMut(&[u8]));

    fn load(version: u8, source: &mut Source) -> Result<Self, Damaged>;

    /// Emits the commands that rebuild the value: each one's name, and its arguments after the key.
    fn rewrite(&self, emit: &mut dyn FnMut(&CStr, &[&[u8]]));

    /// `None` makes COPY fail.
    fn copy(&self, ctx: &Ctx) -> Option<Self>;
}

/// The chunks of a value that is being loaded. They may be anything at all.
pub struct Source<'a> {
    pub(super) ctx: &'a Ctx,
    pub(super) io: *mut RedisModuleIO,
}

impl Source<'_> {
    pub fn chunk(&mut self) -> Result<OwnedStr, Damaged> {
        // SAFETY: a `Source` exists only during the load callback. The string is ours, or null after an error.
        unsafe { OwnedStr::adopt(api!(RedisModule_LoadString)(self.io)) }.ok_or(Damaged("it ends too soon"))
    }
}

/// In an RDB, each change is a record and its bytes, and an empty record ends the value.
impl<T: Journaled> Stored for T {
    fn save(&self, emit: &mut dyn FnMut(&[u8])) {
        self.snapshot(&mut |change, bytes| {
            emit(&journal::encode(&change));
            emit(bytes);
        });
        emit(&[]);
    }

    fn load(version: u8, source: &mut Source) -> Result<Self, Damaged> {
        let (mut value, reader) = (Self::default(), source.ctx.reader(version));
        loop {
            let record = source.chunk()?;
            if record.bytes().is_empty() {
                return Ok(value);
            }
            reader.replay(&mut value, record.bytes(), source.chunk()?.bytes())?;
        }
    }

    /// The server adds the key's expiry itself.
    fn rewrite(&self, emit: &mut dyn FnMut(&CStr, &[&[u8]])) {
        self.snapshot(&mut |change, bytes| emit(APPLY_NAME, &[&Envelope::seal::<T>(&change, None), bytes]));
    }

    fn copy(&self, _: &Ctx) -> Option<Self> {
        let (mut copy, mut is_whole) = (Self::default(), true);
        self.snapshot(&mut |change, bytes| is_whole &= copy.apply(change, bytes).is_ok());
        is_whole.then_some(copy)
    }
}
