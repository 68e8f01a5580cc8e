//! Living beside `SET key token NX PX`.

use super::{await_same_data, holder_field, holders};
use crate::support::{Reply, Server};

#[test]
fn the_two_kinds_of_lock_exclude_each_other() {
    let server = Server::start();
    let mut client = server.client();
    for mode in ["", "READ", "PERMITS 9"] {
        client.call(format!("LOCK.ACQUIRE l new 600000 {mode}")).int();
        assert_eq!(client.call("SET l old NX PX 600000"), Reply::Nil);
        client.ok("LOCK.RELEASE l new");
        assert_eq!(client.call("SET l old NX PX 600000"), "OK");
        for token in ["new", "old"] {
            assert_eq!(client.call(format!("LOCK.ACQUIRE l {token} 600000 {mode}")), Reply::Nil);
        }
        assert_eq!(client.call("GETDEL l"), "old");
    }
}

#[test]
fn renew_and_release_work_on_a_string_given_its_token() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut client = server.client();
    // The server stores a number in another form than other strings.
    for token in ["old", "12345"] {
        client.ok(["SET", "l", token, "NX"]);
        assert_eq!(*client.call("LOCK.INFO l").field("mode"), "string");
        assert_eq!(holders(&mut client, "l"), [token]);
        assert_eq!(holder_field(&mut client, "l", "ttl-ms"), -1);
        assert_eq!(client.pipeline(["LOCK.RENEW l wrong 1", "LOCK.RELEASE l wrong"]), [0, 0]);
        assert_eq!(client.call(["LOCK.RENEW", "l", token, "600000"]), 1);
        assert!((500_000..=600_000).contains(&holder_field(&mut client, "l", "ttl-ms")));
        assert_eq!(client.call("GET l"), token);
        await_same_data(&server, &replica);
        assert_eq!(replica.client().call("PEXPIRETIME l"), client.call("PEXPIRETIME l"));
        assert_eq!(client.call(["LOCK.RELEASE", "l", token]), 1);
        assert_eq!(client.call("DBSIZE"), 0);
        await_same_data(&server, &replica);
    }
}

#[test]
fn a_waiter_notices_that_the_string_is_gone() {
    let server = Server::start();
    let mut client = server.client();
    for freeing in ["DEL l", "PEXPIRE l 5", "LOCK.RELEASE l old"] {
        client.ok("SET l old PX 600000");
        let mut waiter = server.blocked("LOCK.ACQUIRE l new 600000 MAXWAIT 600000");
        client.outlast(50);
        assert_eq!(*client.call("LOCK.INFO l").field("waiters"), 1);
        client.ok(freeing);
        waiter.receive().int();
    }
}

#[test]
fn a_waiter_looks_at_the_string_often_enough_to_notice_within_50_ms() {
    let server = Server::start();
    let mut client = server.client();
    // The quickest of several tries, since a busy machine can hold up any one of them.
    let mut delays = (0..30).map(|_| {
        client.ok("SET l old");
        let mut waiter = server.blocked("LOCK.ACQUIRE l new 600000 MAXWAIT 600000");
        let freed_at = client.now();
        client.ok("DEL l");
        waiter.receive().int();
        client.call("PEXPIRETIME l").int() - 600_000 - freed_at
    });
    assert!(delays.any(|delay| delay < 50));
}
