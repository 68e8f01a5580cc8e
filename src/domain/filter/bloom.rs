//! A Bloom filter that grows by adding layers, and keeps its error rate however many it has.

use bitvec::order::Lsb0;
use bitvec::view::BitView;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::sizing::{BITS, Geometry};
use super::table::LINE_BYTES;
use super::{
    Budget, Filter, FilterKind, Hash, Header, MAX_CAPACITY, MAX_EXPANSION, Mark, Refusal, Strength, Table,
};

/// Only a filter whose layers are all of one size gets this far. Every look-up reads every layer.
const MAX_LAYERS: u32 = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BloomHeader {
    seed: u64,
    strength: Strength,
    /// Of the first layer.
    capacity: u64,
    /// How much more each layer holds than the one before; 0 if there is never a second.
    expansion: u16,
    layers: u32,
    /// The older layers are full.
    items_in_newest: u64,
    /// A dump has it after the header, so that a filter without one is stored as in version 1.
    #[serde(skip)]
    mark: Option<Mark>,
}

impl BloomHeader {
    pub fn new(seed: u64, strength: Strength, capacity: u64, expansion: u16) -> Self {
        Self { seed, strength, capacity, expansion, layers: 1, items_in_newest: 0, mark: None }
    }

    fn layer(&self, index: u32) -> Option<Layer> {
        let capacity = u64::from(self.expansion).checked_pow(index)?.checked_mul(self.capacity)?;
        // The layers share the rate: 1/2, 1/4, two of 1/16, four of 1/64 and so on, which never add up to 1.
        // Halving it for every layer would do too, but costs each one 1.44 more bits an item than the last.
        let strength = self.strength.halved(match index {
            0 => u32::from(self.expansion > 0),
            _ => 2 + 2 * index.ilog2(),
        });
        Some(Layer { geometry: Geometry::new(&BITS, capacity, strength)?, capacity, strength })
    }
}

impl Header for BloomHeader {
    fn seed(&self) -> u64 {
        self.seed
    }

    /// Bits are only ever set, so adds do not spoil a dump in progress unless they add a layer.
    fn revision(&self) -> u64 {
        self.layers.into()
    }

    fn table_lines(&self) -> Option<Vec<usize>> {
        let max_layers = if self.expansion == 0 { 1 } else { MAX_LAYERS };
        let valid = self.strength.is_valid()
            && (1..=MAX_CAPACITY).contains(&self.capacity)
            && self.expansion <= MAX_EXPANSION
            && (1..=max_layers).contains(&self.layers)
            && self.items_in_newest <= self.layer(self.layers - 1)?.capacity;
        valid.then(|| (0..self.layers).map(|index| Some(self.layer(index)?.geometry.lines)).collect())?
    }

    fn mark(&self) -> Option<&Mark> {
        self.mark.as_ref()
    }

    fn set_mark(&mut self, mark: Mark) {
        self.mark = Some(mark);
    }

