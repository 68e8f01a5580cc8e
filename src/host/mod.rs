//! The only code that knows the module API, and the only code with `unsafe`. It knows no command family.
//!
//! It stands on the `raw` bindings of `redis-module`, whose safe wrappers cannot block on keys, pass text to
//! the server as a printf format, and do not check the type of a stored value.
//!
//! Two conditions hold for every call into the server, and the safety comments do not repeat them: the API
//! table was filled before any other code ran, and whoever has a [`Ctx`] holds the server's global lock.
#![allow(unsafe_code)]

/// A function of the module API that every supported server has.
macro_rules! api {
    ($function:ident) => {
        redis_module::raw::$function.unwrap_unchecked()
    };
}

// Unit tests and fuzzers run without a server.
#[cfg(not(any(test, fuzzing)))]
mod allocator;
mod args;
mod blocked;
mod call;
mod command;
mod commit;
mod config;
mod connections;
mod context;
mod data_type;
mod deferred;
mod describe;
mod events;
mod eviction;
mod followers;
mod frequency;
mod global;
mod info;
mod key;
mod large;
mod layout;
mod load;
mod lookout;
mod memory;
mod params;
mod register;
mod replication;
mod reply;
mod room;
mod scan;
mod server;
mod short_names;
mod stored;
mod string;
mod timer;
mod user;

pub use args::{Args, Options};
pub use command::{Command, Flag};
pub use commit::Beside;
pub use config::{Setting, Values};
pub use connections::Keeps;
pub use context::{Ctx, Level};
pub use data_type::{Arrival, DataType, Value};
pub use deferred::Deferred;
pub use events::Event;
pub use eviction::Operation;
pub use global::Global;
pub use info::{Counter, Info};
pub use key::{Held, Key, PlainString};
pub use layout::{Layout, Lent};
pub use load::Module;
#[doc(hidden)]
pub use load::on_load;
pub use lookout::Sight;
pub use params::{Access, Param, Shape};
pub use replication::APPLY;
pub use reply::{Bulk, Error, Nil, OK, Reply, Result, Simple, printable};
pub use room::{Line, Room, Waiter, WaitingRoom};
pub use scan::Scan;
pub use server::PROBE;
pub use short_names::ShortNames;
pub use stored::{Source, Stored};
pub use string::{OwnedStr, Str};
pub use timer::Alarm;
pub use user::User;

const API_OK: std::ffi::c_int = redis_module::raw::REDISMODULE_OK as _;
const API_ERR: std::ffi::c_int = redis_module::raw::REDISMODULE_ERR as _;
