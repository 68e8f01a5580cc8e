//! When trust begins and ends.

use crate::domain::filter::trust::{Claim, Denial, Doubt, Marking, Trust, draw_epoch};
use crate::domain::sequence::{HIGHEST, Sequence};
use crate::domain::time::{Instant, Millis};

const GENERATION: u64 = 7;
const EPOCH: u64 = 100;
const IN_EPOCH: Claim = Claim { sets_mark: false, epoch: Some(EPOCH) };
const WITH_MARK: Claim = Claim { sets_mark: true, epoch: None };

fn loaded() -> Trust {
    Trust::doubted(Doubt::Loaded).with_epoch(EPOCH, GENERATION)
}

fn give(trust: Trust, generation: u64) -> Result<Trust, Denial> {
    trust.give(Claim::default(), Marking::Unmarked, generation, true)
}

fn trusted() -> Trust {
    give(Trust::reserved(GENERATION), GENERATION).unwrap()
}

#[test]
fn a_reserved_filter_is_trusted_once_the_application_says_so() {
    assert!(!Trust::reserved(GENERATION).holds(GENERATION));
    assert!(trusted().holds(GENERATION) && trusted().after_adds(false).holds(GENERATION));
    assert_eq!(give(trusted(), GENERATION), Ok(trusted()));
}

#[test]
fn a_new_term_or_a_refused_add_ends_trust_and_the_chance_of_it() {
    for trust in [Trust::reserved(GENERATION), trusted()] {
        assert!(!trust.holds(GENERATION + 1) && !trust.after_adds(true).holds(GENERATION));
        assert_eq!(give(trust, GENERATION + 1), Err(Denial::Rebuild(Doubt::PrimaryChanged)));
        assert_eq!(give(trust.after_adds(true), GENERATION), Err(Denial::Rebuild(Doubt::RefusedAnAdd)));
    }
}

#[test]
fn a_filter_that_was_not_reserved_here_cannot_be_trusted() {
    for doubt in [Doubt::Loaded, Doubt::CreatedByAdd] {
        assert_eq!(give(Trust::doubted(doubt), GENERATION), Err(Denial::Rebuild(doubt)));
    }
}

#[test]
fn a_replica_trusts_nothing() {
    assert_eq!(
        Trust::reserved(GENERATION).give(Claim::default(), Marking::Unmarked, GENERATION, false),
        Err(Denial::Replica)
    );
    assert_eq!(loaded().give(IN_EPOCH, Marking::Marked, GENERATION, false), Err(Denial::Replica));
}

#[test]
fn a_marked_filter_catches_up_in_its_epoch_and_can_then_move_its_mark() {
    assert_eq!(
        loaded().give(WITH_MARK, Marking::Marked, GENERATION, true),
        Err(Denial::CatchUp(Doubt::Loaded))
    );
    let caught_up = loaded().after_adds(false).give(IN_EPOCH, Marking::Marked, GENERATION, true).unwrap();
    assert!(caught_up.holds(GENERATION) && !caught_up.holds(GENERATION + 1));
    for claim in [IN_EPOCH, WITH_MARK] {
        assert_eq!(caught_up.give(claim, Marking::Marked, GENERATION, true), Ok(caught_up));
    }
}

#[test]
fn whatever_would_end_trust_ends_the_epoch_of_any_filter() {
    for trust in [loaded(), trusted(), Trust::doubted(Doubt::RefusedAnAdd)] {
        let trust = trust.with_epoch(EPOCH, GENERATION);
        for (later, generation) in [
            (trust, GENERATION + 1),
            (trust.after_adds(true), GENERATION),
            (trust.with_epoch(EPOCH + 1, GENERATION), GENERATION),
        ] {
            assert_ne!(later.epoch(generation), Some(EPOCH));
            assert_eq!(later.give(IN_EPOCH, Marking::Marked, generation, true), Err(Denial::OtherEpoch));
        }
    }
}

#[test]
fn an_epoch_is_no_use_without_a_mark_from_before() {
    let (both, reserved) =
        (Claim { sets_mark: true, ..IN_EPOCH }, Trust::reserved(GENERATION).with_epoch(EPOCH, GENERATION));
    for claim in [IN_EPOCH, both] {
        assert_eq!(
            loaded().give(claim, Marking::Unmarked, GENERATION, true),
            Err(Denial::Rebuild(Doubt::Loaded))
        );
        assert_eq!(reserved.give(claim, Marking::Unmarked, GENERATION, true), Err(Denial::NoMark));
    }
    for claim in [IN_EPOCH, WITH_MARK] {
        assert_eq!(reserved.give(claim, Marking::Impossible, GENERATION, true), Err(Denial::CannotCatchUp));
    }
}

#[test]
fn nodes_that_count_on_from_the_same_number_draw_different_epochs() {
    let now = Instant(1_800_000_000_000);
    assert_eq!(draw_epoch(&mut Sequence::new(), now, 5), Sequence::new().next(now));
    for seen in [Sequence::new().next(now + Millis(60_000)), HIGHEST] {
        let [first, second] = [5, u32::MAX].map(|salt| {
            let mut numbers = Sequence::new();
            numbers.observe(seen);
            [(); 2].map(|()| draw_epoch(&mut numbers, now, salt))
        });
        assert!(first[0] < first[1] && first[1] < second[0] && second[1] <= HIGHEST);
    }
}
