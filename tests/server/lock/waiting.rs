//! MAXWAIT: the order of the queue, what wakes it, and its races.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::holders;
use crate::support::{Client, Reply, Server, wait_until};

/// A lock that `holder` has, and a waiter for each token, in this order.
fn queue(server: &Server, tokens: impl IntoIterator<Item = impl std::fmt::Display>) -> (Client, Vec<Client>) {
    let mut client = server.client();
    client.call("LOCK.ACQUIRE l holder 600000").int();
    let wait = |token| server.blocked(format!("LOCK.ACQUIRE l {token} 600000 MAXWAIT 600000"));
    (client, tokens.into_iter().map(wait).collect())
}

#[test]
fn the_releasing_command_hands_the_lock_down_the_queue_in_order() {
    let server = Server::start();
    let (mut client, waiters) = queue(&server, 0..20);
    let (mut token, mut last) = ("holder".to_owned(), 0);
    for (next, mut waiter) in waiters.into_iter().enumerate() {
        let release = format!("LOCK.RELEASE l {token}");
        let replies = client.pipeline(["MULTI", &release, "LOCK.ACQUIRE l newcomer 600000", "EXEC"]);
        assert_eq!(replies[3].items(), [Reply::Int(1), Reply::Nil]);
        let fence = waiter.receive().int();
        assert!(fence > last);
        (token, last) = (next.to_string(), fence);
    }
}

#[test]
fn whatever_frees_the_lock_wakes_the_next_waiter() {
    let server = Server::start();
    for freeing in [
        "LOCK.RENEW l holder 30",
        "DEL l",
        "UNLINK l",
        "FLUSHDB",
        "FLUSHALL ASYNC",
        "PEXPIRE l 1",
        "RENAME l other",
        "MOVE l 1",
        "SWAPDB 0 1",
        "SET l string PX 30",
    ] {
        let (mut client, mut waiters) = queue(&server, ["next"]);
        client.ok(freeing);
        waiters[0].receive().int();
        assert_eq!(holders(&mut server.client(), "l"), ["next"], "{freeing}");
        client.ok("FLUSHALL");
    }
}

#[test]
fn no_newcomer_slips_in_between_a_del_and_the_wake_up() {
    let server = Server::start();
    let (mut client, mut waiters) = queue(&server, ["next"]);
    let replies = client.pipeline(["MULTI", "DEL l", "LOCK.ACQUIRE l newcomer 600000", "EXEC"]);
    assert_eq!(replies[3].items(), [Reply::Int(1), Reply::Nil]);
    waiters[0].receive().int();
}

#[test]
fn waiters_get_wrongtype_when_another_type_takes_the_key() {
    let server = Server::start();
    let (mut client, mut waiters) = queue(&server, ["next"]);
    client.pipeline(["MULTI", "DEL l", "LPUSH l x", "EXEC"]);
    assert!(waiters[0].receive().error().starts_with("WRONGTYPE"));
}

#[test]
fn with_99_of_100_waiters_gone_the_last_gets_the_lock_at_once() {
    let server = Server::start();
    let (mut client, mut waiters) = queue(&server, 0..100);
    waiters.drain(..99);
    client.await_waiters(1);
    let replies = client.pipeline(["MULTI", "LOCK.RELEASE l holder", "LOCK.INFO l", "EXEC"]);
    let holder = &replies[3].items()[1].field("holders").items()[0];
    assert_eq!(*holder.field("token"), "99");
    assert_eq!(*holder.field("fence"), waiters[0].receive());
}

#[test]
fn waiters_keep_their_places_through_many_leases() {
    let server = Server::start();
    let (mut client, mut waiters) = queue(&server, ["first", "second"]);
    // The keep-alive renews these short leases even when the machine is too busy for a client to.
    client.ok("LOCK.ACQUIRE l holder 1 KEEPALIVE 600000");
    assert_eq!(client.call("LOCK.RENEW l holder 10"), 1);
    client.outlast(200);
    assert_eq!(client.counter("waiters"), 2);
    for (released, waiter) in ["holder", "first"].iter().zip(&mut waiters) {
        assert_eq!(client.call(["LOCK.RELEASE", "l", released]), 1);
        waiter.receive().int();
    }
}

#[test]
fn a_waiting_token_can_ask_again_or_be_cancelled_from_another_connection() {
    let server = Server::start();
    let (mut client, mut waiters) = queue(&server, ["cancelled", "retried", "last"]);
    assert_eq!(client.call("LOCK.RELEASE l cancelled"), 0);
    assert_eq!(waiters[0].receive(), Reply::Nil);
    let mut retry = server.client();
    retry.send("LOCK.ACQUIRE l retried 600000 MAXWAIT 600000");
    assert_eq!(waiters[1].receive(), Reply::Nil);
    client.ok("LOCK.RELEASE l holder");
    retry.receive().int();
    assert_eq!(client.counter("waiters"), 1);
}

