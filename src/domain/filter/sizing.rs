//! How large a blocked Bloom table must be, and where an item's cells lie in it.
//!
//! An item has a few cells (bits or counters) in each of a few cache lines. Lines fill unevenly, which costs
//! more memory the more cells an item has in one line, so low error rates take more lines instead. Most
//! absent items are turned away by the first.

use serde::{Deserialize, Serialize};

use super::hash::{Hash, scale};
use super::table::{self, LINE_BYTES};

/// The lowest error rate that can be asked for, well above what 128 bits of hash can tell apart.
pub const MIN_RATE: f64 = 1e-20;
/// Higher rates are treated as this one.
const MAX_RATE: f64 = 0.25;
/// A table is built this much stronger than asked, so that a measurement of its rate stays under the promise.
const MARGIN: f64 = 1.025;
const ONE_BIT: u32 = 256;

/// An error rate as `-log2(rate)`, in 256ths of a bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strength(u32);

impl Strength {
    /// The only floating point that shapes a filter. It runs once, on the primary, and the result is stored.
    pub fn for_rate(rate: f64) -> Option<Self> {
        let bits = -rate.min(MAX_RATE).log2() * MARGIN;
        (MIN_RATE..1.0).contains(&rate).then(|| Self((bits * f64::from(ONE_BIT)).ceil() as u32))
    }

    /// The rate that a full table of this strength is expected to have.
    pub fn rate(self) -> f64 {
        (-f64::from(self.0) / f64::from(ONE_BIT)).exp2()
    }

    pub(super) fn is_valid(self) -> bool {
        (2 * ONE_BIT..=70 * ONE_BIT).contains(&self.0)
    }

    pub(super) fn halved(self, times: u32) -> Self {
        Self(self.0 + times * ONE_BIT)
    }
}

/// What a line is divided into.
pub(super) struct Cells {
    per_line: u32,
    /// The most cells that an item has in one line.
    max_probes: u32,
    /// A line of strength `s` needs `s * (1.44 + s * crowding / 10,000)` cells an item: the classic figure,
    /// plus a fit to the exact formula for uneven lines.
    crowding: u32,
}

pub(super) const BITS: Cells = Cells { per_line: 512, max_probes: 7, crowding: 85 };
pub(super) const NIBBLES: Cells = Cells { per_line: 128, max_probes: 4, crowding: 220 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Geometry {
    pub lines: usize,
    pub lines_per_item: u32,
    /// An item's cells in each of its lines.
    pub probes: u32,
}

impl Geometry {
    pub fn new(cells: &Cells, capacity: u64, strength: Strength) -> Option<Self> {
        let lines_per_item = strength.0.div_ceil((cells.max_probes + 1) * ONE_BIT);
        let per_line = strength.0.div_ceil(lines_per_item);
        let probes = ((per_line + ONE_BIT / 2) / ONE_BIT).min(cells.max_probes);
        let cost = u128::from(strength.0) * u128::from(14_400 + per_line * cells.crowding / ONE_BIT);
        let count = padded(capacity, strength) * cost / u128::from(10_000 * ONE_BIT);
        let lines = table::lines_for((count + 1) * LINE_BYTES as u128 / u128::from(cells.per_line))?;
        Some(Self { lines, lines_per_item, probes })
    }

    /// The item's `step`th line, and the word that chooses its cells there.
    #[inline]
    pub fn locate(self, hash: Hash, step: u32) -> (usize, u64) {
        let hash = if step == 0 { hash } else { hash.nth(step.into()) };
        (scale(hash.place, self.lines), hash.pattern)
    }

    #[inline]
    pub fn cells(self, cells: &Cells, pattern: u64) -> impl Iterator<Item = usize> + use<> {
        let (width, mask) = (cells.per_line.ilog2(), cells.per_line as usize - 1);
        (0..self.probes).map(move |probe| (pattern >> (probe * width)) as usize & mask)
    }

    /// How many cells are in use when the table has reached its rate.
    pub fn cells_when_full(self, cells: &Cells, capacity: u64, strength: Strength) -> u64 {
        let (per_line, probes) = (u128::from(cells.per_line), u128::from(self.probes));
        let all = self.lines as u128 * per_line;
        // Probes of one item that fall on the same cell count once.
        let hits = padded(capacity, strength) * u128::from(self.lines_per_item) * probes;
        let hits = hits * (2 * per_line + 1 - probes) / (2 * per_line);
        // all * (1 - exp(-hits / all)), by its Padé approximant.
        (12 * hits * all / (12 * all + 6 * hits + hits * hits / all)) as u64
    }
}

/// The items to size for. Small tables vary most by chance, and an item that is a false positive when it is
/// added is not counted, so that each counted item sets more bits than the average.
fn padded(capacity: u64, strength: Strength) -> u128 {
    let uncounted = capacity.checked_shr(strength.0 / ONE_BIT + 1).unwrap_or(0);
    u128::from(capacity) + u128::from(3 * capacity.isqrt() + 1) + u128::from(uncounted)
}
