//! Each test runs against the single server and the cluster that `examples/servers.py` starts.

use std::future::{Ready, pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use cachewall_example::{Cache, Connection, Error, LoadError, LockGuard, Row};
use redis::aio::ConnectionLike;
use redis::{Cmd, FromRedisValue, Pipeline, RedisFuture, Value};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(8);
const MINUTE: Duration = Duration::from_secs(60);
const SHORT_TTL: Duration = Duration::from_millis(1200);
const NO_WAIT: Duration = Duration::ZERO;

fn url(variable: &str) -> String {
    format!("redis://127.0.0.1:{}", std::env::var(variable).expect("examples/check starts the servers"))
}

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn single() {
                let client = redis::Client::open(super::url("SINGLE_PORT")).unwrap();
                let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
                let redis = client.get_multiplexed_async_connection_with_config(&config).await.unwrap();
                super::$test(redis, stringify!($test)).await;
            }

            #[tokio::test]
            async fn cluster() {
                let client = redis::cluster::ClusterClient::new([super::url("CLUSTER_PORT")]).unwrap();
                super::$test(client.get_async_connection().await.unwrap(), stringify!($test)).await;
            }
        }
    )*};
}

on_both!(
    many_readers_share_one_load,
    empty_and_missing_rows_are_cached,
    stale_value_is_served_during_its_refresh,
    failed_load_backs_off,
    dropped_load_hands_its_lease_back,
    lease_that_arrives_late_is_handed_back,
    lock_is_renewed_and_excludes,
    deleted_lock_is_reported,
    silent_server_loses_the_lock,
    dropped_guard_releases,
);

fn cache<C>(redis: &C, group: &str) -> Cache<C>
where
    C: Connection,
{
    let (redis, group) = (redis.clone(), group.to_owned());
    Cache { redis, group, max_loads: 4, fresh_ms: 600_000, stale_ms: 600_000, wait: PATIENCE }
}

fn row(text: &str) -> Row {
    Some(text.into())
}

fn no_load() -> Ready<Result<Row, LoadError>> {
    panic!("the database is not asked")
}

async fn call<T: FromRedisValue>(redis: &impl Connection, command: &str, key: &str) -> T {
    redis::cmd(command).arg(key).query_async(&mut redis.clone()).await.unwrap()
}

async fn until(mut is_true: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_true().await {
        assert!(Instant::now() < deadline, "the condition never came true");
        sleep(Duration::from_millis(5)).await;
    }
}

async fn many_readers_share_one_load(redis: impl Connection, name: &'static str) {
    let (loads, mut readers) = (Arc::new(AtomicU32::new(0)), JoinSet::new());
    // The hash tags put one key on each shard.
    for tag in ["a", "b", "c"].repeat(10) {
        let (cache, loads) = (cache(&redis, name), loads.clone());
        let load = async move {
            loads.fetch_add(1, SeqCst);
            sleep(Duration::from_millis(50)).await;
            Ok(row(tag))
        };
        readers.spawn(async move {
            assert_eq!(cache.get_or_load(&format!("{name}{{{tag}}}"), || load).await.unwrap(), row(tag));
        });
    }
    readers.join_all().await;
    assert_eq!(loads.load(SeqCst), 3);
}

async fn empty_and_missing_rows_are_cached(redis: impl Connection, name: &str) {
    let cache = cache(&redis, name);
    for (key, row) in [(format!("{name}:empty"), row("")), (format!("{name}:missing"), None)] {
        assert_eq!(cache.get_or_load(&key, || ready(Ok(row.clone()))).await.unwrap(), row);
        assert_eq!(cache.get_or_load(&key, no_load).await.unwrap(), row);
    }
}

async fn stale_value_is_served_during_its_refresh(redis: impl Connection, key: &str) {
    let cache = cache(&redis, key);
    cache.get_or_load(key, || ready(Ok(row("old")))).await.unwrap();
    assert!(call::<bool>(&redis, "CACHE.MARKSTALE", key).await);
    let (answer, query) = tokio::sync::oneshot::channel();
    assert_eq!(cache.get_or_load(key, || async { Ok(query.await?) }).await.unwrap(), row("old"));
    assert_eq!(cache.get_or_load(key, no_load).await.unwrap(), row("old"));
    answer.send(row("new")).unwrap();
    until(async || cache.get_or_load(key, no_load).await.unwrap() == row("new")).await;
}

