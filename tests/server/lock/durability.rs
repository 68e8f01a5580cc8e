//! Restarts, replicas and failover.

use super::{await_same_data, holder_field, holders};
use crate::support::{Client, Reply, Server};

/// Makes every kind of change, and gives the last fence.
fn make_history(server: &Server) -> i64 {
    let mut client = server.client();
    let calls = [
        "LOCK.ACQUIRE released a 600000",
        "LOCK.RELEASE released a",
        "LOCK.ACQUIRE twice a 600000 REENTRANT",
        "LOCK.ACQUIRE twice a 600000 REENTRANT",
        "LOCK.RENEW twice a 900000",
        "LOCK.ACQUIRE upgraded a 600000 READ",
        "LOCK.ACQUIRE upgraded a 600000",
        "LOCK.ACQUIRE permits a 600000 PERMITS 2",
        "LOCK.ACQUIRE permits late 1 PERMITS 2",
        "LOCK.ACQUIRE permits b 600000 PERMITS 2 MAXWAIT 600000",
        "LOCK.ACQUIRE taken late 1",
        "LOCK.ACQUIRE taken b 600000 MAXWAIT 600000",
        "LOCK.ACQUIRE handed late 600000",
    ];
    assert!(client.pipeline(calls).iter().all(|reply| reply.int() > 0));
    let mut waiter = server.blocked("LOCK.ACQUIRE handed b 600000 MAXWAIT 600000");
    client.ok("LOCK.RELEASE handed late");
    waiter.receive().int()
}

fn check_history(client: &mut Client, last_fence: i64) {
    assert_eq!(holders(client, "permits"), ["a", "b"]);
    assert_eq!(holder_field(client, "twice", "holds"), 2);
    assert!(client.call("PTTL twice").int() > 800_000);
    for key in ["twice", "upgraded", "permits", "taken", "handed"] {
        for mode in ["", "READ", "PERMITS 9"] {
            assert_eq!(client.call(format!("LOCK.ACQUIRE {key} new 1 {mode}")), Reply::Nil);
        }
        assert_eq!(client.call(["LOCK.RELEASE", key, "late"]), 0);
        assert_eq!(client.call(["LOCK.RENEW", key, "late", "1"]), 0);
    }
    assert_eq!(client.call("LOCK.ACQUIRE handed b 600000"), last_fence);
    assert!(client.call("LOCK.ACQUIRE released new 600000").int() > last_fence);
    assert_eq!(client.call("LOCK.RELEASE released new"), 1);
}

#[test]
fn locks_are_the_same_after_kill_9_with_an_aof() {
    let mut server = Server::durable();
    let (last_fence, digest) = (make_history(&server), server.digest());
    server.restart();
    assert_eq!(server.digest(), digest);
    check_history(&mut server.client(), last_fence);
    for preamble in ["no", "yes"] {
        let digest = server.digest();
        server.client().ok(["CONFIG", "SET", "aof-use-rdb-preamble", preamble]);
        server.rewrite_aof();
        server.restart();
        assert_eq!(server.digest(), digest);
        check_history(&mut server.client(), last_fence);
    }
}

#[test]
fn locks_are_the_same_on_a_promoted_replica() {
    let server = Server::start();
    let streamed = server.replica(&[]);
    let last_fence = make_history(&server);
    for replica in [streamed, server.replica(&[])] {
        await_same_data(&server, &replica);
        assert!(replica.client().call("LOCK.RELEASE handed b").error().starts_with("READONLY"));
        replica.promote(&server);
        check_history(&mut replica.client(), last_fence);
    }
}

#[test]
fn wait_after_a_hand_off_covers_the_grant() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut client = server.client();
    client.ok("LOCK.ACQUIRE l a 600000");
    let mut waiter = server.blocked("LOCK.ACQUIRE l b 600000 MAXWAIT 600000");
    assert_eq!(client.call("WAIT 1 60000"), 1);
    replica.client().ok("CLIENT PAUSE 600000 WRITE");
    client.ok("LOCK.RELEASE l a");
    waiter.receive().int();
    assert_eq!(waiter.call("WAIT 1 100"), 0);
    replica.client().ok("CLIENT UNPAUSE");
    assert_eq!(waiter.call("WAIT 1 60000"), 1);
    assert_eq!(holders(&mut replica.client(), "l"), ["b"]);
}

#[test]
fn fences_rise_after_a_restart_that_kept_nothing() {
    let mut server = Server::with(&["appendonly no"]);
    let before = server.client().call("LOCK.ACQUIRE l a 600000").int();
    server.restart();
    assert!(server.client().call("LOCK.ACQUIRE l b 600000").int() > before);
}

#[test]
fn fences_pass_one_from_a_primary_whose_clock_was_ahead() {
    let mut server = Server::with(&["appendonly no"]);
    let replica = server.replica(&[]);
    let mut client = server.client();
    let tomorrow = client.now() as u64 + 86_400_000;
    let fence = tomorrow * 2_000;
    // What such a primary would send for an exclusive hold, in version 1 of the format.
    let (envelope, held, hold) = ((1u8, b'l', None::<u64>), 1u8, (fence, 0u8, 1u64, tomorrow, None::<u64>));
    client.ok([&b"CW.APPLY"[..], b"ahead", &postcard::to_vec(&(envelope, held, hold)).unwrap(), b"a"]);
    client.ok("SAVE");
    replica.promote(&server);
    server.restart();
    for node in [server, replica] {
        assert!(node.client().call("LOCK.ACQUIRE l b 600000").int() > fence as i64);
    }
}

#[test]
fn a_demoted_primary_sends_its_waiters_away_and_grants_nothing() {
    let (server, successor) = (Server::start(), Server::start());
    let mut client = server.client();
    client.ok("LOCK.ACQUIRE l a 600000");
    let mut waiter = server.blocked("LOCK.ACQUIRE l b 600000 MAXWAIT 600000");
    client.ok(format!("REPLICAOF 127.0.0.1 {}", successor.port));
    assert!(waiter.receive().error().starts_with("UNBLOCKED"));
    await_same_data(&successor, &server);
    assert_eq!((client.counter("waiters"), client.counter("locks_granted")), (0, 1));
}
