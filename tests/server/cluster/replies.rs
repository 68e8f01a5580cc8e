//! The server may turn a blocked client away in the very turn of its loop in which the module answers it.
//! A second reply would be taken for that of the client's next command, and so on for good.

use crate::support::{Cluster, wait_until};

#[test]
fn a_waiter_gets_one_reply_when_the_server_races_the_module() {
    let cluster = Cluster::with(&[], &["cluster-require-full-coverage no"]);
    let node = &cluster.nodes[cluster.owner("l")];
    let (mut client, mut waiter) = (node.client(), node.client());

    client.ok("LOCK.ACQUIRE l a 600000");
    let id = waiter.call("CLIENT ID").int();
    waiter.send("LOCK.ACQUIRE l b 600000 MAXWAIT 600000");
    client.await_waiters(1);
    client.pipeline(["LOCK.RELEASE l a".into(), format!("CLIENT UNBLOCK {id}")]);
    waiter.receive().int();
    assert_eq!(waiter.call("PING"), "PONG");

    waiter.send("LOCK.ACQUIRE l c 600000 MAXWAIT 400");
    wait_until("the client has asked", || client.counter("waiters") + client.counter("locks_refused") > 0);
    // The sleep makes the wait's timer and the server's round of its clients come due together.
    client.pipeline([format!("CLUSTER DELSLOTS {}", cluster.slot("l")), "DEBUG SLEEP 0.5".into()]);
    let reply = waiter.receive();
    assert_eq!(waiter.call("PING"), "PONG", "a second reply followed {reply:?}");
}
