//! How fairly and how fully a group's places are used, when every reader wants a new key after each load.

use std::cell::{Cell, RefCell};
use std::iter::repeat_n;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::{Finding, Unit};
use crate::connection::{Connection, Reply};
use crate::measure::Runner;

pub const CAP: usize = 20;

/// A round has time for this many loads in each place, and is no shorter than `SHORTEST_ROUND`.
const LOADS: u32 = 40;
const SHORTEST_ROUND: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    /// Pauses as told, and asks again.
    Polling,
    Blocking,
    /// Like `Polling`, but goes on to a new key if its second try fails too.
    Quitting,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Crowd {
    pub readers: &'static [(usize, Reader)],
    pub load_time: Duration,
}

/// A read that got its lease. The times count from the start of the round.
struct Load {
    asked: Duration,
    granted: Duration,
    done: Duration,
}

/// The findings are: the share of the places' time in which they ran a load, and the longest wait.
pub async fn share_places(runner: &Runner<'_>, crowd: Crowd) -> Result<Vec<Finding>> {
    let readers: Vec<_> = crowd.readers.iter().flat_map(|&(count, reader)| repeat_n(reader, count)).collect();
    let mut clients = runner.server.connect_many(readers.len()).await?;
    let (start, time) = (Instant::now(), SHORTEST_ROUND.max(LOADS * crowd.load_time));
    let (loads, running) = (RefCell::new(Vec::new()), Cell::new(0));
    try_join_all(clients.iter_mut().zip(&readers).map(async |(client, &reader)| {
        while start.elapsed() < time {
            let (number, asked) = (runner.driver.take_numbers(1).start, start.elapsed());
            let Some(lease) = ask(runner, client, reader, number).await? else { continue };
            let granted = start.elapsed();
            ensure!(running.replace(running.get() + 1) < CAP, "more than {CAP} loads ran at once");
            sleep(crowd.load_time).await;
            running.update(|running| running - 1);
            loads.borrow_mut().push(Load { asked, granted, done: start.elapsed() });
            let fill = &runner.side.operation.0[2];
            runner.driver.exchange(client, fill, number..number + 1, &[lease]).await?;
        }
        anyhow::Ok(())
    }))
    .await?;

    let loads = loads.into_inner();
    let mut findings = vec![Unit::Share.of("of places used", share_used(&loads, time))];
    // A quitter is gone before its turn, so it is ahead of nobody.
    let patient = readers.iter().filter(|reader| **reader != Reader::Quitting).count();
    if patient > CAP {
        findings.push(Unit::Times.of("a fair turn at the longest", longest_wait(&loads, patient)));
    }
    Ok(findings)
}

/// The reply with the lease, unless the reader gives up.
async fn ask(
    runner: &Runner<'_>,
    client: &mut Connection,
    reader: Reader,
    key: u64,
) -> Result<Option<Reply>> {
    let read = &runner.side.operation.0[usize::from(reader == Reader::Blocking)];
    let mut tries = 0;
    loop {
        let replies = runner.driver.exchange(client, read, key..key + 1, &[]).await?;
        let reply = replies.and_then(|mut replies| replies.pop()).context("no reply")?;
        let Reply::Array(parts) = &reply else { bail!("a read answered {reply:?}") };
        tries += 1;
        match &parts[..] {
            [Reply::SimpleString(status), ..] if status == b"load" => return Ok(Some(reply)),
            [Reply::SimpleString(status), _, _, Reply::Integer(pause)] if status == b"wait" => {
                if reader == Reader::Quitting && tries == 2 {
                    return Ok(None);
                }
                sleep(Duration::from_millis(u64::try_from(*pause)?)).await;
            }
            _ => bail!("a read answered {reply:?}"),
        }
    }
}

fn share_used(loads: &[Load], time: Duration) -> f64 {
    let used: Duration = loads.iter().map(|load| load.done.min(time) - load.granted.min(time)).sum();
    used.div_duration_f64(time) / CAP as f64
}

/// A fair turn comes when all the readers that had no place have had one. It goes by the time that loads really
/// took, since a sleep overshoots by about a millisecond.
fn longest_wait(loads: &[Load], readers: usize) -> f64 {
    let load_time = loads.iter().map(|load| load.done - load.granted).sum::<Duration>() / loads.len() as u32;
    let fair_turn = load_time.mul_f64((readers - CAP) as f64 / CAP as f64);
    let longest = loads.iter().map(|load| load.granted - load.asked).max().unwrap_or_default();
    longest.div_duration_f64(fair_turn)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_and_idle_places_show_in_the_findings() {
        let load = |[asked, granted, done]: [u64; 3]| {
            let [asked, granted, done] = [asked, granted, done].map(Duration::from_secs);
            Load { asked, granted, done }
        };
        let loads = [[0, 0, 2], [0, 3, 5]].map(load);
        assert_eq!(share_used(&loads, Duration::from_secs(4)), 0.75 / CAP as f64);
        assert_eq!(longest_wait(&loads, 2 * CAP), 1.5);
    }
}
