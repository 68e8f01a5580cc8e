//! Reading through the cache.

mod ask;
mod key;
mod lease;
mod page;
mod refresh;
mod rounds;

pub(crate) use rounds::Rounds;
