//! Changes of primary, and the other times at which a timer must not write.

use crate::support::{Client, Reply, Scene, Sentinel, Server, wait_until};

fn await_role(server: &Server, role: &str) {
    // Sentinel closes all connections when it changes a role.
    wait_until(&format!("the server is a {role}"), || {
        let mut client = server.client();
        client.try_send("ROLE").is_ok() && client.try_receive().is_ok_and(|reply| reply.items()[0] == role)
    });
}

fn assert_same(primary: &Server, replica: &Server) {
    replica.catch_up_with(primary);
    assert_eq!(replica.digest(), primary.digest());
}

#[test]
fn failover_hands_everything_to_the_replica() {
    let primary = Server::durable();
    let replica = primary.replica(&[]);
    let mut scene = Scene::set_up(&primary);
    primary.client().ok("FAILOVER");
    scene.assert_waiters_get(&["UNBLOCKED"]);
    await_role(&replica, "master");
    scene.assert_carried_on(&replica);
    assert_same(&replica, &primary);
    scene.assert_stood_down(&primary);
}

#[test]
fn sentinel_replaces_a_dead_primary() {
    let mut primary = Server::durable();
    let replica = primary.replica(&[]);
    let sentinel = Sentinel::watch(&primary);
    let scene = Scene::set_up(&primary);
    replica.catch_up_with(&primary);
    primary.kill();
    sentinel.await_failover();
    scene.assert_carried_on(&replica);

    primary.restart();
    await_role(&primary, "slave");
    assert_same(&replica, &primary);
}

#[test]
fn sentinel_demotes_a_live_primary() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let sentinel = Sentinel::watch(&primary);
    let scene = Scene::set_up(&primary);
    replica.catch_up_with(&primary);
    sentinel.fail_over();
    await_role(&primary, "slave");
    scene.assert_carried_on(&replica);
    assert_same(&replica, &primary);
    scene.assert_stood_down(&primary);
}

#[test]
fn a_restart_keeps_holds_and_voids_leases() {
    let mut server = Server::durable();
    let scene = Scene::set_up(&server);
    server.restart();
    scene.assert_carried_on(&server);
}

#[test]
fn a_primary_that_returns_does_not_revive_leases_or_keep_alives() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let mut scene = Scene::set_up(&primary);
    for (from, to) in [(&primary, &replica), (&replica, &primary)] {
        to.catch_up_with(from);
        from.client().ok("FAILOVER");
        await_role(to, "master");
    }
    assert!(scene.keeper().try_receive().is_err_and(|error| !error.is_timeout()), "the keeper is told");
    scene.assert_carried_on(&primary);
    assert_same(&primary, &replica);
}

/// The replica of a silent primary keeps its data, so anything that changes there was a timer's doing.
#[test]
fn timers_write_nothing_after_a_demotion() {
    let server = Server::durable();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut scene = Scene::set_up(&server);
    let mut client = server.client();
    let demote = format!("REPLICAOF 127.0.0.1 {}", silent.local_addr().unwrap().port());
    // The DEL asks for a timer that would hand the lock on, and that fires after the demotion.
    client.pipeline(["MULTI", "DEL {s}held", &demote, "EXEC"]);
    scene.assert_waiters_get(&["UNBLOCKED"]);
    let (digest, written) = (server.digest(), client.statistic("aof_current_size"));
    client.outlast(300);
    assert_eq!((server.digest(), client.statistic("aof_current_size")), (digest, written));
    assert_eq!(client.call("EXISTS {s}held"), 0);
    scene.assert_stood_down(&server);
}

/// A lock and a lease that each have a waiter, and a keep-alive. Closing `holder` lets the lock run out.
struct Due {
    holder: Option<Client>,
    _keeper: Client,
    seeker: Client,
    reader: Client,
}

impl Due {
    fn set_up(server: &Server) -> Self {
        let (mut holder, mut keeper) = (server.client(), server.client());
        holder.ok("LOCK.ACQUIRE ending a 30 KEEPALIVE 600000");
        keeper.ok("LOCK.ACQUIRE kept a 30 KEEPALIVE 600000");
        keeper.read("row LEASE 600000").lease();
        let seeker = server.blocked("LOCK.ACQUIRE ending b 600000 MAXWAIT 600000");
        let reader = server.blocked("CACHE.GETOREXPIRE row MAXWAIT 600000");
        Self { holder: Some(holder), _keeper: keeper, seeker, reader }
    }

