//! What is measured. A row is one piece of work; its sides are the ways to do it, cachewall's first.

mod protection;
mod recipes;
pub mod targets;
pub mod wide;

use crate::trials::{Limit, Trial};
use crate::work::{Operation, Scale};

const MILLION: u64 = 1_000_000;
const USUAL: Scale = Scale { keys: 100_000, value_bytes: 200, batch: 1 };

pub struct Row {
    pub name: String,
    pub title: String,
    pub metric: Metric,
    pub scale: Scale,
    pub sides: Vec<Side>,
    pub replica: bool,
    pub aof: bool,
    /// For a trial's first findings, in their order.
    pub limits: Vec<Limit>,
}

/// The name is made easy to type: `BF.ADD, DEL` becomes `bf-add-del`.
fn row(name: impl AsRef<str>, title: impl Into<String>, scale: Scale, sides: Vec<Side>) -> Row {
    let words: Vec<_> = name.as_ref().split(['.', ',', ' ']).filter(|word| !word.is_empty()).collect();
    let (name, title) = (words.join("-").to_lowercase(), title.into());
    Row { name, title, metric: Metric::Cpu, scale, sides, replica: false, aof: false, limits: Vec::new() }
}

impl Row {
    fn measuring(self, metric: Metric) -> Self {
        Self { metric, ..self }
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
