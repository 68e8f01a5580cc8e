//! cachewall's benchmark. `docs/performance.md` describes the method; `rows/` lists what is measured.

mod chart;
mod clients;
mod connection;
mod library;
mod manual;
mod measure;
mod recording;
mod report;
mod rows;
mod server;
mod trials;
mod work;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use clap::builder::{PathBufValueParser, RangedU64ValueParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use redis_protocol::resp2::types::Resp2Frame;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use connection::Reply;
use library::Library;
use measure::Plan;
use recording::Recording;
use report::Measured;
use rows::{Module, Row};
use server::Server;

/// Far beyond any row's time, so that a server that stops answering fails its row.
const ROW_LIMIT: Duration = Duration::from_secs(600);

/// Measures cachewall beside the libraries and modules that it replaces, on servers of its own, each with a replica.
#[derive(Parser)]
pub struct Options {
    /// Rows to run, by name, or by how their names begin if that ends in '-' [default: the headline rows]
    rows: Vec<String>,
    /// Every command, and sizes from tiny to huge, in place of the headline rows
    #[arg(long)]
    wide: bool,
    /// Print all rows' names and stop
    #[arg(long)]
    list: bool,
    /// The Redis or Valkey binary
    #[arg(long, env = "CACHEWALL_SERVER", default_value = "redis-server")]
    server: PathBuf,
    /// A release build of cachewall
    #[arg(long, env = "CACHEWALL_MODULE", default_value = "target/release/libcachewall.so")]
    module: PathBuf,
    /// Another build of cachewall, to compare with in every row
    #[arg(long, value_parser = existing_file())]
    other_build: Option<PathBuf>,
    /// RedisBloom's library
    #[arg(long, env = "REDISBLOOM", value_parser = existing_file())]
    redisbloom: Option<PathBuf>,
    /// valkey-bloom's library
    #[arg(long, env = "VALKEY_BLOOM", value_parser = existing_file())]
    valkey_bloom: Option<PathBuf>,
    /// redis-cell's library
    #[arg(long, env = "REDIS_CELL", value_parser = existing_file())]
    redis_cell: Option<PathBuf>,
    /// Rounds in each row [default: 15, or 7 with --wide]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=100))]
    rounds: Option<usize>,
    /// Leave the replica out of every row
    #[arg(long)]
    no_replica: bool,
    /// Give every row's servers this many I/O threads
    #[arg(long, value_parser = RangedU64ValueParser::<u8>::new().range(1..=128))]
    io_threads: Option<u8>,
    /// Put the run's tables into performance.md in this directory, and draw speed.svg there
    #[arg(long, conflicts_with_all = ["rows", "wide", "other_build", "no_replica", "io_threads"])]
    docs: Option<PathBuf>,
}

fn existing_file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(std::fs::canonicalize)
}

