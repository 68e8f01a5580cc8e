//! Several databases, and the commands that move keys about.

use super::{WAITS, assert_found_keys_gone, occupy, park_waiters};
use crate::support::{Client, Reply, SPECIMENS, Server};

#[test]
fn every_type_survives_rename_move_copy_and_swapdb() {
    let server = Server::start();
    let (replica, mut client) = (server.replica(&[]), server.client());
    // RENAME and MOVE make a tagged value a miss.
    for specimen in SPECIMENS.iter().filter(|specimen| !specimen.key.contains("tagged")) {
        specimen.make(&mut client);
        client.ok(["RENAME", specimen.key, "renamed"]);
        specimen.check(&mut client, "renamed");
        assert_eq!(client.call(["COPY", "renamed", specimen.key, "DB", "1"]), 1);
        assert_eq!(client.call("MOVE renamed 1"), 1);
        client.ok("SWAPDB 0 1");
        specimen.check(&mut client, "renamed");
        specimen.check(&mut client, specimen.key);
        client.pipeline(["DEL renamed", "SWAPDB 0 1"]);
    }
    replica.catch_up_with(&server);
    replica.contents().assert_same_as(&server.contents(), "replica");
}

/// Valkey does not, while a module is subscribed to most kinds of keyspace event.
#[test]
fn move_and_copy_leave_the_client_in_its_database() {
    let server = Server::with(&["notify-keyspace-events KEA"]);
    let mut client = server.client();
    occupy(&mut client);
    client.ok("SET plain value");
    for key in ["plain", "row", "lock", "latch"] {
        for command in [format!("COPY {key} {key} DB 2"), format!("MOVE {key} 1")] {
            assert_eq!(client.call(command), 1);
            assert!(client.ok("CLIENT INFO").text().contains(" db=0 "));
        }
    }
}

#[test]
fn databases_share_no_keys_or_waiters() {
    let server = Server::start();
    let (mut first, mut second) = (server.client(), server.client());
    occupy(&mut first);
    let mut waiters = park_waiters(&server);
    second.ok("SELECT 1");
    let lease = occupy(&mut second);
    assert_eq!(first.call(format!("CACHE.FILL row {lease} other 60000")), 0);
    assert_eq!(second.call(format!("CACHE.FILL row {lease} other 60000")), 1);
    second.pipeline(["LOCK.RELEASE lock holder", "LATCH.DOWN latch part", "FLUSHDB"]);
    first.outlast(20);
    assert_eq!(first.counter("waiters"), 3);
    first.ok("FLUSHDB");
    assert_found_keys_gone(&mut waiters);
    assert_eq!(second.call("DBSIZE"), 0);
}

#[test]
fn a_timer_grants_in_the_waiters_database() {
    let server = Server::start();
    let (replica, mut client) = (server.replica(&[]), server.client());
    client.pipeline(["SELECT 1", "LOCK.ACQUIRE lock holder 20", "CACHE.GETOREXPIRE row LEASE 20"]);
    assert_eq!(client.call(WAITS[0]).read().status, "load");
    assert!(client.call(WAITS[1]).int() > 0);
    assert_eq!((client.call("DBSIZE").int(), server.client().call("DBSIZE").int()), (2, 0));
    replica.catch_up_with(&server);
    replica.contents().assert_same_as(&server.contents(), "replica");
}

#[test]
fn waiters_notice_every_way_in_which_their_key_leaves() {
    let server = Server::start();
    let mut client = server.client();
    for way in ["UNLINK *", "RENAME * elsewhere", "MOVE * 1", "PEXPIRE * 1", "SWAPDB 0 2", "FLUSHALL ASYNC"] {
        let lease = occupy(&mut client);
        let mut waiters = park_waiters(&server);
        let keys = if way.contains('*') { &["row", "lock", "latch"][..] } else { &[""] };
        keys.iter().for_each(|key| _ = client.ok(way.replace('*', key)));
        println!("{way}");
        assert_found_keys_gone(&mut waiters);
        assert_eq!(client.call(format!("CACHE.FILL row {lease} old 60000")), 0);
        client.ok("FLUSHALL");
    }
}

#[test]
fn waiters_see_a_value_that_arrives_under_their_key() {
    let server = Server::start();
    let mut client = server.client();
    for way in ["RENAME new-* *", "COPY new-* * REPLACE"] {
        occupy(&mut client);
        let [mut reader, mut seeker, mut watcher] = park_waiters(&server);
        client.pipeline(["CACHE.SET new-row new 600000", "LATCH.SET new-latch 0 600000"]);
        client.ok("LOCK.ACQUIRE new-lock other 600000");
        ["row", "lock", "latch"].iter().for_each(|key| _ = client.ok(way.replace('*', key)));
        assert_eq!(reader.receive().read().shown(), ("hit", Some("new")));
        // The latch that it waited for is gone, and never opened.
        assert_eq!(watcher.receive(), Reply::Nil);
        assert_eq!(*client.ok("LOCK.INFO lock").field("waiters"), 1);
        assert_eq!(client.call("LOCK.RELEASE lock other"), 1);
        assert!(seeker.receive().int() > 0);
        client.ok("FLUSHALL");
    }
}

