//! A cluster of three shards. Starting one takes seconds, so each test covers more ground than usual.

mod failover;
mod keys;
mod load;
mod moves;
mod replies;
mod tags;
