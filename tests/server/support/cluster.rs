//! A cluster of three shards, and the ways to move its slots and change its primaries.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use redis::cluster::{ClusterClientBuilder, ClusterConnection};

use super::{Client, Network, PATIENCE, Reply, Server, Words, free_port, wait_until};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

pub struct Cluster {
    /// At first the three primaries, and then any replicas.
    pub nodes: Vec<Server>,
    announced: Vec<Ports>,
    network: Option<Network>,
}

/// Where the other nodes and redirects say that a node is.
struct Ports {
    data: u16,
    bus: u16,
}

/// A slot on its way from one node to another. Nodes are named by their index.
#[derive(Clone, Copy)]
pub struct Move {
    pub slot: i64,
    pub from: usize,
    pub to: usize,
}

impl Cluster {
    pub fn start() -> Self {
        Self::with(&[], &[])
    }

    /// With a replica of each shard in `replicated`, and further lines of configuration for every node.
    pub fn with(replicated: &[usize], config: &[&str]) -> Self {
        Self::form(replicated, config, None)
    }

    /// The same, but the nodes reach each other only through proxies. `client` still goes straight to a node.
    pub fn behind_proxies(replicated: &[usize], config: &[&str]) -> Self {
        Self::form(replicated, config, Some(Network::default()))
    }

    fn form(replicated: &[usize], config: &[&str], mut network: Option<Network>) -> Self {
        let start = |node| match &mut network {
            Some(network) => start_behind_proxies(network, node, config),
            None => start_node(config),
        };
        let (nodes, announced) = (0..SHARDS + replicated.len()).map(start).unzip();
        let cluster = Self { nodes, announced, network };
        for shard in 0..SHARDS {
            let (first, next) = (shard * SLOTS / SHARDS, (shard + 1) * SLOTS / SHARDS);
            cluster.client(shard).ok(format!("CLUSTER SET-CONFIG-EPOCH {}", shard + 1));
            cluster.client(shard).ok(format!("CLUSTER ADDSLOTSRANGE {first} {}", next - 1));
        }
        (0..cluster.nodes.len()).for_each(|node| cluster.greet_all(node));
        for (replica, &shard) in (SHARDS..).zip(replicated) {
            let (mut client, follow) =
                (cluster.client(replica), format!("CLUSTER REPLICATE {}", cluster.id(shard)));
            wait_until("the replica knows its primary", || !client.call(follow.clone()).is_error());
            cluster.nodes[replica].catch_up_with(&cluster.nodes[shard]);
            cluster.greet_all(replica);
        }
        cluster.await_agreement();
        cluster
    }

