//! The lock commands. A ttl or wait of `600000` is one that no test sees the end of.

mod commands;
mod durability;
mod eviction;
mod footprint;
mod keep_alive;
mod linearizability;
mod strings;
mod waiting;

use crate::support::{Client, Reply, Server, wait_until};

/// The tokens that hold a lock, oldest first.
#[track_caller]
fn holders(client: &mut Client, key: &str) -> Vec<String> {
    match client.ok(["LOCK.INFO", key]) {
        Reply::Nil => Vec::new(),
        info => info.field("holders").items().iter().map(|holder| holder.field("token").text()).collect(),
    }
}

/// A number that LOCK.INFO gives for the oldest holder.
#[track_caller]
fn holder_field(client: &mut Client, key: &str, field: &str) -> i64 {
    client.ok(["LOCK.INFO", key]).field("holders").items()[0].field(field).int()
}

/// DBSIZE touches no key, so whatever removes them does so unasked.
#[track_caller]
fn await_no_keys(server: &Server) {
    let mut client = server.client();
    wait_until("no key is left", || client.call("DBSIZE") == 0);
}

#[track_caller]
fn await_same_data(primary: &Server, replica: &Server) {
    replica.catch_up_with(primary);
    wait_until("the replica has the primary's data", || replica.digest() == primary.digest());
}

/// The keyspace events that `act` causes for one key.
pub fn events_of(server: &Server, key: &str, act: impl FnOnce(&mut Client)) -> Vec<String> {
    let (mut client, mut subscriber) = (server.client(), server.client());
    let channel = format!("__keyspace@0__:{key}");
    client.ok("CONFIG SET notify-keyspace-events Kgd");
    subscriber.ok(["SUBSCRIBE", &channel]);
    act(&mut client);
    client.ok(["PUBLISH", &channel, "end"]);
    std::iter::repeat_with(|| subscriber.receive().items()[2].text())
        .take_while(|event| event != "end")
        .collect()
}
