//! A call that is dropped at any of its awaits leaves no lease and no hold behind.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use cachewall_client::{Cache, LoadError};
use redis::Value;

use crate::server::{PATIENCE, Server, until};
use crate::{Outcome, builder};

/// Nothing that is forgotten runs out by itself.
const HOUR: Duration = Duration::from_hours(1);

/// Whether `call` ended within `steps`. Each await has two: as it begins, and once what it waits for is there.
async fn ends_within(mut steps: usize, call: impl Future) -> bool {
    let mut call = pin!(call);
    poll_fn(|context| {
        if steps == 0 {
            return Poll::Ready(false);
        }
        match (call.as_mut().poll(context), steps) {
            (Poll::Ready(_), _) => Poll::Ready(true),
            (Poll::Pending, 1) => Poll::Ready(false),
            (Poll::Pending, _) => {
                steps -= 2;
                Poll::Pending
            }
        }
    })
    .await
}

/// Drops `call` after one step, then after two, and so on until it ends. Each time has a new key, which `check` gets.
async fn drop_everywhere(
    call: impl AsyncFn(&Server, &Cache, &str),
    check: impl AsyncFn(&Server, &Cache, &str),
) {
    let server = Server::start(&[]);
    let cache = builder(&server).max_load_time(HOUR).connect().await.unwrap();
    let other = builder(&server).connect().await.unwrap();
    let mut keys = Vec::new();
    for steps in 1.. {
        let key = keys.push_mut(format!("key:{steps}"));
        let has_ended = ends_within(steps, call(&server, &cache, key)).await;
        check(&server, &other, key).await;
        if has_ended {
            break;
        }
    }
    assert!(keys.len() > 2, "the call has an await");
    // A command that was dropped before it went out may have followed the first check.
    for key in &keys {
        check(&server, &other, key).await;
    }
}

async fn load() -> Result<Option<u8>, LoadError> {
    tokio::task::yield_now().await;
    Ok(Some(7))
}

async fn load_page(keys: Vec<String>) -> Result<Vec<(String, Option<u8>)>, LoadError> {
    let row = load().await?;
    Ok(keys.into_iter().map(|key| (key, row)).collect())
}

async fn has_no_lease(server: &Server, other: &Cache, key: &str) {
    other.refresh(key, load).await.unwrap();
    until("no place is taken", async || server.call::<String>(("INFO", "cachewall")).contains("running=0,"))
        .await;
}

async fn is_free(_: &Server, other: &Cache, key: &str) {
    let guard = other.lock_all([key, "another"]).wait(PATIENCE).await.unwrap();
    guard.release().await.unwrap();
}

fn lease_briefly(server: &Server, key: &str) {
    server.call::<Value>(("CACHE.GETOREXPIRE", key, "LEASE", 30));
}

#[tokio::test]
async fn a_miss() {
    drop_everywhere(async |_, cache, key| drop(cache.get_or_load(key, load).await), has_no_lease).await;
}

#[tokio::test]
async fn a_read_that_waits_and_gets_the_lease() {
    let read = async |server: &Server, cache: &Cache, key: &str| {
        lease_briefly(server, key);
        drop(cache.get_or_load(key, load).await);
    };
    drop_everywhere(read, has_no_lease).await;
}

#[tokio::test]
async fn a_read_of_a_stale_value() {
    let read = async |server: &Server, cache: &Cache, key: &str| {
        server.call::<Value>(("CACHE.SET", key, "1", 60_000, "STALE", 60_000));
        server.call::<Value>(("CACHE.MARKSTALE", key));
        drop(cache.get_or_load(key, load).await);
    };
    drop_everywhere(read, has_no_lease).await;
}

#[tokio::test]
async fn a_page_that_loads_and_waits() {
    let read = async |server: &Server, cache: &Cache, key: &str| {
        let keys = [key.to_owned(), format!("{key}:taken")];
        lease_briefly(server, &keys[1]);
        drop(cache.get_many(&keys, load_page).await);
    };
    drop_everywhere(read, has_no_lease).await;
}

#[tokio::test]
async fn a_refresh() {
    drop_everywhere(async |_, cache, key| drop(cache.refresh(key, load).await), has_no_lease).await;
}

#[tokio::test]
async fn a_lock_of_two_keys_that_waits_and_is_released() {
    let lock = async |server: &Server, cache: &Cache, key: &str| {
        server.call::<Value>(("LOCK.ACQUIRE", key, "brief", 30));
        let guard = cache.lock_all([key, "another"]).ttl(HOUR).wait(PATIENCE).await.unwrap();
        guard.release().await.unwrap();
    };
    drop_everywhere(lock, is_free).await;
}

#[tokio::test]
async fn writes_that_have_begun_are_finished() {
    let is_replaced = async |server: &Server, _: &Cache, key: &str| {
        let value = || server.call::<Vec<Option<String>>>(("CACHE.MGET", key)).remove(0);
        until("the old value is gone", async || value().as_deref() != Some("old")).await;
    };
    for write in ["purge", "put", "purge_tags", "clear"] {
        let write = async |server: &Server, cache: &Cache, key: &str| {
            server.call::<Value>(("CACHE.SET", key, "old", "FOREVER", "TAGS", 1, key));
            match write {
                "purge" => cache.purge(key).await.unwrap(),
                "put" => cache.put(key, &7).await.unwrap(),
                "purge_tags" => cache.purge_tags([key]).await.unwrap(),
                _ => cache.clear(key).await.unwrap(),
            }
        };
        drop_everywhere(write, is_replaced).await;
    }
}

#[tokio::test]
async fn a_loader_that_panics_hands_its_lease_back() -> Outcome {
    let server = Server::start(&[]);
    let cache = builder(&server).max_load_time(HOUR).connect().await?;
    let doomed = cache.clone();
    let read = tokio::spawn(async move { doomed.get_or_load("key", crate::no_load::<u8>).await });
    assert!(read.await.unwrap_err().is_panic());
    assert_eq!(cache.get_or_load("key", load).await?, Some(7));
    Ok(())
}

#[test]
fn a_guard_can_be_dropped_outside_its_runtime() -> Outcome {
    let (server, runtime) = (Server::start(&[]), tokio::runtime::Runtime::new()?);
    let cache = runtime.block_on(builder(&server).connect())?;
    drop(runtime.block_on(cache.lock("key").ttl(HOUR).into_future())?);
    runtime.block_on(is_free(&server, &cache, "key"));
    Ok(())
}
