//! The stored format.

use std::fmt::Debug;

use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::domain::filter::dump::{self, FIRST, LoadError, seal};

fn seal_unmarked(kind: FilterKind, number: u32, payload: &[u8], stamp: u64) -> Vec<u8> {
    seal(1, kind, number, &[payload], stamp)
}

fn digest<F: Filter>(filter: F) -> u64 {
    xxh3_64(&Image::Whole(filter).dump().flat_map(|(_, chunk)| chunk).collect::<Vec<u8>>())
}

/// If this fails, stored filters and replicas of another version would lose items: raise the format's version.
#[test]
fn hashing_sizing_and_placement_are_frozen() {
    let mut repeats = fill(fill(fill(cuckoo(42, sized(50, 2)), 3000), 40), 40);
    assert!((100..2500).all(|number| repeats.delete(id(&repeats, number))));
    repeats.compact();
    let hash = Hash::of(b"cachewall", 42);
    let found = [
        hash.place,
        hash.pattern,
        digest(fill(bloom(42, 0.01, 100, 2), 5000)),
        digest(fill(bloom(42, 1e-9, 1000, 0), 1000)),
        digest(fill(counting(42, 0.001, 1000), 1000)),
        digest(fill(cuckoo(42, Shape::default()), 5000)),
        digest(repeats),
    ];
    let frozen = [
        0x35adb5df1fe33268,
        0xe1ddff9759db9c4e,
        0x52db5fcca00479c4,
        0x951270db8c8312fa,
        0x10d1ce926a548241,
        0xe6b16505905c58c3,
        0x39d8f88e5ca6d7d4,
    ];
    assert_eq!(found, frozen, "{found:#x?}");
}

#[test]
fn a_dump_loads_in_bounded_chunks_and_can_be_saved_at_any_point() {
    fn check<F: Filter + PartialEq + Debug>(filter: F) {
        let chunks: Vec<_> = Image::Whole(copy(&filter)).dump().collect();
        assert!(chunks.len() > 3 && chunks.iter().all(|(_, chunk)| chunk.len() < 600_000));
        let mut image = load::<F>(chunks[..1].to_vec());
        for (_, chunk) in &chunks[1..] {
            assert!(matches!(image, Image::Partial(_)));
            image = load(image.try_clone().unwrap().dump());
            image.load(chunk).unwrap();
        }
        assert_eq!(image.load(&chunks[1].1), Err(LoadError::Complete));
        assert!(whole(image) == filter);
    }
    check(fill(bloom(1, 0.01, 1_000_000, 0), 1000));
    check(fill(bloom(1, 0.01, 10, 2), 1000));
    check(fill(counting(1, 0.01, 300_000), 1000));
    check(fill(fill(fill(cuckoo(1, sized(10, 2)), 1000), 50), 50));
}

#[test]
fn a_blank_chunk_makes_the_same_empty_filter_but_is_no_stored_value() {
    let filter = bloom(9, 0.001, 5000, 2);
    let chunk = dump::blank::<Bloom>(filter.header());
    assert_eq!(whole(Image::<Bloom>::open(&chunk, &unlimited).unwrap()), filter);
    assert_eq!(Image::<Bloom>::open_stored(&chunk).err(), Some(LoadError::Damaged));
}

#[test]
fn any_damage_to_a_chunk_is_refused() {
    let chunks: Vec<_> =
        Image::Whole(fill(bloom(1, 0.01, 20, 2), 50)).dump().map(|(_, chunk)| chunk).collect();
    let damaged = |chunk: &[u8]| -> Vec<Vec<u8>> {
        let flipped = (0..chunk.len()).map(|at| [&chunk[..at], &[chunk[at] ^ 4], &chunk[at + 1..]].concat());
        flipped.chain((0..chunk.len()).map(|length| chunk[..length].to_vec())).collect()
    };
    assert!(damaged(&chunks[0]).iter().all(|chunk| Image::<Bloom>::open_stored(chunk).is_err()));
    assert_eq!(Image::<Cuckoo>::open_stored(&chunks[0]).err(), Some(LoadError::OtherKind));

    let mut image = Image::<Bloom>::open_stored(&chunks[0]).unwrap();
    assert!(damaged(&chunks[1]).iter().all(|chunk| image.load(chunk).is_err()));
    assert_eq!(image.load(&chunks[2]), Err(LoadError::OutOfOrder(2)));
    let of_another = Image::Whole(fill(bloom(2, 0.01, 20, 2), 50)).chunk(2).unwrap();
    assert_eq!(image.load(&of_another), Err(LoadError::Damaged));
    assert_eq!(image.load(&chunks[1]), Ok(()));
}