async fn failed_load_backs_off(redis: impl Connection, key: &str) {
    let cache = cache(&redis, key);
    assert!(matches!(cache.get_or_load(key, || ready(Err("down".into()))).await, Err(Error::Load(_))));
    let answer = timeout(PATIENCE / 2, cache.get_or_load(key, no_load)).await.unwrap();
    assert!(matches!(answer, Err(Error::Unavailable)));
}

async fn dropped_load_hands_its_lease_back(redis: impl Connection, key: &'static str) {
    let cache = cache(&redis, key);
    let impatient = Cache { wait: NO_WAIT, ..cache.clone() };
    let loader = cache.clone();
    let loading = tokio::spawn(async move { loader.get_or_load(key, pending).await });
    until(async || call(&redis, "EXISTS", key).await).await;
    assert!(matches!(impatient.get_or_load(key, no_load).await, Err(Error::Unavailable)));
    loading.abort();
    assert_eq!(cache.get_or_load(key, || ready(Ok(row("next")))).await.unwrap(), row("next"));
}

async fn lease_that_arrives_late_is_handed_back(redis: impl Connection, key: &str) {
    let line = Line::to(&redis);
    line.is_silent.store(true, SeqCst);
    let late = cache(&line, key);
    tokio::select! {
        _ = late.get_or_load(key, no_load) => panic!("no answer comes"),
        () = until(async || call(&redis, "EXISTS", key).await) => {}
    }
    line.is_silent.store(false, SeqCst);
    assert_eq!(cache(&redis, key).get_or_load(key, || ready(Ok(row("next")))).await.unwrap(), row("next"));
}

async fn lock_is_renewed_and_excludes(redis: impl Connection, key: &str) {
    let first = LockGuard::acquire(&redis, key, SHORT_TTL, NO_WAIT).await.unwrap();
    let refused = LockGuard::acquire(&redis, key, MINUTE, SHORT_TTL * 3 / 2).await;
    assert!(matches!(refused, Err(Error::LockBusy)));
    assert!(timeout(NO_WAIT, first.lost()).await.is_err());
    let fence = first.fence;
    let (second, released) = tokio::join!(LockGuard::acquire(&redis, key, MINUTE, PATIENCE), first.release());
    released.unwrap();
    assert!(second.unwrap().fence > fence);
}

async fn deleted_lock_is_reported(redis: impl Connection, key: &str) {
    let guard = LockGuard::acquire(&redis, key, SHORT_TTL, NO_WAIT).await.unwrap();
    assert!(call::<bool>(&redis, "DEL", key).await);
    timeout(PATIENCE, guard.lost()).await.unwrap();
    assert!(matches!(guard.release().await, Err(Error::LockLost)));
}

async fn silent_server_loses_the_lock(redis: impl Connection, key: &str) {
    let line = Line::to(&redis);
    let guard = LockGuard::acquire(&line, key, SHORT_TTL, NO_WAIT).await.unwrap();
    line.is_silent.store(true, SeqCst);
    timeout(PATIENCE, guard.lost()).await.unwrap();
}

async fn dropped_guard_releases(redis: impl Connection, key: &str) {
    drop(LockGuard::acquire(&redis, key, MINUTE, NO_WAIT).await.unwrap());
    LockGuard::acquire(&redis, key, MINUTE, PATIENCE).await.unwrap();
}

/// A connection whose replies can be held back.
#[derive(Clone)]
struct Line<C> {
    redis: C,
    is_silent: Arc<AtomicBool>,
}

impl<C: Connection> Line<C> {
    fn to(redis: &C) -> Self {
        Self { redis: redis.clone(), is_silent: Arc::default() }
    }
}

impl<C: Connection> ConnectionLike for Line<C> {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async {
            let reply = self.redis.req_packed_command(command).await;
            while self.is_silent.load(SeqCst) {
                sleep(Duration::from_millis(5)).await;
            }
            reply
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        all: &'a Pipeline,
        skip: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.redis.req_packed_commands(all, skip, count)
    }

    fn get_db(&self) -> i64 {
        self.redis.get_db()
    }
}
