//! One loader a key, and no old value coming back.

use super::*;

#[test]
fn of_200_connections_exactly_one_loads_a_cold_key_1000_rounds_running() {
    let server = Server::start();
    let mut clients = server.clients(200);
    for round in 0..1_000 {
        let reads = all_at_once(&mut clients, &format!("CACHE.GETOREXPIRE {round} LEASE {LONG}"));
        assert_eq!((count(&reads, ("load", None)), count(&reads, ("wait", None))), (1, 199));
    }
}

#[test]
fn past_its_freshness_exactly_one_refreshes_and_the_rest_get_the_old_value() {
    let server = Server::start();
    let mut clients = server.clients(200);
    for _ in 0..20 {
        set_stale(&mut clients[0], "k");
        let reads = all_at_once(&mut clients, &format!("CACHE.GETOREXPIRE k LEASE {LONG} MAXWAIT {LONG}"));
        assert_eq!(
            (count(&reads, ("refresh", Some("old"))), count(&reads, ("stale", Some("old")))),
            (1, 199)
        );
    }
}

#[test]
fn whatever_writes_or_removes_a_key_voids_its_leases() {
    let server = Server::start();
    let client = &mut server.client();
    let restore = "redis.call('RESTORE', 'k', 0, redis.call('DUMP', 'k'), 'REPLACE')";
    let writes: &[&[&str]] = &[
        &["CACHE.SET k new 600000"],
        &["CACHE.MARKSTALE k"],
        &["SET k new"],
        &["MSET k new"],
        &["DEL k"],
        &["UNLINK k"],
        &["PEXPIRE k 0"],
        &["RENAME k away"],
        &["RENAME k away", "RENAME away k"],
        &["CACHE.SET other new 600000", "RENAME other k"],
        &["COPY k twin", "COPY twin k REPLACE"],
        &["MOVE k 1", "SELECT 1", "MOVE k 0", "SELECT 0"],
        &[restore],
        &["SWAPDB 0 1"],
        &["SWAPDB 0 1", "SWAPDB 0 1"],
        &["FLUSHDB"],
        &["FLUSHALL ASYNC"],
        &["DEBUG RELOAD"],
        &["CONFIG SET maxmemory-policy allkeys-random maxmemory 1", "PING", "CONFIG SET maxmemory 0"],
    ];
    for (write, has_value) in writes.iter().flat_map(|write| [(write, false), (write, true)]) {
        client.ok("FLUSHALL");
        if has_value {
            set_stale(client, "k");
        }
        let leases = [lapsed_lease(client, "k"), lapsed_lease(client, "k"), lease(client, "k")];
        for step in *write {
            _ = if *step == restore { client.ok(["EVAL", step, "1", "k"]) } else { client.ok(*step) };
        }
        // The successor makes sure that there is an entry to fill.
        let successor = lease(client, "k REFRESH");
        assert!(successor > leases[2]);
        assert_eq!(fill(client, "k", leases[0], "before"), 0, "{write:?}");
        assert_eq!(client.call(format!("CACHE.ABSENT k {}", leases[1])), 0, "{write:?}");
        assert_eq!(fill(client, "k", leases[2], "before"), 0, "{write:?}");
        assert_eq!(client.call(format!("CACHE.FAIL k {}", leases[2])), 0, "{write:?}");
        assert_eq!(fill(client, "k", successor, "after"), 1, "{write:?}");
    }
}

#[test]
fn a_void_lease_creates_nothing_and_leaves_a_plain_string_alone() {
    let server = Server::start();
    let client = &mut server.client();
    let void = lease(client, "k");
    let endings = ["FILL k # v 1000", "ABSENT k #", "FAIL k #"];
    let endings = endings.map(|ending| format!("CACHE.{}", ending.replace('#', &void.to_string())));
    for (write, left) in [("DEL k", Reply::Nil), ("SET k new", Reply::Bulk("new".into()))] {
        client.ok(write);
        assert_eq!(client.pipeline(endings.clone()), [0, 0, 0]);
        assert_eq!(client.call("GET k"), left);
    }
}

#[test]
fn a_lease_counts_only_for_its_own_key_and_other_keys_changes_leave_it_alone() {
    let server = Server::start();
    let client = &mut server.client();
    let (a, b) = (lease(client, "a"), lease(client, "b"));
    client.pipeline(["COPY a copy", "SWAPDB 1 2", "SELECT 1", "SET a v", "FLUSHDB", "SELECT 0", "PERSIST a"]);
    assert_eq!(
        [fill(client, "a", b, "v"), fill(client, "b", a, "v"), fill(client, "copy", a, "v")],
        [0, 0, 0]
    );
    assert_eq!([fill(client, "a", a, "v"), fill(client, "b", b, "v")], [1, 1]);
}

#[test]
fn a_fill_voids_its_own_lease_and_the_older_ones_but_not_the_newer() {
    let server = Server::start();
    let client = &mut server.client();
    let [oldest, slow, newest] = [lapsed_lease(client, "k"), lapsed_lease(client, "k"), lease(client, "k")];
    assert_eq!(fill(client, "k", slow, "slow"), 1);
    assert_eq!([fill(client, "k", slow, "again"), fill(client, "k", oldest, "oldest")], [0, 0]);
    assert_eq!(client.read("k REFRESH").shown(), ("hit", Some("slow")), "the newest lease still runs");
    assert_eq!(client.call(format!("CACHE.ABSENT k {newest}")), 1);
    assert_eq!(fill(client, "k", newest, "again"), 0);
    assert_eq!(get(client, "k").shown(), ("absent", None));
}

#[test]
fn a_miss_is_kept_for_30_s_after_its_lease_and_no_longer() {
    let server = Server::start();
    let client = &mut server.client();
    let before = client.now();
    client.read("k LEASE 5000").lease();
    let granted_at = client.call("PEXPIRETIME k").int() - 35_000;
    assert!((before..=client.now()).contains(&granted_at));
}

#[test]
fn a_value_reaching_its_end_does_not_void_the_lease() {
    let server = Server::start();
    let client = &mut server.client();
    let refresh = crate::support::wait_for("the value is read in time", || {
        let replies = client.pipeline(["CACHE.SET k old 20", "CACHE.GETOREXPIRE k REFRESH LEASE 600000"]);
        Some(replies[1].read()).filter(|read| read.status == "refresh")
    });
    client.outlast(20);
    assert_eq!(client.read("k").shown(), ("wait", None));
    assert_eq!(fill(client, "k", refresh.lease(), "new"), 1);
}

#[test]
fn leases_rise_across_del_and_flushall_and_are_exact_in_lua() {
    let server = Server::start();
    let client = &mut server.client();
    let commands = ["CACHE.GETOREXPIRE k", "DEL k", "CACHE.GETOREXPIRE k", "FLUSHALL"].repeat(20);
    let leases: Vec<_> =
        client.pipeline(commands).iter().step_by(2).map(|reply| reply.read().lease()).collect();
    assert!(leases[0] > 0 && leases.is_sorted_by(|a, b| a < b) && leases[39] < 1 << 53);
    let script = "return redis.call('CACHE.FILL', 'k', redis.call('CACHE.GETOREXPIRE', 'k')[3], 'v', 1000)";
    assert_eq!(client.call(["EVAL", script, "1", "k"]), 1);
}
