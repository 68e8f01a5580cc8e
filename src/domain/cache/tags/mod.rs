//! Tags: what a value was made from.
//!
//! An entry holds its own tags (`list.rs`), which is all that is stored and replicated. Each node builds the way
//! back, from a tag to its keys (`index.rs`), and a purge walks that (`sweep.rs`).

mod index;
mod list;
mod members;
mod sorted;
mod sweep;

pub use index::{Membership, TagIndex};
pub use list::{TagList, Tags};
pub use members::Member;
pub use sweep::Sweep;
