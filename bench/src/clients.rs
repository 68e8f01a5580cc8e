//! The measurements that take many connections, each with one command in flight.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::{try_join, try_join_all};
use hdrhistogram::Histogram;
use tokio::time::sleep;

use crate::measure::Runner;
use crate::report::median;

/// rockscache's default.
const POLLING_PAUSE: Duration = Duration::from_millis(100);

pub struct Traffic {
    pub latency_ns: Histogram<u64>,
    pub elapsed: Duration,
    pub cpu_seconds: f64,
}

impl Default for Traffic {
    fn default() -> Self {
        let latency_ns = Histogram::new(3).expect("three digits are allowed");
        Self { latency_ns, elapsed: Duration::ZERO, cpu_seconds: 0.0 }
    }
}

async fn connect(runner: &mut Runner<'_>) -> Result<()> {
    if runner.clients.is_empty() {
        runner.clients = runner.server.connect_many(runner.side.clients).await?;
    }
    Ok(())
}

/// Every client repeats the operation for `time`.
pub async fn unpipelined(runner: &mut Runner<'_>, time: Duration, traffic: &mut Traffic) -> Result<()> {
    connect(runner).await?;
    let Runner { side, server, driver, clients, .. } = runner;
    let latency_ns = RefCell::new(&mut traffic.latency_ns);
    let cpu_before = server.cpu_seconds().await?;
    let start = Instant::now();
    try_join_all(clients.iter_mut().map(async |client| {
        while start.elapsed() < time {
            let sent = Instant::now();
            driver.pipeline(client, &side.operation, driver.take_numbers(1)).await?;
            latency_ns.borrow_mut().record(sent.elapsed().as_nanos() as u64)?;
        }
        anyhow::Ok(())
    }))
    .await?;
    traffic.elapsed += start.elapsed();
    traffic.cpu_seconds += server.cpu_seconds().await? - cpu_before;
    Ok(())
}

/// Seconds per grant while every client takes and releases one lock.
pub async fn hand_off(runner: &mut Runner<'_>, time: Duration) -> Result<f64> {
    connect(runner).await?;
    let Runner { side, driver, clients, .. } = runner;
    let [acquire, release] = &side.operation.0[..] else { unreachable!("see Metric::HandOff") };

    // The clock starts once there has been a grant for every client, when the queue has its full length.
    let warm_up_grants = clients.len();
    let (grants, start, timed_grants) = (Cell::new(0), Cell::new(None::<Instant>), Cell::new(0));
    let is_over = || start.get().is_some_and(|start| start.elapsed() >= time);
    try_join_all(clients.iter_mut().map(async |client| {
        while !is_over() {
            let number = driver.take_numbers(1);
            driver.exchange(client, acquire, number.clone(), &[]).await?;
            grants.update(|grants| grants + 1);
            if grants.get() == warm_up_grants {
                start.set(Some(Instant::now()));
            } else if !is_over() {
                timed_grants.set(grants.get().saturating_sub(warm_up_grants));
            }
            driver.exchange(client, release, number, &[]).await?;
        }
        anyhow::Ok(())
    }))
    .await?;
    ensure!(timed_grants.get() > 0, "no grant in a whole round");
    Ok(time.as_secs_f64() / timed_grants.get() as f64)
}

/// Median seconds from sending a fill to a waiter's having the value. Waiters arrive evenly over one
/// polling pause, and the fill is sent a pause after the last.
pub async fn fill_to_reply(runner: &mut Runner<'_>) -> Result<f64> {
    connect(runner).await?;
    let Runner { side, server, driver, clients, .. } = runner;
    let [miss, fill, read] = &side.operation.0[..] else { unreachable!("see Metric::FillToReply") };
    let (loader, number) = (&mut server.connection, driver.take_numbers(1));
    let lease = driver.exchange(loader, miss, number.clone(), &[]).await?.context("no lease")?;

    let spacing = POLLING_PAUSE / clients.len() as u32;
    let waiters = try_join_all(clients.iter_mut().zip(0..).map(async |(client, place)| {
        sleep(spacing * place).await;
        while driver.exchange(client, read, number.clone(), &[]).await?.is_none() {
            sleep(POLLING_PAUSE).await;
        }
        anyhow::Ok(Instant::now())
    }));
    let load = async {
        sleep(2 * POLLING_PAUSE).await;
        let sent = Instant::now();
        driver.exchange(loader, fill, number.clone(), &lease).await?;
        Ok(sent)
    };
    let (served, sent) = try_join(waiters, load).await?;
    Ok(median(served.into_iter().map(|served| (served - sent).as_secs_f64())))
}
