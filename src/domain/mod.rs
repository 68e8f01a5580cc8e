//! The rules of the product: no server, no clock and no `unsafe`.
//!
//! A transition is a function of state, request, `now` and a random draw, so all of it is tested in
//! virtual time. The folders are the families; the files are what the families share.

pub mod agenda;
pub mod cache;
pub mod filter;
pub mod journal;
pub mod key;
pub mod limits;
pub mod lock;
pub mod presence;
pub mod queue;
pub mod rate;
#[cfg(test)]
mod seeds;
pub mod sequence;
pub mod time;