#[test]
fn readers_behind_a_writer_that_leaves_are_let_in() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("LOCK.ACQUIRE l holder 600000 READ");
    for leaving in ["KILL ID @", "UNBLOCK @", "UNBLOCK @ ERROR"] {
        let mut writer = server.client();
        let id = writer.call("CLIENT ID").int();
        writer.send("LOCK.ACQUIRE l writer 600000 MAXWAIT 600000");
        client.await_waiters(1);
        let mut reader = server.blocked("LOCK.ACQUIRE l reader 600000 READ MAXWAIT 600000");
        assert_eq!(client.call(format!("CLIENT {}", leaving.replace('@', &id.to_string()))), 1);
        reader.receive().int();
        assert_eq!(client.call("LOCK.RELEASE l reader"), 1);
    }
}

#[test]
fn nothing_waits_in_multi_in_a_script_or_for_its_own_read_hold() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(["LOCK.ACQUIRE l a 600000 READ", "LOCK.ACQUIRE l b 600000 READ"]);
    let replies = client.pipeline(["MULTI", "LOCK.ACQUIRE l c 1 MAXWAIT 600000", "EXEC"]);
    assert_eq!(replies[2].items(), [Reply::Nil]);
    let script = "return redis.call('LOCK.ACQUIRE', KEYS[1], 'c', 1, 'MAXWAIT', 600000)";
    assert_eq!(client.call(["EVAL", script, "1", "l"]), Reply::Nil);
    assert_eq!(client.call("LOCK.ACQUIRE l a 1 MAXWAIT 600000"), Reply::Nil);
    assert_eq!(*client.call("LOCK.INFO l").field("waiters"), 0);
    assert_eq!(holders(&mut client, "l"), ["a", "b"]);
}

#[test]
fn a_write_pause_delays_a_hand_off_but_does_not_lose_it() {
    let server = Server::durable();
    let (mut client, mut waiters) = queue(&server, ["next"]);
    client.pipeline(["MULTI", "LOCK.RENEW l holder 20", "CLIENT PAUSE 600000 WRITE", "EXEC"]);
    client.outlast(100);
    assert_eq!(client.counter("waiters"), 1);
    client.ok("CLIENT UNPAUSE");
    waiters[0].receive().int();
}

#[test]
fn a_release_racing_the_start_of_a_wait_loses_no_wake_up() {
    let server = Server::start();
    let mut clients = server.clients(2);
    clients[0].ok("LOCK.ACQUIRE l 0 600000");
    for round in 0..2_000 {
        let (holder, waiter) = (round % 2, 1 - round % 2);
        let mut calls = [
            (holder, format!("LOCK.RELEASE l {holder}")),
            (waiter, format!("LOCK.ACQUIRE l {waiter} 600000 MAXWAIT 600000")),
        ];
        calls.rotate_left(round / 2 % 2);
        calls.into_iter().for_each(|(client, call)| clients[client].send(call));
        assert_eq!(clients[holder].receive(), 1);
        clients[waiter].receive().int();
    }
}

#[test]
fn a_grant_racing_the_time_out_gives_one_reply_and_nil_hides_no_grant() {
    let server = Server::start();
    let mut clients = server.clients(20);
    let (mut granted, mut refused) = (0, 0);
    wait_until("the race has gone each way many times", || {
        for (key, client) in clients.iter_mut().enumerate() {
            let (ttl, wait) = (2 + key % 3, format!("LOCK.ACQUIRE {key} waiter 600000 MAXWAIT 3"));
            client.send(format!("LOCK.ACQUIRE {key} holder {ttl}"));
            [wait, format!("LOCK.RELEASE {key} waiter"), format!("DEL {key}"), "PING".into()]
                .into_iter()
                .for_each(|call| client.send(call));
        }
        for client in &mut clients {
            let [_, answer, released, _, pong] = std::array::from_fn(|_| client.receive());
            assert_eq!(released, i64::from(answer != Reply::Nil), "{answer:?}");
            assert_eq!(pong, "PONG");
            *(if answer == Reply::Nil { &mut refused } else { &mut granted }) += 1;
        }
        granted.min(refused) >= 200
    });
    assert_eq!(clients[0].counter("waiters"), 0);
}

#[test]
fn a_writer_is_served_under_a_steady_stream_of_overlapping_readers() {
    let server = Server::start();
    let (reads, is_served) = (AtomicUsize::new(0), AtomicBool::new(false));
    let mut reader = server.client();
    std::thread::scope(|scope| {
        // A reader leaves only after the next has asked, so an unfair lock would never be free.
        scope.spawn(|| {
            while !is_served.load(Relaxed) {
                let read = reads.fetch_add(1, Relaxed) + 1;
                reader.ok(format!("LOCK.ACQUIRE l {read} 600000 READ"));
                reader.ok(format!("LOCK.RELEASE l {}", read - 1));
            }
        });
        wait_until("readers overlap", || reads.load(Relaxed) > 20);
        let answer = server.client().call("LOCK.ACQUIRE l writer 600000 MAXWAIT 30000");
        is_served.store(true, Relaxed);
        answer.int();
    });
    assert_eq!(holders(&mut reader, "l"), ["writer"]);
}
