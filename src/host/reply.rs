//! Replies and errors. They are written straight to the client, in the protocol that it chose.

use std::borrow::Cow;
use std::ffi::{CStr, c_long};
use std::fmt::Display;

use super::context::one_line;
use super::{Ctx, large};
use crate::domain::journal::Damaged;
use crate::domain::time::Millis;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// An error reply, with its code. Users' bytes go through [`printable`] first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Cow<'static, str>);

impl Error {
    pub const WRONG_TYPE: Self =
        Self::verbatim("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const OUT_OF_MEMORY: Self = Self::verbatim("OOM command not allowed when used memory > 'maxmemory'.");

    /// An `ERR` with this message.
    #[cold]
    pub fn new(message: impl Display) -> Self {
        Self(format!("ERR {message}").into())
    }

    #[cold]
    pub fn unknown_option(word: &[u8], allowed: &str) -> Self {
        Self::new(format!("unknown option '{}'; allowed: {allowed}", printable(word)))
    }

    /// For a text that has another code than `ERR`, or none, as some that clients know from another module.
    #[cold]
    pub fn coded(text: String) -> Self {
        Self(text.into())
    }

    pub const fn verbatim(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl From<Damaged> for Error {
    fn from(damaged: Damaged) -> Self {
        Self::new(damaged)
    }
}

/// A user's bytes as a short run of printable ASCII, for an error or a log line.
pub fn printable(bytes: &[u8]) -> String {
    const SHOWN: usize = 128;
    format!(
        "{}{}",
        bytes[..bytes.len().min(SHOWN)].escape_ascii(),
        if bytes.len() > SHOWN { "..." } else { "" }
    )
}

pub trait Reply {
    fn send(&self, ctx: &Ctx);
}

impl Ctx {
    #[inline]
    pub fn reply(&self, reply: impl Reply) {
        reply.send(self);
    }

    /// To be followed by `length` replies.
    #[inline]
    pub fn reply_array(&self, length: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithArray)(self.raw, length as c_long) };
    }

    /// To be followed by twice `pairs` replies. It is a flat array in RESP2.
    pub fn reply_map(&self, pairs: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithMap)(self.raw, pairs as c_long) };
    }

    /// A map with fixed names.
    pub fn reply_fields(&self, fields: &[(&str, &dyn Reply)]) {
        self.reply_map(fields.len());
        for (name, value) in fields {
            self.reply(*name);
            value.send(self);
        }
    }

    /// A boolean in RESP3, and 1 or 0 in RESP2.
    #[inline]
    pub fn reply_bool(&self, value: bool) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithBool)(self.raw, value.into()) };
    }
}

pub struct Nil;

/// A simple string. It cannot carry a user's bytes, in which a line break would forge a reply.
#[derive(Clone, Copy)]
pub struct Simple(pub &'static CStr);

pub const OK: Simple = Simple(c"OK");

pub struct Bulk<'a>(pub &'a [u8]);

impl Reply for Nil {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithNull)(ctx.raw) };
    }
}

impl Reply for Simple {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        // SAFETY: the context is live and the text is a C string.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(ctx.raw, self.0.as_ptr()) };
    }
}

impl Reply for Bulk<'_> {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        if self.0.len() < large::SHORTEST || !large::reply_shared(ctx, self.0) {
            // SAFETY: the context is live and the bytes are copied.
            unsafe { api!(RedisModule_ReplyWithStringBuffer)(ctx.raw, self.0.as_ptr().cast(), self.0.len()) };
        }
    }
}

impl Reply for Error {
    fn send(&self, ctx: &Ctx) {
        // SAFETY: the context is live and the text is a C string.
        unsafe { api!(RedisModule_ReplyWithError)(ctx.raw, one_line(&self.0).as_ptr()) };
    }
}

impl Reply for i64 {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithLongLong)(ctx.raw, *self) };
    }
}

impl Reply for u64 {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        ctx.reply(i64::try_from(*self).unwrap_or(i64::MAX));
    }
}

impl Reply for usize {
    fn send(&self, ctx: &Ctx) {
        ctx.reply(*self as u64);
    }
}

/// 1 or 0 in both protocols.
impl Reply for bool {
    fn send(&self, ctx: &Ctx) {
        ctx.reply(i64::from(*self));
    }
}

/// -1 for no end, as in PTTL.
impl Reply for Millis {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        if *self == Self::FOREVER { ctx.reply(-1_i64) } else { ctx.reply(self.0) }
    }
}

impl Reply for &str {
    fn send(&self, ctx: &Ctx) {
        ctx.reply(Bulk(self.as_bytes()));
    }
}

impl<T: Reply> Reply for Option<T> {
    #[inline]
    fn send(&self, ctx: &Ctx) {
        match self {
            Some(reply) => reply.send(ctx),
            None => ctx.reply(Nil),
        }
    }
}

impl<T: Reply> Reply for Result<T> {
    fn send(&self, ctx: &Ctx) {
        match self {
            Ok(reply) => reply.send(ctx),
            Err(error) => error.send(ctx),
        }
    }
}

impl<T: Reply> Reply for Vec<T> {
    fn send(&self, ctx: &Ctx) {
        ctx.reply_array(self.len());
        self.iter().for_each(|reply| reply.send(ctx));
    }
}
