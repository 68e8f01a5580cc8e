//! Sets warm reads, pages and locks beside redis-rs's plain commands, on one server with a replica.

#[path = "../tests/all/server.rs"]
mod server;

use std::hint::black_box;
use std::time::{Duration, Instant};

use cachewall_client::{Cache, LoadError};
use futures_util::future::join_all;
use redis::AsyncTypedCommands;
use redis::aio::MultiplexedConnection;
use serde::{Deserialize, Serialize};

use self::server::{PATIENCE, Server, until};

const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(250);
const PAGE: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
struct Product {
    id: u64,
    name: String,
    prices: Vec<u32>,
    description: String,
}

/// The same rows, as entries and as plain strings.
#[derive(Clone)]
struct Rows {
    cache: Cache,
    redis: MultiplexedConnection,
    entries: &'static [String],
    strings: &'static [String],
}

#[derive(Clone, Copy)]
enum Call {
    Read,
    Get,
    Page,
    Mget,
    Lock,
    SetAndDel,
}

impl Rows {
    async fn store(cache: &Cache, redis: &MultiplexedConnection, size: usize) -> Result<Self, LoadError> {
        let keys = |stem| &*(0..PAGE).map(|id| format!("{stem}:{size}:{id}")).collect::<Vec<_>>().leak();
        let mut rows =
            Self { cache: cache.clone(), redis: redis.clone(), entries: keys("e"), strings: keys("s") };
        for (id, (entry, string)) in (0..).zip(rows.entries.iter().zip(rows.strings)) {
            let mut product =
                Product { id, name: "kettle".into(), prices: vec![1999, 2499], description: "".into() };
            product.description = "x".repeat(size - serde_json::to_vec(&product)?.len());
            rows.redis.set(string, serde_json::to_vec(&product)?).await?;
            cache.get_or_load(entry, || async { Ok(Some(product)) }).await?;
        }
        Ok(rows)
    }

    async fn call(&mut self, call: Call, caller: usize, turn: usize) -> Result<(), LoadError> {
        let (entry, string) = (&self.entries[turn % PAGE], &self.strings[turn % PAGE]);
        let decode = |bytes: Vec<u8>| serde_json::from_slice::<Product>(&bytes);
        match call {
            Call::Read => {
                let miss = || async { Err::<Option<Product>, _>("a miss".into()) };
                black_box(self.cache.get_or_load(entry, miss).await?);
            }
            Call::Get => {
                black_box(decode(redis::cmd("GET").arg(string).query_async(&mut self.redis).await?)?);
            }
            Call::Page => {
                let miss = |_| async { Err::<[(String, Option<Product>); 0], _>("a miss".into()) };
                black_box(self.cache.get_many(self.entries, miss).await?);
            }
            Call::Mget => {
                let page: Vec<Vec<u8>> =
                    redis::cmd("MGET").arg(self.strings).query_async(&mut self.redis).await?;
                black_box(page.into_iter().map(decode).collect::<Result<Vec<_>, _>>()?);
            }
            Call::Lock => self.cache.lock(format!("lock:{caller}")).await?.release().await?,
            Call::SetAndDel => {
                let key = format!("plain-lock:{caller}");
                let mut set = redis::cmd("SET");
                set.arg((&key, turn, "NX", "PX", 10_000)).exec_async(&mut self.redis).await?;
                self.redis.del(key).await?;
            }
        }
        Ok(())
    }

    /// Calls a second, in one round.
    async fn round(&self, call: Call, callers: usize) -> f64 {
        let start = Instant::now();
        let tasks = (0..callers).map(|caller| {
            let mut rows = self.clone();
            tokio::spawn(async move {
                let mut calls = 0;
                while start.elapsed() < ROUND {
                    rows.call(call, caller, caller + calls).await.unwrap();
                    calls += 1;
                }
                calls
            })
        });
        let calls: usize = join_all(tasks).await.into_iter().map(Result::unwrap).sum();
        calls as f64 / start.elapsed().as_secs_f64()
    }

    async fn compare(&self, name: &str, ours: Call, plain: Call, callers: usize, target: &str) {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push((self.round(ours, callers).await, self.round(plain, callers).await));
        }
        let median = |figure: fn(&(f64, f64)) -> f64| {
            let mut figures: Vec<_> = rounds.iter().map(figure).collect();
            *figures.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
        };
        let (ours, plain, ratio) = (median(|r| r.0), median(|r| r.1), median(|r| r.0 / r.1));
        println!("{name:<32}{callers:>8}{ours:>12.0}{plain:>12.0}{ratio:>8.2}{target:>8}");
    }
}

#[tokio::main]
async fn main() -> Result<(), LoadError> {
    let primary = Server::start(&["--repl-diskless-sync-delay", "0"]);
    let replica = Server::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    let is_attached = async || replica.call::<String>(("INFO", "replication")).contains("link_status:up");
    until("the replica is attached", is_attached).await;

    let cache =
        Cache::builder(primary.client()).fresh(Duration::from_hours(1)).timeout(PATIENCE).connect().await?;
    let mut redis = primary.client().get_multiplexed_async_connection().await?;
    redis.set_response_timeout(PATIENCE);

    println!("Calls a second, the median of {ROUNDS} alternating rounds");
    println!("{:<32}{:>8}{:>12}{:>12}{:>8}{:>8}", "", "callers", "cachewall", "plain", "ratio", "target");
    for (label, size) in [("100 B", 100), ("10 kB", 10_000)] {
        let rows = Rows::store(&cache, &redis, size).await?;
        for callers in [1, 50] {
            rows.compare(&format!("read, GET: {label}"), Call::Read, Call::Get, callers, "0.8").await;
        }
        for callers in [1, 8] {
            rows.compare(&format!("{PAGE}-key page, MGET: {label}"), Call::Page, Call::Mget, callers, "0.7")
                .await;
        }
        if size == 100 {
            rows.compare("lock and release, SET NX and DEL", Call::Lock, Call::SetAndDel, 1, "").await;
        }
    }
    Ok(())
}