    fn progress(&self) -> u64 {
        self.items_in_newest
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Layer {
    geometry: Geometry,
    capacity: u64,
    strength: Strength,
}

/// Whether all the item's bits in its `step`th line are set.
#[inline(always)]
fn has_bits(geometry: Geometry, table: &Table, hash: Hash, step: u32) -> bool {
    let (line, pattern) = geometry.locate(hash, step);
    let bits = table.0[line].0.view_bits::<Lsb0>();
    // No early exit: each bit is a coin toss, and a wrong guess costs more than reading them all.
    geometry.cells(&BITS, pattern).fold(true, |all, bit| all & bits[bit])
}

impl Layer {
    #[inline(always)]
    fn contains(&self, table: &Table, hash: Hash) -> bool {
        // The last line's answer is not branched on, so with one line there is nothing to guess wrong.
        let last = self.geometry.lines_per_item - 1;
        (0..last).all(|step| has_bits(self.geometry, table, hash, step))
            && has_bits(self.geometry, table, hash, last)
    }

    /// The first four bits turn away 15 of 16 absent items. They lie alike in every layer's line, so with
    /// their number fixed they are worked out once for all layers.
    #[inline(always)]
    fn may_contain(&self, table: &Table, hash: Hash) -> bool {
        let glance = Geometry { probes: 4, ..self.geometry };
        self.geometry.probes < glance.probes || has_bits(glance, table, hash, 0)
    }

    /// Says whether any of the item's bits was new.
    #[inline(always)]
    fn insert(&self, table: &mut Table, hash: Hash) -> bool {
        let mut were_set = true;
        for step in 0..self.geometry.lines_per_item {
            let (line, pattern) = self.geometry.locate(hash, step);
            let bits = table.0[line].0.view_bits_mut::<Lsb0>();
            self.geometry.cells(&BITS, pattern).for_each(|bit| were_set &= bits.replace(bit, true));
        }
        !were_set
    }
}

/// One layer, as `BF.DEBUG` shows it.
pub struct LayerInfo {
    pub bytes: usize,
    pub hashes: u32,
    pub capacity: u64,
    pub items: u64,
    pub rate: f64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Bloom {
    header: BloomHeader,
    layers: Vec<Layer>,
    tables: Vec<Table>,
}

impl Bloom {
    pub fn capacity(&self) -> u64 {
        self.layers.iter().map(|layer| layer.capacity).sum()
    }

    pub fn items(&self) -> u64 {
        self.layers().map(|layer| layer.items).sum()
    }

    pub fn expansion(&self) -> Option<u16> {
        Some(self.header.expansion).filter(|&expansion| expansion > 0)
    }

    pub fn layers(&self) -> impl ExactSizeIterator<Item = LayerInfo> {
        self.layers.iter().enumerate().map(|(index, layer)| LayerInfo {
            bytes: layer.geometry.lines * LINE_BYTES,
            hashes: layer.geometry.lines_per_item * layer.geometry.probes,
            capacity: layer.capacity,
            items: if index == self.newest() { self.header.items_in_newest } else { layer.capacity },
            rate: layer.strength.rate(),
        })
    }

    /// The chance that an item which was never added is found, worked out from the bits that are set.
    #[cfg(test)]
    pub(super) fn exact_rate(&self) -> f64 {
        let rates = self.layers.iter().zip(&self.tables).map(|(Layer { geometry, .. }, table)| {
            let fills = table.0.iter().map(|line| line.0.view_bits::<Lsb0>().count_ones() as f64 / 512.0);
            let one_line = fills.map(|fill| fill.powi(geometry.probes as i32)).sum::<f64>();
            (one_line / geometry.lines as f64).powi(geometry.lines_per_item as i32)
        });
        rates.sum()
    }

    fn newest(&self) -> usize {
        self.layers.len() - 1
    }

    /// Whether one of the oldest `layers` has the item.
    fn is_in_oldest(&self, layers: usize, hash: Hash) -> bool {
        let mut newest_first = self.layers[..layers].iter().zip(&self.tables).rev();
        newest_first.any(|(layer, table)| layer.may_contain(table, hash) && layer.contains(table, hash))
    }

    #[cold]
    fn grow(&mut self, budget: Budget) -> Result<(), Refusal> {
        if self.header.expansion == 0 {
            return Err(Refusal::Full);
        }
        if self.header.layers == MAX_LAYERS {
            return Err(Refusal::TooManyTables);
        }
        let layer = self.header.layer(self.header.layers).ok_or(Refusal::TooLarge)?;
        self.tables.push(Table::beside(&self.tables, layer.geometry.lines, budget)?);
        self.layers.push(layer);
        self.header.layers += 1;
        self.header.items_in_newest = 0;
        Ok(())
    }
}

impl Filter for Bloom {
    const KIND: FilterKind = FilterKind::Bloom;
    const CATCHES_UP: bool = true;
    type Header = BloomHeader;

    fn with_tables(header: BloomHeader, tables: Vec<Table>) -> Self {
        let layers = (0..header.layers).filter_map(|index| header.layer(index)).collect();
        Self { header, layers, tables }
    }

    fn header(&self) -> &BloomHeader {
        &self.header
    }

    fn set_mark(&mut self, mark: Mark) {
        self.header.set_mark(mark);
    }

    fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// The first line in every layer, and the others only in the newest, where adds go.
    #[inline(always)]
    fn prefetch(&self, hash: Hash) {
        for (layer, table) in self.layers.iter().zip(&self.tables) {
            prefetch_index(&table.0, layer.geometry.locate(hash, 0).0);
        }
        let geometry = self.layers[self.newest()].geometry;
        for step in 1..geometry.lines_per_item {
            prefetch_index(&self.tables[self.newest()].0, geometry.locate(hash, step).0);
        }
    }

    #[inline(always)]
    fn contains(&self, hash: Hash) -> bool {
        match (&self.layers[..], &self.tables[..]) {
            ([layer], [table]) => layer.contains(table, hash),
            (layers, _) => self.is_in_oldest(layers.len(), hash),
        }
    }

    #[inline(always)]
    fn add(&mut self, hash: Hash, budget: Budget) -> Result<bool, Refusal> {
        let is_full = self.header.items_in_newest == self.layers[self.newest()].capacity;
        let full_layers = self.newest() + usize::from(is_full);
        if full_layers > 0 && self.is_in_oldest(full_layers, hash) {
            return Ok(false);
        }
        if is_full {
            self.grow(budget)?;
        }
        let is_new = self.layers[full_layers].insert(&mut self.tables[full_layers], hash);
        self.header.items_in_newest += u64::from(is_new);
        Ok(is_new)
    }
}
