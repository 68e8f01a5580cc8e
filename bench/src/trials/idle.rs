//! What blocked clients cost the server while nothing happens.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{Finding, Unit};
use crate::measure::Runner;

/// The finding is the share of a core. The clients stay blocked from one round to the next.
pub async fn while_blocked(runner: &mut Runner<'_>) -> Result<Vec<Finding>> {
    let Runner { side, server, driver, clients, .. } = runner;
    if clients.is_empty() {
        *clients = server.connect_many(side.clients).await?;
        for (client, number) in clients.iter_mut().zip(0..) {
            driver.send(client, &side.operation.0[0], number..number + 1, &[]).await?;
        }
        server.await_blocked(side.clients).await?;
    }
    let (before, start) = (server.cpu_seconds().await?, Instant::now());
    sleep(Duration::from_secs(1)).await;
    let share = (server.cpu_seconds().await? - before) / start.elapsed().as_secs_f64();
    let blocked = server.connection.info("clients").await?.number("blocked_clients")?;
    ensure!(blocked == side.clients as f64, "only {blocked} clients still wait");
    Ok(vec![Unit::Share.of("of a core", share)])
}