    /// Voids the lease and runs `stop` in one step. Nothing may be granted or renewed from then until `resume`.
    #[track_caller]
    fn assert_held_back(mut self, server: &Server, stop: &str, resume: impl FnOnce(&mut Client)) {
        let mut client = server.client();
        let done = client.pipeline(["MULTI", "DEL row", stop, "EXEC"]);
        assert_eq!(done[3].items()[1], "OK");
        let changes = client.statistic("rdb_changes_since_last_save");
        let written = client.statistic("aof_current_size");
        self.holder = None;
        client.outlast(150);
        assert_eq!(client.counter("waiters"), 2);
        assert_eq!(client.statistic("aof_current_size"), written);
        assert_eq!(client.statistic("rdb_changes_since_last_save"), changes);

        resume(&mut client);
        self.seeker.receive().int();
        self.reader.receive().read().lease();
        assert_eq!(client.call("LOCK.ACQUIRE kept b 600000"), Reply::Nil);
    }
}

#[test]
fn timers_wait_for_the_end_of_a_write_pause() {
    let primary = Server::durable();
    let replica = primary.replica(&[]);
    Due::set_up(&primary).assert_held_back(&primary, "CLIENT PAUSE 600000 WRITE", |client| {
        client.ok("CLIENT UNPAUSE");
    });
    primary.client().ok("LOCK.RELEASE kept a");
    assert_same(&primary, &replica);
}

#[test]
fn timers_respect_min_replicas_to_write() {
    let server = Server::durable();
    Due::set_up(&server).assert_held_back(&server, "CONFIG SET min-replicas-to-write 1", |client| {
        assert!(client.call("LOCK.ACQUIRE other a 1000").error().starts_with("NOREPLICAS"));
        client.ok("CONFIG SET min-replicas-to-write 0");
    });
}

#[test]
fn timers_respect_a_failed_save() {
    let server = Server::with(&["appendonly yes", "appendfsync always", "stop-writes-on-bgsave-error no"]);
    // A folder in the snapshot's place makes the save fail, whoever runs the test.
    std::fs::create_dir(server.folder().join("dump.rdb")).unwrap();
    let mut client = server.client();
    client.ok("BGSAVE");
    wait_until("the save fails", || client.info("rdb_last_bgsave_status") == "err");
    let stop = "CONFIG SET stop-writes-on-bgsave-error yes";
    client.ok(["CONFIG", "SET", "save", "3600 1"]);
    Due::set_up(&server).assert_held_back(&server, stop, |client| {
        assert!(client.call("LOCK.ACQUIRE other a 1000").error().starts_with("MISCONF"));
        client.ok("CONFIG SET stop-writes-on-bgsave-error no");
    });
}

/// Reading an expired key would replicate its DEL, so even a timer that only reads could upset a pause.
#[test]
fn latch_waiters_are_answered_during_a_write_pause() {
    let server = Server::durable();
    let mut client = server.client();
    let pause = [
        "MULTI",
        "LATCH.SET ending 1 100",
        "LATCH.SET lasting 1 600000",
        "CLIENT PAUSE 600000 WRITE",
        "EXEC",
    ];
    client.pipeline(pause);
    assert_eq!(client.call("LATCH.WAIT ending 600000"), Reply::Nil);
    assert_eq!(client.call("LATCH.WAIT lasting 10"), 0);
}

#[test]
fn killing_a_keeper_kills_nobody_on_the_replica() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let (mut keeper, mut bystander, mut client) = (primary.client(), replica.client(), primary.client());
    assert_eq!(bystander.call("PING"), "PONG");
    keeper.ok("LOCK.ACQUIRE l a 30 KEEPALIVE 600000");
    client.ok("CLIENT KILL TYPE normal");
    wait_until("the hold ends", || client.ok("EXISTS l") == 0);
    assert_same(&primary, &replica);
    assert_eq!(bystander.call("PING"), "PONG");
}

/// The remedy for asynchronous replication must also work for a grant that another client or a timer made.
#[test]
fn wait_covers_the_grant_to_a_woken_client() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    let mut client = primary.client();
    for free in ["LOCK.RELEASE l a", "DEL l"] {
        client.ok("DEL l");
        client.ok("LOCK.ACQUIRE l a 600000");
        let mut waiter = primary.blocked("LOCK.ACQUIRE l b 600000 MAXWAIT 600000");
        assert_eq!(client.call("WAIT 1 0"), 1);
        replica.client().ok("CLIENT PAUSE 600000 WRITE");
        client.ok(free);
        waiter.receive().int();
        assert_eq!(waiter.call("WAIT 1 50"), 0);
        replica.client().ok("CLIENT UNPAUSE");
        assert_eq!(waiter.call("WAIT 1 0"), 1);
    }
}

#[test]
fn a_grant_that_the_replica_missed_is_outranked_by_the_next() {
    let primary = Server::start();
    let replica = primary.replica(&[]);
    replica.promote(&primary);
    let mut client = primary.client();
    let lost = client.call("LOCK.ACQUIRE l a 600000").int();
    assert_eq!(client.call("WAIT 1 1"), 0);
    assert!(replica.client().call("LOCK.ACQUIRE l b 600000").int() > lost);
}
