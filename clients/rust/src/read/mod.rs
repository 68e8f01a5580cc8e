//! Reading through the cache.

mod ask;
mod key;
mod lease;
mod miss;
mod nesting;
mod page;
mod peek;
mod refresh;
mod rounds;

pub(crate) use rounds::Rounds;
