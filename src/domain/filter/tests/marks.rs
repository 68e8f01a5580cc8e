//! A mark never reaches a filter ahead of the items that it covers.

use super::*;
use crate::domain::filter::cursor::{Changed, Dumped, advance, chunk_number};
use crate::domain::filter::dump::{self, FIRST, LoadError, MARK, seal};

fn mark(text: &str) -> Mark {
    Mark::new(text.as_bytes()).unwrap()
}

/// The same filter at different times. It has three chunks of tables.
fn holding(items: u64, marked: Option<&str>) -> Image<Bloom> {
    let mut filter = fill(bloom(1, 0.01, 1_000_000, 0), items);
    marked.into_iter().for_each(|text| filter.set_mark(mark(text)));
    Image::Whole(filter)
}

fn marking(image: Image<Bloom>, text: &str) -> Vec<u8> {
    dump::marking::<Bloom>(whole(image).header(), &mark(text))
}

#[test]
fn a_mark_shows_only_with_the_last_chunk_however_often_the_part_is_saved() {
    for text in ["", "100", &"x".repeat(Mark::MAX_BYTES)] {
        let source = holding(100, Some(text));
        let mut image = load::<Bloom>(source.dump().take(1));
        for (_, chunk) in source.dump().skip(1) {
            assert_eq!(image.mark(), None);
            image = load(image.try_clone().unwrap().dump());
            image.load(&chunk).unwrap();
        }
        assert_eq!(image.mark(), Some(&mark(text)));
        assert!(whole(image) == whole(source));
    }
}

#[test]
fn a_dump_keeps_the_mark_that_it_began_with() {
    for first in [None, Some("100")] {
        let (early, late) = (holding(100, first), holding(200, Some("200")));
        let image = load::<Bloom>(early.dump().take(2).chain(late.dump().skip(2)));
        assert_eq!(whole(image).header().mark(), first.map(mark).as_ref());
    }
}

#[test]
fn tables_from_before_a_mark_are_refused() {
    let mut image = load::<Bloom>(holding(200, Some("200")).dump().take(1));
    for early in [holding(199, Some("100")), holding(199, None)] {
        assert_eq!(image.load(&early.chunk(2).unwrap()), Err(LoadError::BehindMark));
    }
}

#[test]
fn a_replicated_mark_is_taken_only_by_a_whole_filter_with_the_same_items() {
    let chunk = marking(holding(200, None), "200");
    for (mut image, error) in [
        (holding(199, Some("100")), LoadError::BehindMark),
        (holding(201, None), LoadError::BehindMark),
        (Image::Whole(fill(bloom(2, 0.01, 1_000_000, 0), 200)), LoadError::Damaged),
        (load(holding(200, None).dump().take(2)), LoadError::OutOfOrder(3)),
    ] {
        let before = image.chunk(FIRST);
        assert_eq!(image.load_as(MARK, &chunk), Err(error));
        assert_eq!(image.chunk(FIRST), before);
    }
    let mut image = holding(200, Some("100"));
    assert_eq!(image.load(&chunk), Err(LoadError::Complete));
    image.load_as(MARK, &chunk).unwrap();
    assert_eq!(image.mark(), Some(&mark("200")));
}

#[test]
fn a_well_sealed_mark_that_is_too_long_or_for_another_kind_is_refused() {
    let (mut image, long) = (holding(0, None), [0; Mark::MAX_BYTES + 1]);
    for payload in [&[&[0; 8][..], &long][..], &[&[0; 7]]] {
        let chunk = seal(2, FilterKind::Bloom, MARK, payload, image.stamp());
        assert_eq!(image.load_as(MARK, &chunk), Err(LoadError::Damaged));
    }
    let payload = postcard::to_vec(&(whole(image).header(), &long[..])).unwrap();
    let opening = seal(2, FilterKind::Bloom, FIRST, &[&payload], 0);
    assert_eq!(Image::<Bloom>::open_stored(&opening).err(), Some(LoadError::Damaged));

    let filter = counting(1, 0.01, 10);
    let chunk = dump::marking::<Counting>(filter.header(), &mark("1"));
    assert_eq!(Image::Whole(filter).load_as(MARK, &chunk), Err(LoadError::Version(2)));
}

/// If this fails, stored marks would not load: raise the format's version.
#[test]
fn the_marked_format_is_frozen() {
    let mut filter = fill(bloom(42, 0.01, 100, 2), 500);
    filter.set_mark(mark("500"));
    let mut bytes = dump::marking::<Bloom>(filter.header(), &mark("501"));
    bytes.extend(Image::Whole(filter).dump().flat_map(|(_, chunk)| chunk));
    assert_eq!(xxhash_rust::xxh3::xxh3_64(&bytes), 0x040722395c20277c);
}

#[test]
fn only_a_dump_that_began_with_a_mark_ends_with_its_epoch() {
    let [unmarked, marked, later] = [None, Some(1), Some(2)].map(|epoch| Dumped { stamp: 9, epoch });
    let step = |iterator, filter| advance(iterator, filter).unwrap().unwrap();
    assert_eq!(chunk_number(step(step(step(0, unmarked), marked), later)), 3);

    let iterator = step(step(0, marked), marked);
    assert!(chunk_number(iterator) == 2 && iterator < 1 << 53);
    for changed in [unmarked, later, Dumped { stamp: 10, ..marked }] {
        assert_eq!(advance(iterator, changed), Err(Changed));
    }
    assert_eq!([-1, u32::MAX.into()].map(|end| advance(end, marked)), [Ok(None); 2]);
}
