//! Mixed load on three shards with a replica each, under one fault after another. Afterwards the recorded
//! history must keep the promises of docs/guarantees.md, and memory must have stayed flat.

mod faults;
mod filler;
mod history;
mod keeper;
mod pages;
mod registry;
mod router;
mod work;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::support::{Client, Cluster, Setup, wait_until};
use faults::{NODE_TIMEOUT, SPARED, Troubles};
use history::History;
use work::{Shared, Worker};

/// Groups and abandoned leases are remembered for a minute, so memory has a right to grow for that long.
const WARM_UP: Duration = Duration::from_secs(70);

/// Slots move in and out, and the server does not account for all of its buffers.
const MEMORY_SLACK: i64 = 128 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Ample,
    /// At `maxmemory`, with constant eviction.
    Full,
}

#[test]
fn briefly() {
    soak(Duration::ZERO, Duration::from_millis(200), Memory::Ample);
}

#[test]
fn briefly_at_maxmemory() {
    soak(Duration::ZERO, Duration::from_millis(200), Memory::Full);
}

#[test]
#[ignore = "takes ten minutes, or CACHEWALL_SOAK_SECONDS; `make soak` runs it"]
fn at_length() {
    let seconds = std::env::var("CACHEWALL_SOAK_SECONDS").map_or(Ok(600), |seconds| seconds.parse());
    let length = Duration::from_secs(seconds.expect("CACHEWALL_SOAK_SECONDS is a whole number"));
    let memory = match std::env::var("CACHEWALL_SOAK_MEMORY").unwrap_or_default().as_str() {
        "" | "ample" => Memory::Ample,
        "full" => Memory::Full,
        other => panic!("CACHEWALL_SOAK_MEMORY is ample or full, not {other}"),
    };
    soak(length, Duration::from_secs(3), memory);
}

/// Goes on for `length`, and until each kind of fault has struck, with `calm` between two faults.
fn soak(length: Duration, calm: Duration, memory: Memory) {
    // Without fsync the AOF is still written before each reply, which is all that kill -9 can tell.
    let mut config = vec!["appendonly yes", "appendfsync no", NODE_TIMEOUT, "latency-tracking no"];
    if memory == Memory::Full {
        config.extend(filler::CONFIG);
    }
    let mut cluster = Cluster::behind_proxies(&[0, 1, 2], &config);
    let shared = &Shared::new(&cluster, memory);
    let (start, mut samples, mut struck) = (Instant::now(), Vec::new(), BTreeMap::<_, usize>::new());

    let history: History = std::thread::scope(|scope| {
        let mut workers: Vec<_> =
            (0..work::WORKERS).map(|id| scope.spawn(move || Worker::run(id, shared))).collect();
        workers.extend((0..work::TAGS.len()).map(|key| scope.spawn(move || keeper::run(key, shared))));
        workers.extend((0..pages::READERS).map(|id| scope.spawn(move || pages::read(id, shared))));
        workers.extend((0..work::TAGS.len()).map(|key| scope.spawn(move || registry::insert(key, shared))));
        workers.extend([scope.spawn(|| pages::update(shared)), scope.spawn(|| registry::look_up(shared))]);
        if memory == Memory::Full {
            scope.spawn(|| filler::fill(shared));
        }
        let troublemaker = scope.spawn(|| {
            if memory == Memory::Full {
                filler::await_eviction(&cluster);
            }
            let mut troubles = Troubles::new(&cluster, memory);
            while (start.elapsed() < length || !troubles.has_tried_all()) && !shared.is_over.load(SeqCst) {
                std::thread::sleep(calm);
                if start.elapsed() > WARM_UP {
                    samples.push(SPARED.map(|node| lasting_memory(&mut cluster.client(node))));
                }
                *struck.entry(troubles.strike(&mut cluster, shared)).or_default() += 1;
            }
            std::thread::sleep(calm);
        });
        let ended = troublemaker.join();
        shared.is_over.store(true, SeqCst);
        let history = workers.into_iter().map(|worker| worker.join().unwrap()).collect();
        ended.unwrap();
        history
    });

    println!(
        "{} s, {} commands, faults: {struck:?}",
        start.elapsed().as_secs(),
        shared.commands.load(SeqCst)
    );
    println!("{history}");
    history.assert_promises_kept();
    assert_at_rest(&cluster);
    // Redis 7.0 has no setting that keeps its threads at work.
    if Setup::of_this_run() != Setup::Default && !cluster.nodes[0].is_redis_7_0() {
        assert_happened(&cluster, "io_threaded_reads_processed");
    }
    match memory {
        Memory::Ample => assert_flat(&samples),
        Memory::Full => assert_happened(&cluster, "evicted_keys"),
    }
}

/// Makes sure that the run met what it was set up to meet.
fn assert_happened(cluster: &Cluster, statistic: &str) {
    let count: i64 = cluster.nodes.iter().map(|node| node.client().statistic(statistic)).sum();
    println!("{statistic}: {count} since the nodes last started");
    assert!(count > 0, "no {statistic}");
}

fn assert_at_rest(cluster: &Cluster) {
    for (node, server) in cluster.nodes.iter().enumerate() {
        server.client().await_waiters(0);
        if let Some(primary) = cluster.primary_of(node) {
            // Keys are still expiring, so the two can differ for a moment.
            wait_until("a replica has its primary's data", || {
                server.digest() == cluster.nodes[primary].digest()
            });
        }
    }
}

/// What a node has allocated, less the buffers whose size follows the traffic.
fn lasting_memory(client: &mut Client) -> i64 {
    let info = client.ok("INFO memory").text();
    let field = |name: &str| -> i64 {
        info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().parse().unwrap()
    };
    let buffers =
        ["mem_clients_normal", "mem_total_replication_buffers", "mem_cluster_links", "mem_aof_buffer"];
    field("used_memory") - buffers.map(field).iter().sum::<i64>()
}

/// Compares the medians of the first and the last third of the samples. A short run has none.
fn assert_flat(samples: &[[i64; SPARED.len()]]) {
    let third = samples.len() / 3;
    if third == 0 {
        return println!("memory: not judged in so short a run");
    }
    for node in 0..SPARED.len() {
        let [early, late] = [&samples[..third], &samples[samples.len() - third..]].map(|samples| {
            let mut bytes: Vec<_> = samples.iter().map(|sample| sample[node]).collect();
            *bytes.select_nth_unstable(third / 2).1
        });
        println!("memory of node {}: {early} bytes in the first third, {late} in the last", SPARED[node]);
        assert!(late <= early + MEMORY_SLACK, "memory grew: {samples:?}");
    }
}
