//! Runs a row: a server for each side, the same preparation, then rounds in which the sides take turns.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::Options;
use crate::clients::{self, Traffic};
use crate::connection::Connection;
use crate::rows::{Metric, Module, Repeat, Row, Side};
use crate::server::Server;
use crate::work::{Driver, STOCK_BATCH};

pub struct Plan {
    pub rounds: usize,
    pub round_time: Duration,
    pub unpipelined_rounds: usize,
}

/// A side's figures, or why it could not take part.
pub type Outcome = Result<Figures, String>;

#[derive(Default)]
pub struct Figures {
    /// Seconds, or bytes, in each round. Less is better.
    pub costs: Vec<f64>,
    pub unpipelined: Option<Traffic>,
}

/// A side with its server running.
pub struct Runner<'a> {
    pub side: &'a Side,
    pub server: Server,
    pub driver: Driver,
    pub clients: Vec<Connection>,
    figures: Figures,
}

pub async fn row(options: &Options, plan: &Plan, row: &Row) -> Result<Vec<Outcome>> {
    let mut entrants = Vec::new();
    for side in &row.sides {
        entrants.push(Runner::start(options, row, side).await.context(side.name.clone())?);
    }
    let mut runners: Vec<_> = entrants.iter_mut().flatten().collect();

    let operations =
        if row.metric == Metric::Cpu { warm_up(&mut runners, plan.round_time).await? } else { 0 };
    for _ in 0..if row.metric == Metric::Memory { 1 } else { plan.rounds } {
        for runner in &mut runners {
            let cost = match row.metric {
                Metric::Cpu => runner.cpu_per_operation(operations).await,
                Metric::HandOff => clients::hand_off(runner, plan.round_time).await,
                Metric::FillToReply => clients::fill_to_reply(runner).await,
                Metric::Memory => runner.bytes_per_key(row.scale.keys).await,
                Metric::Save => runner.cpu_of(&["SAVE"]).await,
                Metric::Load => runner.cpu_to_load().await,
            };
            runner.figures.costs.push(cost.context(runner.side.name.clone())?);
        }
        runners.rotate_left(1);
    }
    for _ in 0..if row.metric == Metric::Cpu { plan.unpipelined_rounds } else { 0 } {
        for runner in &mut runners {
            let mut traffic = runner.figures.unpipelined.take().unwrap_or_default();
            clients::unpipelined(runner, plan.round_time, &mut traffic)
                .await
                .context(runner.side.name.clone())?;
            runner.figures.unpipelined = Some(traffic);
        }
        runners.rotate_left(1);
    }
    Ok(entrants.into_iter().map(|entrant| entrant.map(|runner| runner.figures)).collect())
}

/// Finds how many operations keep the slowest side busy for a round. Every side does the same number,
/// here and later, so that none ends up with more keys or a fuller filter.
async fn warm_up(runners: &mut [&mut Runner<'_>], round_time: Duration) -> Result<u64> {
    let depth = runners[0].driver.depth();
    let mut pipelines = 1;
    loop {
        let mut slowest = Duration::ZERO;
        for runner in &mut *runners {
            let start = Instant::now();
            runner.run(pipelines * depth).await.context(runner.side.name.clone())?;
            slowest = slowest.max(start.elapsed());
        }
        if slowest > round_time / 3 {
            return Ok((pipelines as f64 * round_time.div_duration_f64(slowest)).ceil() as u64 * depth);
        }
        pipelines *= 2;
    }
}

impl<'a> Runner<'a> {
    /// A baseline that cannot run here is left out, with the reason. If cachewall cannot, that is an error.
    async fn start(options: &Options, row: &Row, side: &'a Side) -> Result<Result<Self, String>> {
        let module = match side.module.map(|module| options.path_of(module)).transpose() {
            Ok(module) => module,
            Err(option) => return Ok(Err(format!("needs {option}"))),
        };
        let is_baseline = side.module != Some(Module::Cachewall);
        let mut server = match Server::start(&options.server, module).await {
            Err(_) if is_baseline && module.is_some() => {
                return Ok(Err("does not load on this server".into()));
            }
            started => started?,
        };
        for name in side.operation.command_names() {
            if is_baseline && !server.has_command(name).await? {
                return Ok(Err(format!("this server has no {name}")));
            }
        }
        if row.replica {
            server.attach_replica(Server::start(&options.server, module).await?).await?;
        }
        if row.aof {
            server.turn_on_aof().await?;
        }

        let (driver, figures) = (Driver::new(row.scale), Figures::default());
        let runner = Self { side, server, driver, clients: Vec::new(), figures };
        if row.metric != Metric::Memory {
            runner.prepare(row.scale.keys).await?;
        }
        Ok(Ok(runner))
    }

    async fn prepare(&self, keys: u64) -> Result<()> {
        let mut connection = self.server.connect().await?;
        for (repeat, operation) in &self.side.preparation {
            let count = match repeat {
                Repeat::Once => 1,
                Repeat::PerKey => keys,
                Repeat::PerStockBatch => keys.div_ceil(STOCK_BATCH),
            };
            self.driver.pipeline(&mut connection, operation, 0..count).await?;
        }
        Ok(())
    }

    async fn run(&mut self, operations: u64) -> Result<()> {
        let numbers = self.driver.take_numbers(operations);
        self.driver.pipeline(&mut self.server.connection, &self.side.operation, numbers).await?;
        self.server.await_replica().await
    }

    async fn cpu_per_operation(&mut self, operations: u64) -> Result<f64> {
        let before = self.server.cpu_seconds().await?;
        self.run(operations).await?;
        Ok((self.server.cpu_seconds().await? - before) / operations as f64)
    }

    async fn bytes_per_key(&mut self, keys: u64) -> Result<f64> {
        // A first pass allocates what is no key's cost, such as command statistics and the table of hot keys.
        self.prepare(keys).await?;
        self.server.connection.call(&["FLUSHALL", "SYNC"]).await?;
        let before = self.server.used_bytes().await?;
        self.prepare(keys).await?;
        // Reading the keys finishes any rehashing.
        self.driver.pipeline(&mut self.server.connect().await?, &self.side.operation, 0..keys).await?;
        Ok((self.server.used_bytes().await? - before) / keys as f64)
    }

    async fn cpu_of(&mut self, command: &[&str]) -> Result<f64> {
        let before = self.server.cpu_seconds().await?;
        self.server.connection.call(command).await?;
        Ok(self.server.cpu_seconds().await? - before)
    }

    async fn cpu_to_load(&mut self) -> Result<f64> {
        if self.figures.costs.is_empty() {
            self.server.connection.call(&["SAVE"]).await?;
        }
        self.server.connection.call(&["FLUSHALL", "SYNC"]).await?;
        let seconds = self.cpu_of(&["DEBUG", "RELOAD", "NOSAVE"]).await?;
        self.run(1000).await.context("after loading")?;
        Ok(seconds)
    }
}
