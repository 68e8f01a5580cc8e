//! The rolling upgrade of `docs/operations.md`, from the released module in `CACHEWALL_RELEASED_MODULE`.

mod state;
mod traffic;

use std::path::{Path, PathBuf};

use self::state::State;
use self::traffic::Traffic;
use crate::support::{Client, Cluster, Reply, Server, module_path, wait_for, wait_until};

/// The released module can crash a server that has I/O threads.
const CONFIG: [&str; 3] = ["io-threads 1", "appendonly yes", "save 3600 1"];

fn released_module() -> PathBuf {
    let path = std::env::var_os("CACHEWALL_RELEASED_MODULE");
    std::path::absolute(path.expect("CACHEWALL_RELEASED_MODULE=$(scripts/released-module)")).unwrap()
}

fn shut_down(server: &mut Server) {
    let mut client = server.client();
    // It refuses while it writes its first AOF.
    wait_until("the server shuts down", || {
        client.send("SHUTDOWN");
        client.try_receive().is_err()
    });
    // Its files are saved by now, but it may still write to its log.
    server.kill();
}

/// Starts a stopped server again, with this module and following this primary.
fn start_with(server: &mut Server, module: &Path, primary: Option<u16>) {
    let file = server.folder().join("server.conf");
    let config = std::fs::read_to_string(&file).unwrap();
    let is_kept = |line: &&str| !line.starts_with("loadmodule") && !line.starts_with("replicaof");
    let mut lines: Vec<_> = config.lines().filter(is_kept).map(String::from).collect();
    lines.push(format!("loadmodule {module:?}"));
    lines.extend(primary.map(|port| format!("replicaof 127.0.0.1 {port}")));
    std::fs::write(file, lines.join("\n") + "\n").unwrap();
    server.restart();
}

/// A replica keeps its files, which the new module opens.
fn upgrade_replica(replica: &mut Server, primary: Option<u16>) {
    assert!(runs_the_release(replica));
    shut_down(replica);
    start_with(replica, &module_path(), primary);
    assert!(!runs_the_release(replica));
}

/// A former primary has dropped the writes that it could not read, so its files must go.
fn upgrade_former_primary(server: &mut Server, primary: Option<u16>) {
    assert!(runs_the_release(server));
    wait_until("it refuses a write of its new primary", || server.log().contains("== CRITICAL =="));
    shut_down(server);
    std::fs::remove_file(server.folder().join("dump.rdb")).unwrap();
    std::fs::remove_dir_all(server.folder().join("appendonlydir")).unwrap();
    forget_refusals(server);
    start_with(server, &module_path(), primary);
    assert!(!runs_the_release(server));
}

/// They would fail the test when the server is dropped, as any later ones still do.
fn forget_refusals(stopped: &Server) {
    let log = stopped.log().replace("== CRITICAL ==", "");
    std::fs::write(stopped.folder().join("server.log"), log).unwrap();
}

fn hand_over(primary: &Server, heir: &Server) {
    primary.client().ok(format!("FAILOVER TO 127.0.0.1 {}", heir.port));
    wait_until("the roles have changed", || {
        heir.client().info("role") == "master"
            && primary.client().info("master_failover_state") == "no-failover"
    });
}

fn runs_the_release(server: &Server) -> bool {
    server.client().ok("COMMAND INFO CACHE.PURGE").items()[0] == Reply::Nil
}

/// A client that tries each node in turn until one is the key's primary. The `redis` crate's cluster client will
/// not do: it fails a call if it asks for the slots on its old connection to a restarted replica.
fn seek_primary(ports: &[u16]) -> impl FnMut(String) -> Reply + Send + use<> {
    const ELSEWHERE: [&str; 5] = ["READONLY", "MOVED", "UNBLOCKED", "LOADING", "CLUSTERDOWN"];
    let mut nodes: Vec<(u16, Option<Client>)> = ports.iter().map(|port| (*port, None)).collect();
    move |command| {
        let ask = |(port, connection): &mut (u16, Option<Client>)| {
            let mut client = connection.take().or_else(|| Client::connect(*port).ok())?;
            client.try_send(command.clone()).ok()?;
            let reply = client.try_receive().ok()?;
            *connection = Some(client);
            if reply.is_error() {
                assert!(ELSEWHERE.iter().any(|code| reply.error().starts_with(code)), "{reply:?}");
                return None;
            }
            Some(reply)
        };
        wait_for("a primary answers", || nodes.iter_mut().find_map(ask))
    }
}

