//! An ordered set of millions of small items.
//!
//! `BTreeSet` takes nearly three times the items' own size when they come in order, and a hash table stalls the
//! server when it grows. This takes little more than the items, and no change moves more than one block.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use prefetch_index::prefetch_index;

const MOST_IN_BLOCK: usize = 128;
const GROWTH: usize = 8;

#[derive(Debug)]
pub struct SortedSet<T> {
    /// No block is empty, and each is under a bound that none of its items is below.
    blocks: BTreeMap<T, Vec<T>>,
}

impl<T> Default for SortedSet<T> {
    fn default() -> Self {
        Self { blocks: BTreeMap::new() }
    }
}

impl<T: Ord + Copy> SortedSet<T> {
    /// The least item that is not below `from`.
    pub fn first_from(&self, from: T) -> Option<T> {
        let block = self.blocks.range(..=from).next_back().map(|(_, block)| block);
        let within = block.and_then(|block| block.get(block.partition_point(|item| *item < from)));
        within.or_else(|| self.blocks.range((Excluded(from), Unbounded)).next()?.1.first()).copied()
    }

    /// Gives the items before and after it, if both are at hand.
    pub fn insert(&mut self, item: T) -> Option<[T; 2]> {
        let Some((_, block)) = self.blocks.range_mut(..=item).next_back() else {
            let first = self.blocks.pop_first().map(|(_, block)| block);
            self.blocks.insert(item, first.unwrap_or_default());
            return self.insert(item);
        };
        // A block is rarely in the CPU's cache, and a search would fetch its lines one after another.
        (0..block.len())
            .step_by(64_usize.div_ceil(size_of::<T>()))
            .for_each(|at| prefetch_index(&block[..], at));
        let at = block.binary_search(&item).err()?;
        let neighbours =
            block.get(at.wrapping_sub(1)).zip(block.get(at)).map(|(before, after)| [*before, *after]);
        if block.len() == block.capacity() {
            block.reserve_exact(GROWTH);
        }
        block.insert(at, item);
        if block.len() > MOST_IN_BLOCK {
            let upper = block.split_off(MOST_IN_BLOCK / 2);
            block.shrink_to_fit();
            self.blocks.insert(upper[0], upper);
        }
        neighbours
    }

    /// Gives the item that followed it, if that is at hand.
    pub fn remove(&mut self, item: T) -> Option<T> {
        let (&bound, block) = self.blocks.range_mut(..=item).next_back()?;
        let at = block.binary_search(&item).ok()?;
        block.remove(at);
        let next = block.get(at).copied();
        if block.is_empty() {
            self.blocks.remove(&bound);
        } else if block.capacity() > 2 * block.len() + GROWTH {
            block.shrink_to_fit();
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_answers_as_a_btree_does_and_ends_empty() {
        let (mut rng, mut set, mut model) =
            (SmallRng::seed_from_u64(1), SortedSet::default(), BTreeSet::new());
        for step in 0..200_000 {
            let (item, probe) = (rng.random_range(0..3_000_u32), rng.random_range(0..3_001));
            // It fills up and runs dry, again and again.
            if rng.random_ratio(if step / 20_000 % 2 == 0 { 90 } else { 1 }, 100) {
                set.insert(item);
                model.insert(item);
            } else {
                assert!(set.remove(item).is_none_or(|next| set.first_from(item) == Some(next)));
                model.remove(&item);
            }
            assert_eq!(set.first_from(probe), model.range(probe..).next().copied(), "step {step}");
        }
        model.into_iter().for_each(|item| _ = set.remove(item));
        assert!(set.blocks.is_empty());
    }
}
