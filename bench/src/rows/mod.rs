//! What is measured. A row is one piece of work; its sides are the ways to do it, cachewall's first.

mod filters;
pub mod headline;
mod options;
mod protection;
mod recipes;
pub mod wide;

use crate::library::Library;
use crate::recording::Recording;
use crate::trials::{Limit, Trial};
use crate::work::{Operation, Scale};

const MILLION: u64 = 1_000_000;
const USUAL: Scale = Scale { keys: 100_000, value_bytes: 200, batch: 1 };
const FEW: Scale = Scale { keys: 10_000, ..USUAL };

pub struct Row {
    pub name: String,
    pub title: String,
    pub metric: Metric,
    pub scale: Scale,
    pub sides: Vec<Side>,
    pub replica: bool,
    pub aof: bool,
    pub io_threads: u8,
    /// For a trial's first findings, in their order.
    pub limits: Vec<Limit>,
}

/// The name is made easy to type: `BF.ADD, DEL` becomes `bf-add-del`.
fn row(name: impl AsRef<str>, title: impl Into<String>, scale: Scale, sides: Vec<Side>) -> Row {
    let words: Vec<_> = name.as_ref().split(['.', ',', ' ']).filter(|word| !word.is_empty()).collect();
    let (name, title) = (words.join("-").to_lowercase(), title.into());
    Row {
        name,
        title,
        metric: Metric::Cpu,
        scale,
        sides,
        replica: true,
        aof: false,
        io_threads: 1,
        limits: Vec::new(),
    }
}

impl Row {
    fn measuring(self, metric: Metric) -> Self {
        // A replica's backlog would count as the keys' memory, and it has no part in a snapshot.
        let replica = self.replica && !matches!(metric, Metric::Memory | Metric::Save | Metric::Load);
        Self { metric, replica, ..self }
    }

    fn alone(self) -> Self {
        Self { replica: false, ..self }
    }

    fn trying(self, trial: Trial, limits: &[Limit]) -> Self {
        Self { limits: limits.into(), ..self.measuring(Metric::Trial(trial)) }
    }

    /// Has another build do cachewall's work too.
    pub fn add_other_build(&mut self) {
        self.sides.push(self.sides[0].clone().on(Module::OtherBuild).named("other build"));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    /// Server CPU per pipelined operation.
    Cpu,
    /// Server CPU per pipelined removal of prepared keys. The operation is: remove, then put back, which is not timed.
    Removal,
    /// Server CPU and time per operation, when a library's program does the named work.
    EndToEnd(&'static str),
    /// Time per change of holder. The operation is: acquire, release.
    HandOff,
    /// Median time from a fill to a waiter's reply. The operation is: miss, fill, a waiter's read.
    FillToReply,
    /// Memory per prepared key.
    Memory,
    /// Server CPU to save the prepared keys.
    Save,
    /// Server CPU to load them.
    Load,
    Trial(Trial),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Module {
    Cachewall,
    OtherBuild,
    RedisBloom,
    ValkeyBloom,
    RedisCell,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// cachewall is at least this many times as fast as the side.
    Speed(f64),
    /// cachewall takes at most this many bytes more than the side.
    ExtraBytes(f64),
}

/// How often a preparing operation runs, numbered from 0.
#[derive(Clone, Copy)]
pub enum Repeat {
    Once,
    PerKey,
    PerStockBatch,
}

#[derive(Clone)]
pub struct Side {
    pub name: String,
    pub module: Option<Module>,
    /// Whose recorded commands the operations name, or whose program does the work.
    pub library: Option<Library>,
    by_sha: bool,
    pub preparation: Vec<(Repeat, Operation)>,
    pub operation: Operation,
    /// Connections in the measurements that do not pipeline.
    pub clients: usize,
    /// In place of the row's number of keys.
    pub keys: Option<u64>,
    pub target: Option<Target>,
}

/// A side that needs no module.
fn plain(name: &str, operation: Operation) -> Side {
    Side {
        name: name.into(),
        module: None,
        library: None,
        by_sha: false,
        preparation: Vec::new(),
        operation,
        clients: 50,
        keys: None,
        target: None,
    }
}

fn cachewall(operation: Operation) -> Side {
    plain("cachewall", operation).on(Module::Cachewall)
}

impl Side {
    /// Puts the library's commands in the place of their names.
    pub fn replay(&mut self, recording: &Recording) {
        let prepared = self.preparation.iter_mut().map(|(_, operation)| operation);
        for operation in prepared.chain([&mut self.operation]) {
            operation.replay(|name| recording.command(name, self.by_sha));
        }
        let scripts = recording.scripts.iter().map(|script| (Repeat::Once, Operation::load_script(script)));
        self.preparation.splice(..0, scripts);
    }

    /// rockscache sends each script whole. This shows how much of its cost that is.
    fn by_sha(self) -> Self {
        Self { by_sha: true, ..self }.named("its scripts by EVALSHA")
    }

    fn on(self, module: Module) -> Self {
        Self { module: Some(module), ..self }
    }

    fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    fn after(mut self, repeat: Repeat, operation: Operation) -> Self {
        self.preparation.push((repeat, operation));
        self
    }

    fn clients(self, clients: usize) -> Self {
        Self { clients, ..self }
    }

    fn target(self, speed: f64) -> Self {
        Self { target: Some(Target::Speed(speed)), ..self }
    }
}

/// `5000000` as `5M`.
fn short(number: u64) -> String {
    match number {
        1_000_000.. => format!("{}M", number / 1_000_000),
        1_000.. => format!("{}k", number / 1_000),
        _ => number.to_string(),
    }
}
