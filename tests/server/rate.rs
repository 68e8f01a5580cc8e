//! RATE.TAKE and RATE.BAN. The arithmetic is tested in virtual time in `src/domain/rate`.

use crate::support::{Client, Reply, Server};

const DAY: i64 = 86_400_000;

/// Allowed, remaining, and the time to retry in, rounded up to whole minutes.
#[track_caller]
fn take(client: &mut Client, arguments: &str) -> [i64; 3] {
    let reply = client.call(format!("RATE.TAKE {arguments}"));
    let [allowed, remaining, retry] = reply.items() else { panic!("{reply:?}") };
    [allowed.int(), remaining.int(), (retry.int() + 59_999) / 60_000]
}

#[test]
fn the_limit_is_the_default_burst_and_replies_are_integers_in_both_protocols() {
    let server = Server::start();
    for (key, mut client) in [("a", server.client()), ("b", server.client().resp3())] {
        let verdicts = [(); 4].map(|()| take(&mut client, &format!("{key} 3 {DAY}")));
        assert_eq!(verdicts, [[1, 2, 0], [1, 1, 0], [1, 0, 0], [0, 0, 480]]);
    }
    assert_eq!(server.client().counter("rate_refused"), 2);
}

#[test]
fn burst_and_cost_come_in_any_order_and_case() {
    let server = Server::start();
    let client = &mut server.client();
    assert_eq!(take(client, &format!("k 24 {DAY} cost 90 Burst 100")), [1, 10, 0]);
    assert_eq!(take(client, &format!("k 24 {DAY} BURST 100 COST 12")), [0, 10, 120]);
    assert_eq!(take(client, &format!("k 24 {DAY} BURST 100 COST 10")), [1, 0, 0]);
    assert_eq!(take(client, "fast 10000000 1000 COST 9999999"), [1, 1, 0]);
}

#[test]
fn many_connections_together_get_exactly_the_limit() {
    let server = Server::start();
    let mut clients = server.clients(100);
    clients.iter_mut().for_each(|client| client.send(format!("RATE.TAKE k 37 {DAY}")));
    assert_eq!(clients.iter_mut().map(|client| client.receive().items()[0].int()).sum::<i64>(), 37);
}

#[test]
fn a_retry_after_the_promised_time_succeeds() {
    let server = Server::start();
    let client = &mut server.client();
    for command in ["RATE.TAKE plain 3 50 BURST 1", "RATE.TAKE banned 3 50 BURST 1 BAN 30"].repeat(3) {
        let mut replies = std::iter::repeat_with(|| client.call(command));
        let refusal = replies.find(|reply| reply.items()[0] == 0).unwrap();
        client.outlast(refusal.items()[2].int());
        assert_eq!(client.call(command).items()[0], 1);
    }
}

#[test]
fn a_key_lasts_until_its_allowance_is_whole_and_a_question_makes_none() {
    let server = Server::start();
    let client = &mut server.client();
    assert_eq!(take(client, &format!("k 4 {DAY} COST 0 BAN 1000")), [1, 4, 0]);
    assert_eq!(client.call("DBSIZE"), 0);
    take(client, &format!("k 4 {DAY} COST 2"));
    assert!((DAY / 2 - 60_000..=DAY / 2 + 1).contains(&client.call("PTTL k").int()));
}

#[test]
fn an_id_scanner_is_banned_until_del() {
    let server = Server::start();
    let client = &mut server.client();
    let (ask, charge) = (format!("ip 3 600000 COST 0 BAN {DAY}"), "ip 3 600000");
    for left in [3, 2, 1] {
        assert_eq!([take(client, &ask), take(client, charge)], [[1, left, 0], [1, left - 1, 0]]);
    }
    assert_eq!(take(client, &ask), [0, 0, 1_440]);
    let end = client.call("PEXPIRETIME ip");
    client.outlast(2);
    assert_eq!([take(client, &ask), take(client, "ip 1000000000 1 BAN 5")], [[0, 0, 1_440]; 2]);
    assert_eq!(client.call("PEXPIRETIME ip"), end);
    client.ok("DEL ip");
    assert_eq!(take(client, &ask), [1, 3, 0]);
}

#[test]
fn a_ban_replaces_any_other() {
    let server = Server::start();
    let client = &mut server.client();
    for (ban, minutes) in [(600_000, 10), (DAY, 1_440), (120_000, 2)] {
        assert_eq!(client.call(format!("RATE.BAN k {ban}")), Reply::Simple("OK".into()));
        assert_eq!(take(client, "k 100 1"), [0, 0, minutes]);
    }
    client.ok("RATE.BAN k 1");
    client.outlast(2);
    assert_eq!(client.call("EXISTS k"), 0);
}

