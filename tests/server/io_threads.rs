//! With I/O threads, a server looks commands up on those threads while its main thread runs others.
//! A module that it has to ask for a command's keys there crashes it.

use crate::support::{Cluster, Reply, Server, Setup};

const CONNECTIONS: usize = 24;
const BATCH: usize = 16;
const ROUNDS: usize = 150;

/// Half of the connections read through the module and half write with SET, all in one slot.
fn read_beside_writes(server: &Server) {
    let value = "v".repeat(100);
    std::thread::scope(|scope| {
        for (index, mut client) in server.clients(CONNECTIONS).into_iter().enumerate() {
            let command = match index % 2 {
                0 => format!("CACHE.GETOREXPIRE {{a}}read:{index}"),
                _ => format!("SET {{a}}written:{index} {value}"),
            };
            scope.spawn(move || {
                for _ in 0..ROUNDS {
                    let replies = client.pipeline([command.as_str(); BATCH]);
                    assert!(!replies.iter().any(Reply::is_error), "{replies:?}");
                }
            });
        }
    });
    // Redis 7.0 has no setting that keeps its threads at work.
    assert!(server.is_redis_7_0() || server.client().statistic("io_threaded_reads_processed") > 0);
}

#[test]
fn pipelined_reads_beside_writes_with_an_aof() {
    read_beside_writes(&Server::with(&Setup::Awake.config()));
}

#[test]
fn pipelined_reads_beside_writes_with_a_replica() {
    let server = Server::with(&[Setup::Awake.config(), vec!["appendonly no"]].concat());
    let replica = server.replica(&[]);
    read_beside_writes(&server);
    replica.catch_up_with(&server);
}

#[test]
fn pipelined_reads_beside_writes_in_a_cluster_with_an_aof() {
    let cluster = Cluster::with(&[], &Setup::Awake.config());
    read_beside_writes(&cluster.nodes[cluster.owner("{a}")]);
}