    pub fn client(&self, node: usize) -> Client {
        self.nodes[node].client()
    }

    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("the cluster is behind proxies")
    }

    /// The port that redirects name, which is a proxy's if there are any.
    pub fn announced_port(&self, node: usize) -> u16 {
        self.announced[node].data
    }

    /// The `redis` crate's cluster client, which knows nothing of the module.
    pub fn routed(&self) -> Routed {
        let seeds = self.nodes.iter().map(|node| ("127.0.0.1", node.port));
        let builder =
            ClusterClientBuilder::new(seeds).connection_timeout(PATIENCE).response_timeout(PATIENCE);
        Routed(
            builder
                .min_retry_wait(1)
                .max_retry_wait(100)
                .retries(100)
                .build()
                .unwrap()
                .get_connection()
                .unwrap(),
        )
    }

    pub fn slot(&self, key: impl AsRef<[u8]>) -> i64 {
        self.client(0).ok([b"CLUSTER", b"KEYSLOT".as_slice(), key.as_ref()]).int()
    }

    /// The primary that serves a key.
    pub fn owner(&self, key: impl AsRef<[u8]>) -> usize {
        let slot = self.slot(key);
        let port =
            self.slot_map(0).into_iter().find(|range| (range[0]..=range[1]).contains(&slot)).unwrap()[2];
        self.node_at(port).unwrap()
    }

    /// The primary that a node follows, if it is a replica.
    pub fn primary_of(&self, node: usize) -> Option<usize> {
        let role = self.client(node).ok("ROLE");
        let port = (role.items()[0] == "slave").then(|| role.items()[2].int())?;
        self.node_at(port)
    }

    /// The move of a key's slot to the next of the first three nodes.
    pub fn next_move(&self, key: impl AsRef<[u8]>) -> Move {
        let from = self.owner(&key);
        Move { slot: self.slot(key), from, to: (from + 1) % SHARDS }
    }

    /// What the source answers once the slot has moved.
    pub fn moved(&self, Move { slot, to, .. }: Move) -> Reply {
        Reply::Error(format!("MOVED {slot} 127.0.0.1:{}", self.announced_port(to)))
    }

    /// The classic way, key by key.
    pub fn move_slot(&self, slot: Move) {
        self.open_slot(slot);
        self.migrate_keys(slot);
        self.close_slot(slot);
    }

    pub fn open_slot(&self, Move { slot, from, to }: Move) {
        self.client(to).ok(format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)));
        self.client(from).ok(format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
    }

    pub fn migrate_keys(&self, Move { slot, from, to }: Move) {
        let (mut source, port) = (self.client(from), self.nodes[to].port.to_string());
        wait_until("the slot is empty", || {
            let keys = source.ok(format!("CLUSTER GETKEYSINSLOT {slot} 10"));
            let mut migrate =
                ["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "KEYS"].map(str::as_bytes).to_vec();
            migrate.extend(keys.items().iter().map(Reply::bytes));
            if !keys.items().is_empty() {
                source.ok(migrate);
            }
            keys.items().is_empty()
        });
    }

    pub fn close_slot(&self, Move { slot, from, to }: Move) {
        let assign = format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to));
        self.client(to).ok(assign.clone());
        self.client(from).ok(assign);
        self.await_agreement();
    }

    /// Says so if the server cannot move a slot as a whole.
    pub fn has_atomic_moves(&self) -> bool {
        let help = format!("{:?}", self.client(0).ok("CLUSTER HELP"));
        let has_them = help.contains("+MIGRATESLOTS") || help.contains("+MIGRATION");
        if !has_them {
            eprintln!("this server has no atomic slot migration, so none is tried");
        }
        has_them
    }

    pub fn move_slot_atomically(&self, slot: Move) {
        self.begin_atomic_move(slot);
        self.await_move(slot);
    }

    pub fn begin_atomic_move(&self, Move { slot, from, to }: Move) {
        if self.nodes[from].is_valkey() {
            self.client(from)
                .ok(format!("CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {}", self.id(to)));
        } else {
            self.client(to).ok(format!("CLUSTER MIGRATION IMPORT {slot} {slot}"));
        }
    }

    pub fn await_move(&self, Move { slot, from, to }: Move) {
        let port = i64::from(self.announced_port(to));
        let has_moved = |range: &[i64; 3]| (range[0]..=range[1]).contains(&slot) && range[2] == port;
        wait_until("the slot has moved", || self.slot_map(from).iter().any(has_moved));
        self.await_agreement();
    }

    /// `CLUSTER FAILOVER`, with `how` after it.
    pub fn promote(&self, replica: usize, how: &str) {
        // The server gives an attempt five seconds, and a busy machine can miss that.
        let mut next_attempt = Instant::now();
        wait_until("the replica is promoted", || {
            if Instant::now() >= next_attempt {
                self.client(replica).call(format!("CLUSTER FAILOVER {how}"));
                next_attempt = Instant::now() + Duration::from_secs(6);
            }
            self.primary_of(replica).is_none()
        });
    }

    /// Waits until every node is in service and has the same picture of the slots and their replicas.
    pub fn await_agreement(&self) {
        let all = || 0..self.nodes.len();
        let replicas = |node| self.client(node).ok("CLUSTER NODES").text().matches("slave").count();
        let mut next_greeting = Instant::now() + Duration::from_millis(300);
        wait_until("the nodes agree", || {
            if Instant::now() >= next_greeting {
                all().for_each(|node| self.greet_all(node));
                next_greeting = Instant::now() + Duration::from_secs(2);
            }
            std::thread::sleep(Duration::from_millis(20));
            all().all(|node| {
                self.client(node).ok("CLUSTER INFO").text().contains("cluster_state:ok")
                    && self.slot_map(node) == self.slot_map(0)
                    && replicas(node) == self.nodes.len() - SHARDS
            })
        });
    }

    /// Tells every node of this one at once, which gossip would take seconds to do.
    fn greet_all(&self, from: usize) {
        let mut client = self.client(from);
        for other in (0..self.nodes.len()).filter(|other| *other != from) {
            let Ports { data, bus } = self.announced[other];
            client.ok(format!("CLUSTER MEET 127.0.0.1 {data} {bus}"));
        }
    }

    fn node_at(&self, port: i64) -> Option<usize> {
        self.announced.iter().position(|ports| i64::from(ports.data) == port)
    }

    fn id(&self, node: usize) -> String {
        self.client(node).ok("CLUSTER MYID").text()
    }

    /// As one node sees it: the first slot, the last slot and the primary's port of each range.
    fn slot_map(&self, node: usize) -> Vec<[i64; 3]> {
        let ranges = self.client(node).ok("CLUSTER SLOTS");
        let range = |parts: &[Reply]| [parts[0].int(), parts[1].int(), parts[2].items()[1].int()];
        ranges.items().iter().map(|parts| range(parts.items())).collect()
    }
}

fn start_node(config: &[&str]) -> (Server, Ports) {
    let bus = free_port();
    let own = ["cluster-enabled yes", &format!("cluster-port {bus}"), "cluster-allow-replica-migration no"];
    let server = Server::with(&[&own, config].concat());
    let data = server.port;
    (server, Ports { data, bus })
}

fn start_behind_proxies(network: &mut Network, node: usize, config: &[&str]) -> (Server, Ports) {
    let [data, bus] = [(); 2].map(|()| TcpListener::bind(("127.0.0.1", 0)).unwrap());
    let announced = Ports { data: data.local_addr().unwrap().port(), bus: bus.local_addr().unwrap().port() };
    let own = [
        "cluster-announce-ip 127.0.0.1",
        &format!("cluster-announce-port {}", announced.data),
        &format!("cluster-announce-bus-port {}", announced.bus),
        &format!("bind-source-addr {}", Network::source_address(node)),
    ];
    let (server, real) = start_node(&[&own, config].concat());
    network.forward(data, node, real.data);
    network.forward(bus, node, real.bus);
    (server, announced)
}

pub struct Routed(ClusterConnection);

impl Routed {
    /// The reply of a command that must succeed, after any redirects.
    #[track_caller]
    pub fn ok(&mut self, command: impl Words) -> Reply {
        let mut packed = redis::Cmd::new();
        for word in command.words() {
            packed.arg(word);
        }
        packed.query::<redis::Value>(&mut self.0).expect("the cluster answers").into()
    }
}
