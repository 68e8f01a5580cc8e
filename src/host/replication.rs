//! Carries writes to replicas and the AOF, and applies them there.
//!
//! Only the module's own commands travel. `rename-command` can hide any of the server's, but is read before
//! modules are loaded.

use std::ffi::CStr;

use smallvec::SmallVec;

use super::followers;
use super::load::module;
use super::server::PROBE_NAME;
use super::{
    Access, Args, Arrival, Command, Ctx, Error, Flag, Held, Key, OK, OwnedStr, Param, Result, Str, Value,
};
use crate::domain::journal::{Damaged, Envelope, Journaled, KeyChange, Reader};
use crate::domain::sequence;

pub(super) const APPLY_NAME: &CStr = c"CW.APPLY";

/// Open to any client that may RESTORE, so that an AOF replays through `redis-cli --pipe`.
pub const APPLY: Command = Command {
    name: "CW.APPLY",
    summary: "Carries one change of a cache entry, lock, latch or rate limit to replicas and the AOF.",
    complexity: "O(log n) in a lock's holders",
    flags: &[Flag::Write, Flag::DenyOom, Flag::Internal],
    params: &[Param::key("key", Access::Write), Param::bytes("record"), Param::bytes("bytes").optional()],
    example: "",
    handler: apply_any,
};

impl Ctx {
    /// Replicates a command of the module's on one key.
    pub fn replicate(&self, command: &CStr, key: &Str, arguments: &[&[u8]]) {
        self.if_followed(|ctx| {
            let owned: SmallVec<_, 2> = arguments.iter().map(|bytes| OwnedStr::new(bytes)).collect();
            let words: SmallVec<_, 3> = [key].into_iter().chain(owned.iter().map(|word| &**word)).collect();
            ctx.propagate(command, &words);
        });
    }

    /// Replicates a command whose arguments are all the server's strings, which are not copied.
    #[inline]
    pub fn replicate_words(&self, command: &CStr, words: &[&Str]) {
        self.if_followed(|ctx| ctx.propagate(command, words));
    }

    /// Replicates nothing but a place in the stream, so that the caller's WAIT covers all writes before it.
    pub fn replicate_nothing(&self) {
        self.replicate_words(PROBE_NAME, &[]);
    }

    /// Replicates the running command as it was called.
    pub fn replicate_verbatim(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.raw) };
    }

    #[inline]
    pub(super) fn if_followed(&self, propagate: impl FnOnce(&Self)) {
        if self.is_command.get() && !followers::may_exist(self) {
            // It goes nowhere, but counts the write toward the next save.
            self.replicate_verbatim();
        } else {
            propagate(self);
        }
    }

    pub(super) fn propagate(&self, command: &CStr, words: &[&Str]) {
        let (command, format) = (command.as_ptr(), c"v".as_ptr());
        // SAFETY: `v` takes an array of strings and its length.
        unsafe { api!(RedisModule_Replicate)(self.raw, command, format, words.as_ptr(), words.len()) };
    }

    /// What was accepted before must load whatever this node's clock says. What a client sends is doubted.
    pub(super) fn reader(&self, version: u8) -> Reader {
        let highest_number =
            if self.is_following() { sequence::HIGHEST } else { sequence::horizon(self.now()) };
        Reader { version, highest_number }
    }
}

pub(super) type Applier = fn(&mut Key, Reader, &[u8], &[u8]) -> Result;

fn apply_any(ctx: &Ctx, mut args: Args) -> Result {
    let (name, record) = (args.word("key")?, args.bytes("record")?);
    let bytes = match args.rest() {
        [] => &[],
        [bytes] => bytes.bytes(),
        _ => return Err(Error::new("wrong number of arguments for 'cw.apply' command")),
    };
    let (envelope, change) = Envelope::open(record)?;
    let (mut key, mut is_removed) = (ctx.write(name), false);
    if envelope.tag == KeyChange::TAG {
        match KeyChange::read(envelope.version, change)? {
            KeyChange::Removed => is_removed = key.remove(),
            KeyChange::Expires(expiry) => key.set_expiry(expiry),
        }
    } else {
        let mut appliers = module().data_types.iter().filter_map(|data_type| data_type.applier);
        let (_, apply) = appliers.find(|(tag, _)| *tag == envelope.tag).ok_or(Damaged("unknown type"))?;
        apply(&mut key, ctx.reader(envelope.version), change, bytes)?;
        envelope.expiry.into_iter().for_each(|expiry| key.set_expiry(expiry));
    }
    // Chained replicas get the command anyway, but without this a replica's own AOF would not.
    ctx.replicate_verbatim();
    if is_removed {
        key.removed([])
    } else {
        key.changed([c"cw.apply"])
    }
    ctx.reply(OK);
    Ok(())
}

pub(super) fn apply<T: Value + Journaled>(
    key: &mut Key,
    reader: Reader,
    change: &[u8],
    bytes: &[u8],
) -> Result {
    let (ctx, name) = (key.ctx(), key.name());
    // Valkey moves a slot by sending its new primary such changes.
    let arrival = if ctx.is_following() { Arrival::Followed } else { Arrival::Moved };
    let mut created = None;
    key.edit(|held| {
        let value = if let Held::Value(value) = held { value } else { created.insert(T::default()) };
        let replayed = value.replaying(ctx, |value| Ok(reader.replay(value, change, bytes)?));
        replayed.map(|()| value.arrived(ctx, ctx.db(), name, arrival))
    })??;
    created.into_iter().for_each(|value| key.put(value));
    key.shelter::<T>();
    Ok(())
}
