//! Carries writes to replicas and the AOF, and gives journaled values their stored form.

use std::ffi::CStr;

use smallvec::SmallVec;

use super::audience;
use super::load::module;
use super::{
    API_OK, Access, Args, Command, Ctx, Flag, Held, Key, OK, OwnedStr, Param, Result, Source, Stored, Str,
    Value,
};
use crate::domain::journal::{self, Damaged, Envelope, Journaled};

const APPLY_NAME: &CStr = c"CW.APPLY";

/// Open to any client that may RESTORE, so that an AOF replays through `redis-cli --pipe`.
pub const APPLY: Command = Command {
    name: "CW.APPLY",
    summary: "Carries one change of a cache entry, lock, latch or rate limit to replicas and the AOF.",
    complexity: "O(log n) in a lock's holders",
    flags: &[Flag::Write, Flag::DenyOom, Flag::Internal],
    params: &[Param::key("key", Access::Write), Param::bytes("record"), Param::bytes("bytes")],
    example: "",
    handler: apply_any,
};

impl Ctx {
    /// Replicates a command on one key.
    pub fn replicate(&self, command: &CStr, key: &Str, arguments: &[&[u8]]) {
        self.if_heard(|| {
            let owned: SmallVec<[_; 2]> = arguments.iter().map(|bytes| OwnedStr::new(bytes)).collect();
            let words: SmallVec<[_; 3]> = [key].into_iter().chain(owned.iter().map(|word| &**word)).collect();
            self.propagate(command, &words)
        });
    }

    /// Replicates a command whose arguments are all the server's strings, which are not copied.
    #[inline]
    pub fn replicate_words(&self, command: &CStr, words: &[&Str]) {
        self.if_heard(|| self.propagate(command, words));
    }

    /// Replicates the running command as it was called.
    pub fn replicate_verbatim(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.raw) };
    }

    /// Guides to hardening a server have it rename DEL, but not UNLINK.
    pub(super) fn replicate_removal(&self, key: &Str) {
        self.if_heard(|| self.propagate(c"DEL", &[key]) || self.propagate(c"UNLINK", &[key]));
    }

    #[inline]
    fn if_heard(&self, propagate: impl FnOnce() -> bool) {
        if self.is_command.get() && !audience::may_exist(self) {
            // It goes nowhere, but counts the write toward the next save.
            self.replicate_verbatim();
        } else {
            assert!(propagate(), "a command that cachewall replicates has been renamed");
        }
    }

    /// False if the server has no such command.
    fn propagate(&self, command: &CStr, words: &[&Str]) -> bool {
        let (command, format) = (command.as_ptr(), c"v".as_ptr());
        // SAFETY: `v` takes an array of strings and its length.
        unsafe {
            api!(RedisModule_Replicate)(self.raw, command, format, words.as_ptr(), words.len()) == API_OK
        }
    }
}

impl Key<'_> {
    /// Replicates one change of the key's value, with the expiry that the key has now.
    #[inline]
    pub fn replicate<T: Journaled>(&self, change: &T::Change, bytes: &[u8]) {
        self.ctx().if_heard(|| self.propagate::<T>(change, &OwnedStr::new(bytes)));
    }

    /// Like `replicate`, for bytes that are an argument of the call and may be large: they are not copied.
    #[inline]
    pub fn replicate_shared<T: Journaled>(&self, change: &T::Change, bytes: &Str) {
        self.ctx().if_heard(|| self.propagate::<T>(change, bytes));
    }

    /// Replicates the key's whole value.
    pub fn replicate_whole<T: Value + Journaled>(&self) {
        if let Ok(Some(value)) = self.get::<T>() {
            value.snapshot(&mut |change, bytes| self.replicate::<T>(&change, bytes));
        }
    }

    fn propagate<T: Journaled>(&self, change: &T::Change, bytes: &Str) -> bool {
        let record = OwnedStr::new(&Envelope::seal::<T>(change, Some(self.expiry())));
        self.ctx().propagate(APPLY_NAME, &[self.name(), &record, bytes])
    }
}

pub(super) type Applier = fn(&mut Key, &[u8], &[u8]) -> Result;

fn apply_any(ctx: &Ctx, mut args: Args) -> Result {
    let (name, record, bytes) = (args.word("key")?, args.bytes("record")?, args.bytes("bytes")?);
    let (envelope, change) = Envelope::open(record)?;
    let mut appliers = module().kinds.iter().filter_map(|kind| kind.applier);
    let (_, apply) = appliers.find(|(tag, _)| *tag == envelope.tag).ok_or(Damaged("unknown type"))?;
    let mut key = ctx.write(name);
    apply(&mut key, change, bytes)?;
    if let Some(expiry) = envelope.expiry {
        key.set_expiry(expiry);
    }
    // Chained replicas get the command anyway, but without this a replica's own AOF would not.
    ctx.replicate_verbatim();
    key.changed([c"cw.apply"]);
    ctx.reply(OK);
    Ok(())
}

pub(super) fn apply<T: Value + Journaled>(key: &mut Key, change: &[u8], bytes: &[u8]) -> Result {
    let (ctx, name) = (key.ctx(), key.name());
    if let Held::Value(value) = key.held_mut::<T>()? {
        journal::replay(value, change, bytes)?;
        value.arrived(ctx, ctx.db(), name);
    } else {
        let mut value = T::default();
        journal::replay(&mut value, change, bytes)?;
        key.insert(value).arrived(ctx, ctx.db(), name);
    }
    Ok(())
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

    fn load(_: u8, source: &mut Source) -> std::result::Result<Self, Damaged> {
        let mut value = Self::default();
        loop {
            let record = source.chunk()?;
            if record.bytes().is_empty() {
                return Ok(value);
            }
            journal::replay(&mut value, record.bytes(), source.chunk()?.bytes())?;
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
