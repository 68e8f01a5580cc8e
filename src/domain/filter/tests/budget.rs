//! How much memory a filter may take.

use super::*;

const LIMITS: MemoryLimits = MemoryLimits { max_filter_bytes: 800, maxmemory: Some(1000), used_share: 0.75 };

#[test]
fn no_filter_passes_the_setting_however_much_is_free() {
    let limits = MemoryLimits { maxmemory: None, ..LIMITS };
    assert_eq!(limits.allow(800, 800, || false), Ok(()));
    assert_eq!(limits.allow(801, 1, || true), Err(Refusal::TooLarge));
}

#[test]
fn a_filter_may_take_what_is_free_without_asking_about_eviction() {
    assert_eq!(LIMITS.allow(400, 250, || unreachable!()), Ok(()));
    assert_eq!(LIMITS.allow(400, 251, || false), Err(Refusal::NoMemory));
    assert_eq!(MemoryLimits { used_share: 1.5, ..LIMITS }.allow(1, 1, || false), Err(Refusal::NoMemory));
}

#[test]
fn only_a_filter_of_up_to_half_the_memory_pushes_out_other_keys() {
    assert_eq!(LIMITS.allow(500, 300, || true), Ok(()));
    assert_eq!(LIMITS.allow(501, 300, || true), Err(Refusal::NoMemory));
}