#[test]
fn chunks_from_before_and_after_a_cuckoo_add_do_not_fit_together() {
    let before = Image::Whole(fill(cuckoo(1, sized(100, 2)), 50));
    let after = Image::Whole(fill(cuckoo(1, sized(100, 2)), 51));
    let mut image = load::<Cuckoo>(before.dump().take(1));
    assert_eq!(image.load(&after.chunk(2).unwrap()), Err(LoadError::Damaged));
}

#[test]
fn a_header_that_claims_gigabytes_takes_memory_only_as_data_arrives() {
    let header = BloomHeader::new(1, strength(1e-9), MAX_CAPACITY, 0);
    let payload = postcard::to_vec(&(header, false)).unwrap();
    let mut image =
        Image::<Bloom>::open_stored(&seal_unmarked(FilterKind::Bloom, FIRST, &payload, 0)).unwrap();
    assert!(image.bytes() < 1000);
    for chunks in 1..20 {
        image
            .load(&seal_unmarked(FilterKind::Bloom, FIRST + chunks, &vec![0; 512 << 10], image.stamp()))
            .unwrap();
        assert!(image.bytes() <= 8 * chunks as usize * (512 << 10) + 1000);
    }
}

/// A checksum is no secret, so a chunk that passes it may still hold anything.
#[test]
fn well_sealed_nonsense_is_refused_or_harmless() {
    fn check<F: Filter>(filter: F, exercise: fn(&mut F, Hash)) {
        let mut random = SmallRng::seed_from_u64(1);
        let small: Budget = &|total, _| if total < 100_000 { Ok(()) } else { Err(Refusal::TooLarge) };
        let mut accepted = 0;
        for _ in 0..2000 {
            let mut payload = postcard::to_vec(&(filter.header(), false)).unwrap();
            let at = random.random_range(0..payload.len());
            let huge = postcard::to_vec(&(u64::MAX >> random.random_range(0..64))).unwrap();
            payload.splice(at..=at, if random.random() { huge } else { vec![random.random()] });
            let Ok(mut image) = Image::<F>::open(&seal_unmarked(F::KIND, FIRST, &payload, 0), small) else {
                continue;
            };
            let (header, _): (F::Header, bool) = postcard::from_bytes(&payload).unwrap();
            for lines in header.table_lines().unwrap().into_iter().filter(|&lines| lines > 0) {
                let mut data = vec![if random.random() { 0xff } else { 0 }; lines * 64];
                random.clone().fill_bytes(&mut data[..random.random_range(0..=lines * 64)]);
                let _ = image.load(&seal_unmarked(F::KIND, image.chunks() + 1, &data, image.stamp()));
            }
            let mut loaded = whole(image);
            for number in 0..40 {
                let hash = id(&loaded, number / 4);
                assert!(loaded.add(hash, small).is_err() || loaded.contains(hash));
                exercise(&mut loaded, hash);
            }
            accepted += 1;
        }
        assert!(accepted > 50);
    }
    check(fill(bloom(1, 0.01, 10, 2), 50), |filter, _| assert!(filter.items() <= filter.capacity()));
    check(fill(counting(1, 0.01, 10), 5), |filter, hash| _ = filter.delete(hash));
    check(fill(fill(fill(cuckoo(1, sized(10, 2)), 50), 5), 5), |filter, hash| {
        if filter.items() % 3 == 0 && filter.delete(hash) {
            filter.compact();
        }
    });
}
