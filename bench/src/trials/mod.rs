//! The measurements that have findings of their own, in place of one cost to compare.

mod catch_up;
mod idle;
mod large_value;
mod purge;
mod turns;

use anyhow::Result;

pub use catch_up::Outage;
pub use turns::{CAP, Crowd, Reader};

use crate::measure::Runner;

#[derive(Clone, Copy, PartialEq)]
pub enum Trial {
    /// Readers share a group's places. The operation is: a read that polls, one that blocks, a fill.
    Turns(Crowd),
    /// The operation removes all the prepared keys, while another client pings.
    Purge,
    /// The operation makes the prepared filter trusted again, and shows that it is.
    CatchUp(Outage),
    /// Every client blocks in the operation.
    Idle,
    /// The operation is what every client reads with. Before it may come a plain write, or a miss and the fill they wait for.
    LargeValue,
}

/// One figure of one round.
pub struct Finding {
    pub name: &'static str,
    pub unit: Unit,
    pub value: f64,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Times,
    Share,
    Count,
    Bytes,
}

#[derive(Clone, Copy)]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

impl Unit {
    fn of(self, name: &'static str, value: f64) -> Finding {
        Finding { name, unit: self, value }
    }
}

impl Trial {
    /// A round takes seconds, and one of turns has hundreds of reads already.
    pub fn most_rounds(self) -> usize {
        if matches!(self, Self::Turns(_)) { 1 } else { 3 }
    }

    pub async fn round(self, runner: &mut Runner<'_>) -> Result<Vec<Finding>> {
        match self {
            Self::Turns(crowd) => turns::share_places(runner, crowd).await,
            Self::Purge => purge::beside_pings(runner).await,
            Self::CatchUp(outage) => catch_up::after(runner, outage).await,
            Self::Idle => idle::while_blocked(runner).await,
            Self::LargeValue => large_value::to_many_readers(runner).await,
        }
    }
}
