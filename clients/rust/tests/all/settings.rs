//! The settings and calls that only this package has.

use std::assert_matches;
use std::time::Duration;

use cachewall_client::{Builder, Cache, Error, LoadError, Outage, Rate, Raw, Row};
use redis::Client;

use crate::server::{PATIENCE, Server};
use crate::{Outcome, builder, no_load};

#[tokio::test]
async fn a_bad_setting_is_named() {
    let server = Server::start(&[]);
    let fails = async |name: &str, builder: Builder| {
        assert_matches!(builder.connect().await, Err(Error::Invalid(why)) if why.contains(name));
    };
    fails("max_loads", builder(&server).max_loads(0)).await;
    fails("outage_loads", builder(&server).outage_loads(0)).await;
    fails("fresh", builder(&server).fresh(Duration::from_micros(999))).await;
    fails("failures", builder(&server).breaker(0, PATIENCE)).await;
    fails("pause", builder(&server).breaker(1, Duration::ZERO)).await;
    fails("max_load_time", builder(&server).max_load_time(Duration::ZERO)).await;
    fails("timeout", builder(&server).timeout(Duration::ZERO)).await;
    fails("settle", builder(&server).settle(Duration::MAX)).await;
}

#[tokio::test]
async fn a_bad_lock_or_rate_is_named_and_changes_nothing() -> Outcome {
    let server = Server::start(&[]);
    let cache = builder(&server).connect().await?;
    let why = |error: Error| error.to_string().to_lowercase();
    assert!(why(cache.lock_all([""; 0]).await.unwrap_err()).contains("key"));
    assert!(why(cache.lock("key").ttl(Duration::ZERO).await.unwrap_err()).contains("ttl"));
    assert!(why(cache.lock("key").permits(0).await.unwrap_err()).contains("permits"));
    let too_dear = Rate::new(1, PATIENCE).cost(2);
    assert!(why(cache.rate_limit("key", too_dear).await.unwrap_err()).contains("cost"));
    assert_eq!(server.call::<u32>("DBSIZE"), 0);
    Ok(())
}

#[tokio::test]
async fn the_longest_duration_means_for_ever() -> Outcome {
    let (server, ever) = (Server::start(&[]), Duration::MAX);
    let patient = builder(&server).timeout(ever).wait(ever).max_load_time(ever).breaker(5, ever);
    let cache = patient.fresh(ever).connect().await?;
    cache.get_or_load("fresh", || async { Ok(Some(1)) }).await?;
    cache.with_age(PATIENCE, ever)?.put("stale", &1).await?;
    assert_eq!(["fresh", "stale"].map(|key| server.call::<i64>(("PTTL", key))), [-1, -1]);

    server.call::<u64>(("LOCK.ACQUIRE", "lock", "brief", 100));
    cache.lock("lock").ttl(ever).wait(ever).await?.release().await?;
    cache.close().await;
    Ok(())
}

#[tokio::test]
async fn raw_rows_are_stored_as_they_are() -> Outcome {
    let server = Server::start(&[]);
    let cache = builder(&server).connect().await?.with_codec(Raw);
    for (key, row) in [(&b"\xff\r\n"[..], b"\x00\xfe".to_vec()), (b"", Vec::new())] {
        let loaded: Result<Row, LoadError> = Ok(Some(row.clone()));
        assert_eq!(cache.get_or_load(key, || async { loaded }).await?.as_ref(), Some(&row));
        assert_eq!(cache.get_or_load(key, no_load).await?.as_ref(), Some(&row));
        assert_eq!(server.call::<Vec<Vec<u8>>>(("CACHE.MGET", key)), [row]);
    }
    Ok(())
}

#[tokio::test]
async fn a_refused_put_leaves_no_old_value() -> Outcome {
    let server = Server::start(&[]);
    let cache = builder(&server).connect().await?;
    cache.put("key", &1.0).await?;
    // JSON has no NaN, so it would be stored as a null.
    assert_matches!(cache.put("key", &f64::NAN).await, Err(Error::Codec(_)));
    assert!(!server.call::<bool>(("EXISTS", "key")));

    cache.put("tagged", &1).await?;
    let tags = (0..2000).map(|tag| tag.to_string());
    assert_matches!(cache.put_tagged("tagged", &2, tags).await, Err(Error::Redis(_)));
    assert!(!server.call::<bool>(("EXISTS", "tagged")));
    Ok(())
}

#[tokio::test]
async fn the_application_names_more_outages() -> Outcome {
    let server = Server::start(&[]);
    let errors: [(LoadError, bool); 3] =
        [(Outage::new("wrapped").into(), true), ("named".into(), true), ("other".into(), false)];
    for (error, is_outage) in errors {
        let group = error.to_string();
        let cache = builder(&server).group(&group).breaker(1, Duration::from_hours(1));
        let cache = cache.outage_if(|error| error.to_string() == "named").connect().await?;
        let failed = cache.get_or_load(&group, || async { Err::<Row, _>(error) }).await;
        assert_matches!(failed, Err(Error::Load(_)));
        let next = cache.get_or_load(format!("after {group}"), || async { Ok(Some(1)) }).await;
        assert_eq!(matches!(next, Err(Error::Unavailable)), is_outage, "{group}");
    }
    Ok(())
}

#[tokio::test]
async fn resp3_and_a_database_number_come_from_the_url() -> Outcome {
    let server = Server::start(&[]);
    let mut redis = Client::open(format!("redis://127.0.0.1:{}/3?protocol=resp3", server.port))?;
    let cache = Cache::builder(&redis).timeout(PATIENCE).connect().await?;
    let load = |_| async { Ok([("a", Some(1))]) };
    assert_eq!(cache.get_many(&["a", "b"], load).await?, [Some(1), None]);
    assert_eq!(cache.get_or_load("a", no_load).await?, Some(1));
    assert_eq!(cache.get_or_load("b", no_load::<u8>).await?, None);
    assert!(cache.rate_limit("rate", Rate::new(1, Duration::from_hours(1))).await?.allowed);
    cache.lock("lock").await?.release().await?;
    cache.clear("a").await?;
    assert_eq!(redis::cmd("DBSIZE").query::<u32>(&mut redis)?, 2);
    assert_eq!(server.call::<u32>("DBSIZE"), 0);
    Ok(())
}

#[tokio::test]
async fn a_connection_that_was_closed_while_idle_hides_no_loss_and_fails_no_limit() -> Outcome {
    let server = Server::start(&[]);
    let cache = builder(&server).connect().await?;
    // On this runtime's one thread, a connection's task ends once it has seen the close.
    let close_connections = async || {
        let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
        let before = tasks();
        server.call::<u32>(("CLIENT", "KILL", "TYPE", "normal"));
        crate::server::until("the close is seen", async || tasks() < before).await;
    };
    close_connections().await;
    assert!(cache.rate_limit("rate", Rate::new(1, PATIENCE)).await?.allowed);

    let guard = cache.lock("lock").ttl(Duration::from_hours(1)).await?;
    server.call::<u32>(("DEL", "lock"));
    close_connections().await;
    assert_matches!(guard.release().await, Err(Error::LockLost));
    Ok(())
}
