//! Carries writes to replicas and the AOF, and gives journaled values their stored form.

use std::ffi::CStr;

use super::load::module;
use super::{
    API_OK, Access, Args, Command, Ctx, Flag, Held, Key, OK, Param, Result, Source, Stored, Str, Value,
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
    /// Replicates a command on one key, with up to three more arguments.
    pub fn replicate(&self, command: &CStr, key: &Str, arguments: &[&[u8]]) {
        assert!(self.try_replicate(command, key, arguments), "cannot replicate {command:?}; was it renamed?");
    }

    /// Guides to hardening a server have it rename DEL, but not UNLINK.
    pub(super) fn replicate_removal(&self, key: &Str) {
        if !self.try_replicate(c"DEL", key, &[]) {
            self.replicate(c"UNLINK", key, &[]);
        }
    }

    fn try_replicate(&self, command: &CStr, key: &Str, arguments: &[&[u8]]) -> bool {
        let format = [c"s", c"sb", c"sbb", c"sbbb"][arguments.len()];
        let [a, b, c] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or_default());
        // SAFETY: `s` takes a string, each `b` takes a pointer and a length, and C ignores spare arguments.
        let status = unsafe {
            let replicate = api!(RedisModule_Replicate);
            let (command, format) = (command.as_ptr(), format.as_ptr());
            replicate(
                self.raw,
                command,
                format,
                key.raw(),
                a.as_ptr(),
                a.len(),
                b.as_ptr(),
                b.len(),
                c.as_ptr(),
                c.len(),
            )
        };
        status == API_OK
    }

    /// Replicates a command whose arguments are all the server's strings, which are not copied.
    pub fn replicate_words(&self, command: &CStr, words: &[&Str]) {
        // SAFETY: `v` takes an array of strings and its length.
        let status = unsafe {
            api!(RedisModule_Replicate)(
                self.raw,
                command.as_ptr(),
                c"v".as_ptr(),
                words.as_ptr(),
                words.len(),
            )
        };
        assert!(status == API_OK, "cannot replicate {command:?}; was it renamed?");
    }

    /// Replicates the running command as it was called.
    pub fn replicate_verbatim(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.raw) };
    }
}

impl Key<'_> {
    /// Replicates one change of the key's value, with the expiry that the key has now.
    pub fn replicate<T: Journaled>(&self, change: &T::Change, bytes: &[u8]) {
        self.ctx().replicate(
            APPLY_NAME,
            self.name(),
            &[&Envelope::seal::<T>(change, Some(self.expiry())), bytes],
        );
    }

    /// Replicates the key's whole value.
    pub fn replicate_whole<T: Value + Journaled>(&self) {
        if let Ok(Some(value)) = self.get::<T>() {
            value.snapshot(&mut |change, bytes| self.replicate::<T>(&change, bytes));
        }
    }

    /// Like `replicate`, for bytes that are an argument of the call and may be large: they are not copied.
    pub fn replicate_shared<T: Journaled>(&self, change: &T::Change, bytes: &Str) {
        let record = super::OwnedStr::new(&Envelope::seal::<T>(change, Some(self.expiry())));
        self.ctx().replicate_words(APPLY_NAME, &[self.name(), &record, bytes]);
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
