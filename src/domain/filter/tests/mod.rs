mod budget;
mod dumps;
mod items;
mod marks;
mod rates;
mod trust;

use super::bloom::{Bloom, BloomHeader};
use super::counting::{Counting, CountingHeader};
use super::cuckoo::{Cuckoo, CuckooHeader, Shape};
use super::dump::Image;
use super::*;

fn strength(rate: f64) -> Strength {
    Strength::for_rate(rate).unwrap()
}

fn bloom(seed: u64, rate: f64, capacity: u64, expansion: u16) -> Bloom {
    Bloom::create(BloomHeader::new(seed, strength(rate), capacity, expansion), &unlimited).unwrap()
}

fn counting(seed: u64, rate: f64, capacity: u64) -> Counting {
    Counting::create(CountingHeader::new(seed, strength(rate), capacity), &unlimited).unwrap()
}

fn cuckoo(seed: u64, shape: Shape) -> Cuckoo {
    Cuckoo::create(CuckooHeader::new(seed, shape), &unlimited).unwrap()
}

fn sized(capacity: u64, expansion: u16) -> Shape {
    Shape { capacity, expansion, ..Shape::default() }
}

fn id(filter: &impl Filter, number: u64) -> Hash {
    filter.hash(&number.to_le_bytes())
}

fn fill<F: Filter>(mut filter: F, items: u64) -> F {
    for number in 0..items {
        filter.add(id(&filter, number), &unlimited).unwrap();
    }
    filter
}

fn copy<F: Filter>(filter: &F) -> F {
    F::assemble(
        filter.header().clone(),
        filter.tables().iter().map(|table| table.try_clone().unwrap()).collect(),
    )
}

fn whole<F: Filter>(image: Image<F>) -> F {
    let Image::Whole(filter) = image else { panic!("the filter is only partly loaded") };
    filter
}

fn load<F: Filter>(chunks: impl IntoIterator<Item = (u32, Vec<u8>)>) -> Image<F> {
    let mut chunks = chunks.into_iter();
    let mut image = Image::open_stored(&chunks.next().unwrap().1).unwrap();
    chunks.for_each(|(_, chunk)| image.load(&chunk).unwrap());
    image
}
