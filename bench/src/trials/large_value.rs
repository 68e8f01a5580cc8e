//! What it does to a server when many clients get one large value at the same moment.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::{try_join, try_join_all};

use super::{Finding, Unit};
use crate::measure::Runner;

/// The findings are: evictions, readers that found the value evicted, the growth of memory at its peak, the longest
/// ping, and the time until the last reply.
pub async fn to_many_readers(runner: &mut Runner<'_>) -> Result<Vec<Finding>> {
    // Nothing else resets the peak.
    runner.server.restart().await?;
    runner.prepare().await?;
    let Runner { side, server, driver, .. } = runner;
    let (before_read, [read]) = side.operation.0.split_last_chunk().context("no read")?;
    let mut readers = server.connect_many(side.clients).await?;
    let used = server.connection.info("memory").await?.number("used_memory")?;

    let (mut lease, mut fill) = (Vec::new(), None);
    if let [miss, its_fill] = before_read {
        lease = driver.exchange(&mut server.connection, miss, 0..1, &[]).await?.context("no lease")?;
        for reader in &mut readers {
            driver.send(reader, read, 0..1, &[]).await?;
        }
        server.await_blocked(side.clients).await?;
        fill = Some(its_fill);
    }

    // On a thread of its own, as this one is busy with the replies.
    let ((stop, stopped), port) = (channel(), server.port());
    let pinger = thread::spawn(move || longest_ping(port, &stopped));
    let start = Instant::now();
    if fill.is_none() {
        for set in before_read {
            driver.exchange(&mut server.connection, set, 0..1, &[]).await?;
        }
        for reader in &mut readers {
            driver.send(reader, read, 0..1, &[]).await?;
        }
    }
    let filling = async {
        let Some(fill) = fill else { return Ok(None) };
        driver.exchange(&mut server.connection, fill, 0..1, &lease).await
    };
    let reading = readers
        .into_iter()
        .map(async |mut reader| driver.receive(&mut reader, read, 0..1).await.map(|reply| reply.is_none()));
    let (_, missed) = try_join(filling, try_join_all(reading)).await?;
    let time = start.elapsed();
    drop(stop);

    let ping = pinger.join().expect("the pinger does not panic")?;
    let peak = server.connection.info("memory").await?.number("used_memory_peak")?;
    Ok(vec![
        Unit::Count.of("keys evicted", server.connection.info("stats").await?.number("evicted_keys")?),
        Unit::Count.of("misses", missed.into_iter().filter(|missed| *missed).count() as f64),
        Unit::Bytes.of("more memory", peak - used),
        Unit::Seconds.of("longest ping", ping.as_secs_f64()),
        Unit::Seconds.of("in all", time.as_secs_f64()),
    ])
}

fn longest_ping(port: u16, stopped: &Receiver<()>) -> Result<Duration> {
    let (mut socket, mut longest) = (TcpStream::connect(("127.0.0.1", port))?, Duration::ZERO);
    loop {
        let sent = Instant::now();
        socket.write_all(b"PING\r\n")?;
        socket.read_exact(&mut [0; b"+PONG\r\n".len()])?;
        longest = longest.max(sent.elapsed());
        if stopped.recv_timeout(Duration::from_millis(1)) != Err(RecvTimeoutError::Timeout) {
            return Ok(longest);
        }
    }
}
