//! The decoder of filters. Whatever header and tables it accepts make a filter that can be used, finds what is
//! added to it, and is the same after saving and loading.
#![no_main]

use arbitrary::Arbitrary;
use cachewall::domain::filter::bloom::Bloom;
use cachewall::domain::filter::counting::Counting;
use cachewall::domain::filter::cuckoo::Cuckoo;
use cachewall::domain::filter::dump::{self, FIRST, Image, MARK};
use cachewall::domain::filter::{Deletable, Filter, Mark, Refusal};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The bytes of a chunk before its payload, and those of its checksum.
const FRAME: (usize, usize) = (9, 8);

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    /// The payload of the first chunk, but for its last byte, which says whether the filter is blank.
    header: &'a [u8],
    /// Repeated to fill the tables.
    content: &'a [u8],
    /// Each is an item and what to do with it.
    calls: &'a [u8],
    /// Tried as the payload of the chunk that moves a mark, and as a mark.
    mark: &'a [u8],
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    run(&input, |bloom: &mut Bloom, _| _ = (bloom.capacity(), bloom.items()));
    run(&input, take_back::<Counting>);
    run(
        &input,
        |cuckoo: &mut Cuckoo, item| if item < 8 { cuckoo.compact() } else { take_back(cuckoo, item) },
    );
});

fn budget(total: u64, _more: u64) -> Result<(), Refusal> {
    if total <= 16 << 10 { Ok(()) } else { Err(Refusal::TooLarge) }
}

/// No fuzzer would find the checksum.
fn seal<F: Filter>(version: u8, number: u32, payload: &[u8], stamp: u64) -> Vec<u8> {
    let body = [&b"CWF"[..], &[version, F::KIND as u8], &number.to_le_bytes(), payload].concat();
    [&body[..], &xxh3_64_with_seed(&body, stamp).to_le_bytes()].concat()
}

fn run<F: Filter>(input: &Input, other_call: impl Fn(&mut F, u8)) {
    _ = Image::<F>::open(input.header, &budget);
    if let Ok(part) = Image::<F>::open(&seal::<F>(2, FIRST, input.header, 0), &budget) {
        assert!(F::CATCHES_UP && part.mark().is_none());
    }
    let opening = |blank| seal::<F>(1, FIRST, &[input.header, &[blank]].concat(), 0);
    let stored = Image::<F>::open_stored(&opening(0));
    let Ok(blank) = Image::<F>::open(&opening(1), &budget) else { return };
    let mut image = stored.expect("what can be made can be stored");
    // The blank filter shows how long each chunk must be.
    for (number, chunk) in blank.dump().skip(1) {
        let content = input.content.iter().copied().cycle().chain(std::iter::repeat(0));
        let payload: Vec<_> = content.take(chunk.len() - FRAME.0 - FRAME.1).collect();
        assert!(image.load(&seal::<F>(1, number, &payload[1..], image.stamp())).is_err());
        image.load(&seal::<F>(1, number, &payload, image.stamp())).unwrap();
    }
    let Image::Whole(filter) = &mut image else { panic!("all chunks are loaded") };
    for call in input.calls.iter().take(100) {
        let (item, hash) = (call / 4, filter.hash(&[call / 4]));
        if call % 4 == 0 {
            other_call(filter, item);
        } else if filter.add(hash, &budget).is_ok() {
            assert!(filter.contains(hash), "an item is missing right after its add");
        }
    }
    if let Some(mark) = Mark::new(input.mark) {
        let chunk = dump::marking::<F>(filter.header(), &mark);
        assert_eq!(image.load_as(MARK, &chunk).is_ok(), F::CATCHES_UP);
        assert_eq!(image.mark(), F::CATCHES_UP.then_some(&mark));
    }
    _ = image.load_as(MARK, &seal::<F>(2, MARK, input.mark, image.stamp()));
    let chunks: Vec<_> = image.dump().collect();
    let mut loaded = Image::<F>::open_stored(&chunks[0].1).unwrap();
    chunks[1..].iter().for_each(|(_, chunk)| loaded.load(chunk).unwrap());
    assert_eq!(loaded.mark(), image.mark());
    assert!(loaded.dump().eq(chunks));
}

fn take_back<F: Deletable>(filter: &mut F, item: u8) {
    let hash = filter.hash(&[item]);
    let count = filter.count(hash);
    assert_eq!(filter.delete(hash), count > 0);
}
