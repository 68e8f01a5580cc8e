//! How long reads go unscreened after an outage ends a filter's trust.

use std::time::Instant;

use anyhow::Result;

use super::{Finding, Unit};
use crate::measure::Runner;

#[derive(Clone, Copy, PartialEq)]
pub enum Outage {
    /// From a snapshot, whose loading counts.
    Restart,
    /// The replica is promoted the moment the primary is dead.
    Failover,
}

/// The finding is the time from killing the server until the operation is done.
pub async fn after(runner: &mut Runner<'_>, outage: Outage) -> Result<Vec<Finding>> {
    let Runner { side, server, driver, .. } = runner;
    match outage {
        Outage::Restart => _ = server.connection.call(&["SAVE"]).await?,
        Outage::Failover => server.attach_replica().await?,
    }
    let start = Instant::now();
    match outage {
        Outage::Restart => server.restart().await?,
        Outage::Failover => server.fail_over().await?,
    }
    driver.pipeline(&mut server.connection, &side.operation, driver.take_numbers(1)).await?;
    Ok(vec![Unit::Seconds.of("until trusted", start.elapsed().as_secs_f64())])
}