#[test]
fn a_lease_does_not_survive_a_round_trip() {
    let server = Server::start();
    let mut client = server.client();
    for trip in [
        &["RENAME row away", "RENAME away row"][..],
        &["MOVE row 1", "SELECT 1", "MOVE row 0", "SELECT 0"],
        &["SWAPDB 0 1", "SWAPDB 1 0"],
        &["COPY row away", "COPY away row REPLACE"],
        &["DEBUG RELOAD"],
    ] {
        let lease = client.read("row LEASE 600000").lease();
        trip.iter().for_each(|step| _ = client.ok(*step));
        assert_eq!(client.call(format!("CACHE.FILL row {lease} old 60000")), 0, "{trip:?}");
        client.ok("FLUSHALL");
    }
}

#[test]
fn a_kept_alive_lock_that_moved_lasts_as_long_as_its_connection() {
    let server = Server::start();
    for (way, db, key) in
        [("SWAPDB 0 1", 1, "lock"), ("MOVE lock 1", 1, "lock"), ("RENAME lock new", 0, "new")]
    {
        let (mut keeper, mut client) = (server.client(), server.client());
        keeper.ok("LOCK.ACQUIRE lock holder 30 KEEPALIVE 600000");
        client.ok(way);
        client.ok(format!("SELECT {db}"));
        client.outlast(60);
        assert_eq!(client.call(["LOCK.ACQUIRE", key, "other", "600000"]), Reply::Nil, "after {way}");
        drop(keeper);
        assert!(client.call(format!("LOCK.ACQUIRE {key} other 600000 MAXWAIT 600000")).int() > 0);
        client.ok("FLUSHALL");
    }
}

#[test]
fn the_servers_own_commands_refuse_every_type_and_scan_finds_it() {
    let server = Server::start();
    let mut client = server.client();
    client.make_specimens();
    for specimen in SPECIMENS {
        for command in ["GET *", "APPEND * x", "INCR *", "LPUSH * x", "HSET * x y", "SORT *"] {
            assert!(client.call(command.replace('*', specimen.key)).error().starts_with("WRONGTYPE"));
        }
        let kind = client.ok(["TYPE", specimen.key]).text();
        let found = client.ok(["SCAN", "0", "COUNT", "1000", "TYPE", &kind]);
        assert!(found.items()[1].items().iter().any(|key| *key == specimen.key), "{kind}");
    }
    client.check_specimens();
}

#[test]
fn no_write_depends_on_the_name_of_a_command() {
    let hidden = ["DEL", "UNLINK", "PEXPIREAT", "PEXPIRE", "GET", "RESTORE"]
        .map(|name| format!("rename-command {name} \"\""));
    let hardened = hidden.each_ref().map(String::as_str);
    let server = Server::with(&hardened);
    let (replica, mut client) = (server.replica(&hardened), server.client());
    occupy(&mut client);
    client.pipeline(["SET renewed token PX 100000", "SET released token", "SET plain row"]);
    let writes = [
        "LOCK.RELEASE lock holder",
        "LOCK.RENEW renewed token 600000",
        "LOCK.RELEASE released token",
        "CACHE.MARKSTALE row",
        "CACHE.MARKSTALE plain",
    ];
    assert_eq!(client.pipeline(writes), [1; 5]);
    replica.catch_up_with(&server);
    replica.contents().assert_same_as(&server.contents(), "replica");
    assert_eq!(replica.client().call("EXISTS lock row released plain"), 0);
    assert!(replica.client().call("PTTL renewed").int() > 100_000);
}

/// That is why the module may call and replicate them by name.
#[test]
fn the_modules_own_commands_cannot_be_renamed() {
    let load = format!("loadmodule {:?}", crate::support::module_path());
    let log = Server::launch(&[&load, "rename-command CW.APPLY \"\""]).err().unwrap();
    assert!(log.contains("No such command"), "{log}");
}

#[test]
fn reading_a_plain_string_leaves_it_as_the_server_packed_it() {
    let server = Server::start();
    let mut client = server.client();
    for value in [0, 1, 20, 44, 45, 100, 128, 256, 257]
        .map(|length| "v".repeat(length))
        .into_iter()
        .chain(["-1234567".into()])
    {
        client.ok(["SET", "k", &value]);
        let packing = |client: &mut Client| client.pipeline(["OBJECT ENCODING k", "MEMORY USAGE k"]);
        let before = packing(&mut client);
        for read in ["CACHE.GET k", "CACHE.GETOREXPIRE k"] {
            assert_eq!(client.call(read).read().shown(), ("hit", Some(&*value)));
        }
        client.pipeline([
            "CACHE.INFO k",
            "LOCK.INFO k",
            "LOCK.ACQUIRE k a 1 MAXWAIT 30",
            "LOCK.RELEASE k a",
            "CACHE.FILL k 1 v 1",
        ]);
        assert_eq!(packing(&mut client), before, "{value}");
    }
}
