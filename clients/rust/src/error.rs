use std::io;
use std::time::Duration;

use redis::{ErrorKind, ParsingError, RedisError};

/// Any error of the application's. `?` converts to it.
pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no value, and loads are failing or the wait for one is over.
    #[error("there is no value, and the database is failing or busy")]
    Unavailable,
    /// The error of this caller's own loader.
    #[error("the load failed")]
    Load(#[source] LoadError),
    /// The value could not be encoded, or its encoding could not be decoded.
    #[error("the value does not survive the codec")]
    Codec(#[source] LoadError),
    /// A loader read the key that it was loading.
    #[error("the loader of {0:?} reads that same key")]
    Recursion(String),
    /// The lock was not granted in time.
    #[error("another caller holds the lock")]
    LockBusy,
    /// The lock was lost while it was held, or may have been.
    #[error("the lock was lost, so another caller may have held it")]
    LockLost,
    /// An argument or a setting is out of range. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// The server does not know cachewall's commands.
    #[error("the server lacks the cachewall module: add `loadmodule` to its configuration")]
    NoModule(#[source] RedisError),
    /// Redis gave no answer, or refused.
    #[error(transparent)]
    Redis(RedisError),
}

impl Error {
    pub(crate) fn down(why: impl Into<LoadError>) -> Self {
        Self::Redis(io::Error::new(io::ErrorKind::NotConnected, why).into())
    }

    pub(crate) fn no_primary() -> Self {
        Self::down("no primary of Redis could be found")
    }

    pub(crate) fn timed_out(patience: Duration) -> Self {
        let why = format!("Redis gave no answer in {patience:?}");
        Self::Redis(io::Error::new(io::ErrorKind::TimedOut, why).into())
    }

    pub(crate) fn unexpected_reply(command: &str) -> Self {
        Self::Redis((ErrorKind::UnexpectedReturnType, "unexpected reply", command.to_owned()).into())
    }

    /// Whether Redis is down for now, as opposed to set up wrongly or asked something wrong.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Redis(error) if crate::outage::is_redis_outage(error))
    }

    pub(crate) fn is_broken_connection(&self) -> bool {
        matches!(self, Self::Redis(error) if error.is_connection_dropped())
    }

    /// Whether the server refused with this first word.
    pub(crate) fn has_code(&self, code: &str) -> bool {
        matches!(self, Self::Redis(error) if error.code() == Some(code))
    }
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        let is_unknown = error.detail().is_some_and(|detail| detail.starts_with("unknown command"));
        if is_unknown { Self::NoModule(error) } else { Self::Redis(error) }
    }
}

pub(crate) fn require(is_valid: bool, rule: &str) -> Result<()> {
    is_valid.ok_or_else(|| Error::Invalid(rule.to_owned()))
}

pub(crate) fn parse<T: redis::FromRedisValue>(reply: redis::Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|error: ParsingError| Error::Redis(error.into()))
}
