//! The README's examples, word for word. `check` runs the first one, in a project of its own.

mod database;

use std::collections::HashMap;
use std::time::Duration;

use cachewall_client::{Cache, IdPage, IdSource, LoadError, Rate, Tagged};
use futures_util::future::try_join_all;
use redis::Value;

use self::database::*;
use crate::server::{Server, until};
use crate::{Outcome, builder, no_load};

#[test]
fn each_example_is_in_this_file() {
    let words = |text: &str| text.split_whitespace().collect::<String>();
    let examples: Vec<_> = include_str!("../../../README.md").split("```rust\n").skip(2).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (example, _) = example.split_once("```").unwrap();
        assert!(words(include_str!("mod.rs")).contains(&words(example)), "not tested:\n{example}");
    }
}

async fn start() -> (Server, Cache, Pool) {
    let server = Server::start(&[]);
    let cache = builder(&server).connect().await.unwrap();
    (server, cache, Pool::new())
}

#[tokio::test]
async fn connecting() -> Outcome {
    let server = Server::start(&[]);
    let redis = server.client();

    let cache = Cache::builder(redis)
        .group("shop-db") // processes that name the same group share its cap and breaker
        .max_loads(50)
        .fresh(Duration::from_mins(1))
        .stale(Duration::from_mins(5)) // then served for this long, while it is reloaded
        .connect()
        .await?;

    // With the default time-out, a busy machine can pass for an outage.
    let is_loaded_in_the_group = async || {
        cache.get_or_load("key", || async { Ok(Some(1)) }).await.unwrap();
        server.call::<String>(("INFO", "cachewall")).contains("name=shop-db,running=0,max_loads=50,")
    };
    until("the group is used", is_loaded_in_the_group).await;
    Ok(())
}

#[tokio::test]
async fn a_page() -> Outcome {
    let (_server, cache, pool) = start().await;

    let keys = ["product:7", "product:8", "product:9"];
    let page = cache.get_many(&keys, move |keys| select_products(pool.clone(), keys)).await?;

    assert_eq!(page, [product(70), None, product(90)]);
    assert_eq!(cache.get_or_load("product:9", no_load).await?, product(90));
    Ok(())
}

#[tokio::test]
async fn refreshing() -> Outcome {
    let (_server, cache, pool) = start().await;

    cache.refresh("product:7", || select_product(pool.clone(), 7)).await?;

    assert_eq!(cache.get_or_load("product:7", no_load).await?, product(70));
    Ok(())
}

#[tokio::test]
async fn tags() -> Outcome {
    let (server, cache, pool) = start().await;

    let load = || async move {
        let product = select_product(pool, 7).await?;
        let tags = product.as_ref().map(|product| format!("brand:{}", product.brand));
        Ok(Tagged::new(product, tags))
    };
    cache.get_or_load("product:7", load).await?;
    cache.purge_tags(["brand:acme"]).await?;

    assert!(!server.call::<bool>(("EXISTS", "product:7")));
    Ok(())
}

#[tokio::test]
async fn a_transaction() -> Outcome {
    let (_server, cache, pool) = start().await;
    let stock = async || cache.get_or_load("product:7", || select_product(pool.clone(), 7)).await;
    assert_eq!(stock().await?, product(70));
    let sell = async || -> Outcome {
        let guard = cache.lock("lock:product:7").await?;
        let mut transaction = pool.begin().await?;
        let stock = transaction.stock(7).await?;
        transaction.set_stock(7, stock - 1).await?;
        transaction.commit().await?;
        let purged = cache.purge("product:7").await;
        guard.release().await?;
        purged?;
        Ok(())
    };
    try_join_all((0..10).map(|_| sell())).await?;
    assert_eq!(stock().await?, product(60));
    Ok(())
}

#[tokio::test]
async fn a_lock() -> Outcome {
    let (server, cache, pool) = start().await;

    let guard = cache.lock("invoice:7").wait(Duration::from_secs(2)).await?; // or Error::LockBusy
    tokio::select! {
        written = write_invoice(&pool, 7, guard.fence) => written?,
        () = guard.lost() => {}
    }
    guard.release().await?; // Error::LockLost, unless it was held all along

    assert!(matches!(pool.fences.lock()[..], [(7, 1..)]));
    assert!(!server.call::<bool>(("EXISTS", "invoice:7")));
    Ok(())
}

#[tokio::test]
async fn a_rate_limit() -> Outcome {
    let (_server, cache, _) = start().await;

    let rate = Rate::new(100, Duration::from_mins(1)).burst(10);
    let decision = cache.rate_limit("rate:user:7", rate).await?; // allowed, remaining, retry_after

    assert_eq!((decision.allowed, decision.remaining), (true, 9));
    Ok(())
}

struct ProductIds(Pool);

impl IdSource for ProductIds {
    async fn ids_after(&self, mark: Option<&str>) -> Result<Option<IdPage>, LoadError> {
        // SELECT id FROM product WHERE id > $1 ORDER BY id LIMIT 10000, on the primary
        let ids = select_ids(&self.0, mark.map_or(Ok(0), str::parse)?).await?;
        Ok(ids.last().cloned().map(|mark| IdPage { ids, mark }))
    }
}

/// The clock is moved by hand past the wait for open inserts.
#[tokio::test]
async fn an_id_filter() -> Outcome {
    let (server, cache, pool) = start().await;

    let filter = cache.id_filter("product-ids", 1_000_000, ProductIds(pool.clone()))?;

    let mut transaction = pool.begin().await?;
    let id = transaction.insert_product().await?;
    filter.add(id.to_string()).await?; // an error rolls the insert back
    transaction.commit().await?;
    let key = format!("product:{id}");
    cache.purge(&key).await?;

    let product = cache.get_filtered(&key, &filter, id.to_string(), || select_product(pool, id)).await?;

    assert_eq!(product, database::product(0));
    let is_trusted = async || {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(1)).await;
        tokio::time::resume();
        let info: HashMap<String, Value> = server.call(("CACHE.INFO", "product-ids"));
        info.get("trusted") == Some(&Value::Int(1))
    };
    until("the filter is trusted", is_trusted).await;
    assert_eq!(cache.get_filtered("product:8", &filter, "8", no_load::<Product>).await?, None);
    assert_eq!(
        cache.get_filtered("product:9", &filter, "9", || select_product(Pool::new(), 9)).await?,
        database::product(90)
    );
    Ok(())
}