impl Options {
    /// The module's file, or the option that would name it.
    fn path_of(&self, module: Module) -> Result<&Path, &'static str> {
        match module {
            Module::Cachewall => Ok(&self.module),
            Module::OtherBuild => self.other_build.as_deref().ok_or("--other-build"),
            Module::RedisBloom => self.redisbloom.as_deref().ok_or("--redisbloom"),
            Module::ValkeyBloom => self.valkey_bloom.as_deref().ok_or("--valkey-bloom"),
            Module::RedisCell => self.redis_cell.as_deref().ok_or("--redis-cell"),
        }
    }

    fn chosen_rows(&self) -> Result<Vec<Row>> {
        let mut rows = if self.wide { rows::wide::rows() } else { rows::headline::rows() };
        if !self.wide && (self.list || !self.rows.is_empty()) {
            rows.extend(rows::wide::rows());
        }
        let names = |wanted: &str, row: &Row| {
            let wanted = wanted.to_lowercase();
            row.name == wanted || wanted.ends_with('-') && row.name.starts_with(&wanted)
        };
        for wanted in &self.rows {
            ensure!(rows.iter().any(|row| names(wanted, row)), "no row is named {wanted}; --list shows them");
        }
        rows.retain(|row| self.rows.is_empty() || self.rows.iter().any(|wanted| names(wanted, row)));
        for row in &mut rows {
            row.replica &= !self.no_replica;
            row.io_threads = self.io_threads.unwrap_or(row.io_threads);
            if self.other_build.is_some() {
                row.add_other_build();
            }
        }
        Ok(rows)
    }

    fn plan(&self) -> Plan {
        let rounds = self.rounds.unwrap_or(if self.wide { 7 } else { 15 });
        Plan {
            rounds,
            round_time: Duration::from_millis(if self.wide { 100 } else { 150 }),
            unpipelined_rounds: if self.wide { 0 } else { rounds.div_ceil(2) },
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn run(mut options: Options) -> Result<()> {
    let mut rows = options.chosen_rows()?;
    if options.list {
        rows.iter().for_each(|row| println!("{:44}{}", row.name, row.title));
        return Ok(());
    }
    let module = options.module.canonicalize();
    options.module = module.with_context(|| format!("no module at {}", options.module.display()))?;
    rlimit::increase_nofile_limit(20_000)?;
    let mut server = Server::start(&options.server, Some(&options.module), 1).await?;
    let version = server.version().await?;
    let untimed = untimed_commands(&mut server).await?;
    drop(server);
    for library in [Library::Rockscache, Library::Redisson] {
        bring_in(library, &options.server, &mut rows)
            .await
            .with_context(|| format!("recording {library:?}"))?;
    }

    let plan = options.plan();
    let all = measure_all(&options, &plan, &rows).await?;
    let replica = if options.no_replica { "without a replica" } else { "with a replica" };
    println!("{version} {replica}, median of up to {} rounds.", plan.rounds);
    let tables = report::tables(&all);
    for table in tables.iter().filter(|table| !table.is_empty()) {
        print!("\n{}:\n\n{table}", table.caption);
    }
    if options.wide && options.rows.is_empty() && !untimed.is_empty() {
        println!("\nCommands that no row sends: {}.", untimed.join(", "));
    }
    let failures =
        all.iter().filter_map(|measured| Some((&measured.row.name, measured.outcomes.as_ref().err()?)));
    let failures: Vec<_> = failures.map(|(name, error)| format!("{name}: {error:#}")).collect();
    if !failures.is_empty() {
        bail!("some rows failed\n{}", failures.join("\n"));
    }
    let Some(docs) = &options.docs else { return Ok(()) };
    manual::update(&docs.join("performance.md"), &tables)?;
    chart::draw(&docs.join("speed.svg"), &version, &all)
}

/// Gives the rows the library's real commands, or takes out what needs it.
async fn bring_in(library: Library, server: &Path, rows: &mut Vec<Row>) -> Result<()> {
    if !rows.iter().flat_map(|row| &row.sides).any(|side| side.library == Some(library)) {
        return Ok(());
    }
    if let Some(tool) = library.missing_tool() {
        println!("{library:?} is left out, as `{tool}` is not installed.");
        rows.iter_mut().for_each(|row| row.sides.retain(|side| side.library != Some(library)));
        rows.retain(|row| !row.sides.is_empty());
        return Ok(());
    }
    let recording = Recording::make(library, server).await?;
    let sides = rows.iter_mut().flat_map(|row| &mut row.sides);
    sides.filter(|side| side.library == Some(library)).for_each(|side| side.replay(&recording));
    Ok(())
}

async fn measure_all<'a>(options: &Options, plan: &Plan, rows: &'a [Row]) -> Result<Vec<Measured<'a>>> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")?;
    let progress = ProgressBar::new(rows.len() as u64).with_style(style);
    let mut all = Vec::new();
    for row in rows {
        progress.set_message(row.title.clone());
        if progress.is_hidden() {
            eprintln!("{}/{} {:.0?} {}", all.len() + 1, rows.len(), progress.elapsed(), row.title);
        }
        // All clients share one task, which Tokio would otherwise interrupt every 128 reads and writes.
        let outcomes = timeout(ROW_LIMIT, unconstrained(measure::row(options, plan, row))).await;
        all.push(Measured { row, outcomes: outcomes.unwrap_or_else(|late| Err(late.into())) });
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(all)
}

async fn untimed_commands(server: &mut Server) -> Result<Vec<String>> {
    let list = server.connection.call(&["COMMAND", "LIST", "FILTERBY", "MODULE", "cachewall"]).await?;
    let Reply::Array(list) = list else { bail!("COMMAND LIST is not a list") };
    let rows: Vec<_> = rows::headline::rows().into_iter().chain(rows::wide::rows()).collect();
    let timed: Vec<_> = rows.iter().flat_map(|row| row.sides[0].operation.command_names()).collect();
    let mut names: Vec<_> = list.iter().filter_map(Reply::as_str).map(str::to_uppercase).collect();
    names.retain(|name| !timed.contains(&name.trim_start_matches("CW.")));
    names.sort();
    Ok(names)
}
