#![doc = include_str!("../README.md")]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod age;
mod builder;
mod cache;
mod codec;
mod command;
mod error;
mod filter;
mod keeper;
mod lock;
mod net;
mod outage;
mod per_key;
mod rate;
mod read;
mod row;
mod shared;
mod tasks;
mod write;

pub use builder::Builder;
pub use cache::Cache;
pub use codec::{Codec, Json, Raw};
pub use error::{Error, LoadError};
pub use filter::{IdFilter, IdPage, IdSource};
pub use lock::{Connection, LockGuard, LockRequest};
pub use net::Server;
pub use outage::Outage;
pub use rate::{Rate, RateDecision};
pub use row::{IntoRow, Row, Tagged};