#[test]
#[ignore = "needs CACHEWALL_RELEASED_MODULE"]
fn a_primary_with_replicas_is_upgraded_under_traffic() {
    const TAG: &str = "{a}";
    let load = format!("loadmodule {:?}", released_module());
    let start = || Server::launch(&[&[load.as_str()], &CONFIG[..]].concat()).unwrap();
    let [mut first, mut heir, mut other] = [(); 3].map(|()| start());
    for replica in [&heir, &other] {
        replica.client().ok(format!("REPLICAOF 127.0.0.1 {}", first.port));
        replica.catch_up_with(&first);
    }
    let state = State::set_up(&first, TAG);
    let traffic = Traffic::start(&[TAG], || seek_primary(&[first.port, heir.port, other.port]));

    for replica in [&mut heir, &mut other] {
        traffic.await_progress();
        upgrade_replica(replica, Some(first.port));
        replica.catch_up_with(&first);
    }
    state.assert_kept_alive(&first);
    hand_over(&first, &heir);
    other.client().ok(format!("REPLICAOF 127.0.0.1 {}", heir.port));
    traffic.await_progress();
    upgrade_former_primary(&mut first, Some(heir.port));
    first.catch_up_with(&heir);
    traffic.await_progress();

    traffic.finish();
    state.assert_carried_on(&heir);
    for replica in [&first, &other] {
        replica.catch_up_with(&heir);
        assert_eq!(replica.digest(), heir.digest());
    }
}

#[test]
#[ignore = "needs CACHEWALL_RELEASED_MODULE"]
fn a_cluster_is_upgraded_under_traffic() {
    /// One for each shard. The shard's first primary has the same index, and its replica three more.
    const TAGS: [&str; 3] = ["{b}", "{c}", "{a}"];
    let mut cluster = Cluster::with(&[0, 1, 2], &CONFIG);
    // It has no keys yet, so it can go back to the release.
    for node in &mut cluster.nodes {
        shut_down(node);
        start_with(node, &released_module(), None);
    }
    cluster.await_agreement();
    assert_eq!(TAGS.map(|tag| cluster.owner(tag)), [0, 1, 2]);
    let states = [0, 1, 2].map(|shard| State::set_up(&cluster.nodes[shard], TAGS[shard]));
    let ports: Vec<_> = cluster.nodes.iter().map(|node| node.port).collect();
    let traffic = Traffic::start(&TAGS, || seek_primary(&ports));

    for (first, state) in states.iter().enumerate() {
        let heir = first + 3;
        cluster.nodes[heir].catch_up_with(&cluster.nodes[first]);
        traffic.await_progress();
        upgrade_replica(&mut cluster.nodes[heir], None);
        cluster.nodes[heir].catch_up_with(&cluster.nodes[first]);
        cluster.await_agreement();
        state.assert_kept_alive(&cluster.nodes[first]);
        cluster.promote(heir, "");
        cluster.await_agreement();
        traffic.await_progress();
        upgrade_former_primary(&mut cluster.nodes[first], None);
        cluster.nodes[first].catch_up_with(&cluster.nodes[heir]);
    }
    traffic.await_progress();

    traffic.finish();
    for (first, state) in states.into_iter().enumerate() {
        let (former, heir) = (&cluster.nodes[first], &cluster.nodes[first + 3]);
        state.assert_carried_on(heir);
        former.catch_up_with(heir);
        assert_eq!(former.digest(), heir.digest());
    }
}

/// The reason why the manual has its files deleted.
#[test]
#[ignore = "needs CACHEWALL_RELEASED_MODULE"]
fn a_former_primary_that_keeps_its_snapshot_lacks_writes() {
    let load = format!("loadmodule {:?}", released_module());
    let mut first = Server::launch(&[&load, "io-threads 1", "appendonly no", "save 3600 1"]).unwrap();
    let heir = first.replica(&[]);
    hand_over(&first, &heir);
    heir.client().ok("LOCK.ACQUIRE job holder 3600000");
    first.catch_up_with(&heir);
    shut_down(&mut first);
    forget_refusals(&first);
    start_with(&mut first, &module_path(), Some(heir.port));
    first.catch_up_with(&heir);
    assert_eq!([&heir, &first].map(|node| node.client().ok("EXISTS job")), [1, 0]);
}