#[test]
fn a_bad_call_names_its_fault_and_changes_nothing() {
    let server = Server::start();
    let client = &mut server.client();
    client.pipeline(["SET string v", "CACHE.SET entry v FOREVER"]);
    let before = server.digest();
    for (call, named) in [
        ("TAKE k 0 1000", "ERR limit"),
        ("TAKE k 1000000000000001 1000", "ERR limit"),
        ("TAKE k 1.5 1000", "ERR limit"),
        ("TAKE k 1 0", "ERR period-ms"),
        ("TAKE k 1 3155760000001", "ERR period-ms"),
        ("TAKE k 5 1000 BURST 0", "ERR BURST"),
        ("TAKE k 1 3155760000000 BURST 2", "ERR BURST"),
        ("TAKE k 5 1000 COST 6", "ERR COST"),
        ("TAKE k 5 1000 COST 3 BURST 2", "ERR COST"),
        ("TAKE k 5 1000 COST -1", "ERR COST"),
        ("TAKE k 5 1000 COST 1 COST 1", "ERR COST"),
        ("TAKE k 5 1000 BAN 0", "ERR BAN"),
        ("TAKE k 5 1000 BAN", "ERR BAN"),
        ("TAKE k 5 1000 NOPE", "ERR unknown option"),
        ("TAKE k 5", "ERR wrong number"),
        ("BAN k 0", "ERR ms"),
        ("BAN k 1 1", "ERR wrong number"),
        ("TAKE string 5 1000", "WRONGTYPE"),
        ("TAKE entry 5 1000 COST 0", "WRONGTYPE"),
        ("BAN string 1000", "WRONGTYPE"),
    ] {
        let reply = client.call(format!("RATE.{call}"));
        assert!(reply.error().starts_with(named), "{call}: {reply:?}");
    }
    assert_eq!(server.digest(), before);
}

#[test]
fn only_takes_and_bans_are_writes() {
    let server = Server::with(&["notify-keyspace-events KA"]);
    let (client, mut subscriber) = (&mut server.client(), server.client());
    subscriber.ok("SUBSCRIBE __keyspace@0__:k");
    for (call, event) in [
        ("TAKE k 1 600000 COST 0", None),
        ("TAKE k 1 600000", Some("rate.take")),
        ("TAKE k 1 600000", None),
        ("TAKE k 1 600000 BAN 600000", Some("rate.ban")),
        ("TAKE k 1 600000 BAN 600000", None),
        ("BAN k 1000", Some("rate.ban")),
    ] {
        let replies = client.pipeline(["WATCH k", &format!("RATE.{call}"), "MULTI", "EXEC"]);
        assert_eq!(replies[3] == Reply::Nil, event.is_some(), "{call}");
        event.into_iter().for_each(|event| assert_eq!(subscriber.receive().items()[2], event));
    }
}

#[test]
fn with_full_memory_a_limit_that_exists_goes_on_and_a_new_one_is_refused() {
    let server = Server::start();
    let client = &mut server.client();
    take(client, "k 2 600000");
    client.ok("CONFIG SET maxmemory 1");
    assert_eq!([take(client, "k 2 600000"), take(client, "k 2 600000 BAN 600000")], [[1, 0, 0], [0, 0, 10]]);
    for call in ["RATE.TAKE new 2 1000", "RATE.BAN new 1000"] {
        assert!(client.call(call).error().starts_with("OOM"));
    }
}

#[test]
fn limits_and_bans_survive_kill_9_and_a_failover() {
    let mut server = Server::durable();
    let replica = server.replica(&[]);
    take(&mut server.client(), &format!("used 7 {DAY} COST 5"));
    server.client().ok(format!("RATE.BAN banned {DAY}"));
    let before = server.digest();
    replica.promote(&server);
    server.restart();
    for survivor in [server, replica] {
        let client = &mut survivor.client();
        assert_eq!(survivor.digest(), before);
        assert!(client.call("PTTL used").int() > DAY / 2);
        assert_eq!(
            [take(client, &format!("used 7 {DAY}")), take(client, "banned 1 1")],
            [[1, 1, 0], [0, 0, 1_440]]
        );
    }
}

#[test]
fn units_in_use_carry_over_to_a_new_rule_also_on_a_replica_that_takes_over() {
    let server = Server::start();
    let (replica, client) = (server.replica(&[]), &mut server.client());
    assert_eq!(take(client, &format!("generous 10 {DAY}")), [1, 9, 0]);
    assert_eq!(take(client, "generous 1000 60000")[0], 1);
    assert_eq!(take(client, &format!("k 10 {DAY} COST 4")), [1, 6, 0]);
    assert_eq!(take(client, &format!("k 24 {DAY} BURST 2")), [0, 0, 60]);
    replica.promote(&server);
    assert_eq!(take(&mut replica.client(), &format!("k 10 {DAY}")), [1, 5, 0]);
}
