//! How long a large purge takes, and how long it holds up another client.

use std::cell::Cell;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join;
use hdrhistogram::Histogram;

use super::{Finding, Unit};
use crate::connection::Reply;
use crate::measure::Runner;

/// The findings are: the time until the reply and the longest ping, then what tells a busy machine from a slow purge.
pub async fn beside_pings(runner: &mut Runner<'_>) -> Result<Vec<Finding>> {
    if is_empty(runner).await? {
        runner.prepare().await?;
    }
    runner.server.await_replica().await?;
    let mut pinger = runner.server.connect().await?;
    let (mut pings_ns, took) = (Histogram::<u64>::new(3)?, Cell::new(None));
    let cpu_before = runner.server.cpu_seconds().await?;

    let purge = async {
        let start = Instant::now();
        runner.driver.pipeline(&mut runner.server.connection, &runner.side.operation, 0..1).await?;
        took.set(Some(start.elapsed()));
        anyhow::Ok(())
    };
    let ping = async {
        while took.get().is_none() {
            let sent = Instant::now();
            pinger.call(&["PING"]).await?;
            pings_ns.record(sent.elapsed().as_nanos() as u64)?;
        }
        Ok(())
    };
    try_join(purge, ping).await?;
    let cpu = runner.server.cpu_seconds().await? - cpu_before;
    ensure!(is_empty(runner).await?, "the purge left keys");

    let over_limit = pings_ns.count_between(5_000_000, u64::MAX);
    Ok(vec![
        Unit::Seconds.of("in all", took.get().unwrap_or_default().as_secs_f64()),
        Unit::Seconds.of("longest ping", pings_ns.max() as f64 / 1e9),
        Unit::Count.of("pings over 5 ms", over_limit as f64),
        Unit::Seconds.of("server CPU, pings included", cpu),
    ])
}

async fn is_empty(runner: &mut Runner<'_>) -> Result<bool> {
    Ok(runner.server.connection.call(&["DBSIZE"]).await? == Reply::Integer(0))
}
