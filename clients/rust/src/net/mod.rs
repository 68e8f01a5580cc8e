//! Gets a command to its primary, over redis-rs's multiplexed connections.
//!
//! redis-rs's own cluster connection does not fit: it resends any command after a broken connection, `RATE.TAKE`
//! too, and cannot block on one node, keep a lease's connection open, or reach a primary without slots.

mod batch;
mod discovery;
mod layout;
mod link;
mod node;
mod request;
mod router;
mod server;
mod topology;

pub(crate) use layout::Layout;
pub(crate) use link::Link;
pub(crate) use node::Node;
pub(crate) use request::{Answer, Delivery};
pub(crate) use router::Router;
pub use server::Server;
