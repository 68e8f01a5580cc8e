//! Runs a row: a server for each side, the same preparation, then rounds in which the sides take turns.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::Options;
use crate::clients::{self, Traffic};
use crate::connection::Connection;
use crate::library::Program;
use crate::rows::{Metric, Module, Repeat, Row, Side};
use crate::server::Server;
use crate::trials::Finding;
use crate::work::{Driver, Operation, STOCK_BATCH, Scale};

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
    /// Operations a second in each round, end to end.
    pub rates: Vec<f64>,
    pub unpipelined: Option<Traffic>,
    /// A trial's, in each round.
    pub findings: Vec<Vec<Finding>>,
}

/// A side with its server running.
pub struct Runner<'a> {
    pub side: &'a Side,
    /// Before the server, so that it ends first.
    program: Option<Program>,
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
    let rounds = match row.metric {
        Metric::Memory => 1,
        Metric::Trial(trial) => plan.rounds.min(trial.most_rounds()),
        Metric::EndToEnd(_) | Metric::Save | Metric::Load => plan.rounds.min(7),
        _ => plan.rounds,
    };
    for _ in 0..rounds {
        for runner in &mut runners {
            let cost = match row.metric {
                Metric::Cpu => runner.cpu_per_operation(operations).await,
                Metric::Removal => runner.cpu_per_removal(row.scale.keys / 10, plan.round_time).await,
                Metric::EndToEnd(work) => runner.end_to_end(work, 4 * plan.round_time).await,
                Metric::HandOff => clients::hand_off(runner, plan.round_time).await,
                Metric::FillToReply => clients::fill_to_reply(runner).await,
                Metric::Memory => runner.bytes_per_key().await,
                Metric::Save => runner.cpu_of(&["SAVE"]).await,
                Metric::Load => runner.cpu_to_load().await,
                Metric::Trial(trial) => {
                    let findings = trial.round(runner).await.context(runner.side.name.clone())?;
                    runner.figures.findings.push(findings);
                    continue;
                }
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
        let mut server = match Server::start(&options.server, module, row.io_threads).await {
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
            server.attach_replica().await?;
        }
        if row.aof {
            server.turn_on_aof().await?;
        }

        let scale = Scale { keys: side.keys.unwrap_or(row.scale.keys), ..row.scale };
        let (driver, figures) = (Driver::new(scale), Figures::default());
        let runner = Self { side, program: None, server, driver, clients: Vec::new(), figures };
        if row.metric != Metric::Memory {
            runner.prepare().await?;
        }
        Ok(Ok(runner))
    }

    pub async fn prepare(&self) -> Result<()> {
        let (keys, mut connection) = (self.driver.keys(), self.server.connect().await?);
        for (repeat, operation) in &self.side.preparation {
            let count = match repeat {
                Repeat::Once => 1,
                Repeat::PerKey => keys,
                Repeat::PerStockBatch => keys.div_ceil(STOCK_BATCH),
            };
            // Each round trip waits for the scheduler, which on a busy machine would take most of the run.
            let depth =
                if matches!(repeat, Repeat::PerKey) { self.driver.depth().pow(2).min(5_000) } else { 200 };
            self.driver.pipeline_at(depth, &mut connection, operation, 0..count).await?;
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

    /// Server CPU per operation. The rate goes into the figures.
    async fn end_to_end(&mut self, work: &str, time: Duration) -> Result<f64> {
        let work = if self.side.module.is_some() { &format!("cachewall-{work}") } else { work };
        let program = match &mut self.program {
            Some(program) => program,
            None => {
                let library = self.side.library.context("no library")?;
                let program = self.program.insert(library.start(self.server.port())?);
                program.repeat(work, self.side.clients, library.warm_up())?;
                program
            }
        };
        let (before, start) = (self.server.cpu_seconds().await?, Instant::now());
        let operations = program.repeat(work, self.side.clients, time)?;
        self.figures.rates.push(operations / start.elapsed().as_secs_f64());
        Ok((self.server.cpu_seconds().await? - before) / operations)
    }

    /// Goes round the prepared keys, `at_once` at a time, so that most of them are always there.
    async fn cpu_per_removal(&mut self, at_once: u64, time: Duration) -> Result<f64> {
        let (remove, put_back) = self.side.operation.0.split_at(1);
        let (remove, put_back) = (Operation(remove.into()), Operation(put_back.into()));
        let (start, mut seconds, mut removals) = (Instant::now(), 0.0, 0);
        while start.elapsed() < time {
            let first = self.driver.take_numbers(at_once).start % self.driver.keys();
            let before = self.server.cpu_seconds().await?;
            self.driver.pipeline(&mut self.server.connection, &remove, first..first + at_once).await?;
            self.server.await_replica().await?;
            seconds += self.server.cpu_seconds().await? - before;
            removals += at_once;
            self.driver.pipeline(&mut self.server.connection, &put_back, first..first + at_once).await?;
            self.server.await_replica().await?;
        }
        Ok(seconds / removals as f64)
    }

    async fn bytes_per_key(&mut self) -> Result<f64> {
        let keys = self.driver.keys();
        // A first pass allocates what is no key's cost, such as command statistics and the table of hot keys.
        self.prepare().await?;
        self.server.connection.call(&["FLUSHALL", "SYNC"]).await?;
        self.server.await_empty_tag_index().await?;
        let before = self.server.used_bytes().await?;
        self.prepare().await?;
        // Reading the keys finishes any rehashing.
        self.driver
            .pipeline_at(5_000, &mut self.server.connect().await?, &self.side.operation, 0..keys)
            .await?;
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
