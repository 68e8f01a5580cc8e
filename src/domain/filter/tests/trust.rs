//! When trust begins and ends.

use crate::domain::filter::trust::{Claim, Denial, Doubt, Marking, Trust, draw_epoch};
use crate::domain::sequence::{HIGHEST, Sequence};
use crate::domain::time::{Instant, Millis};

const TERM: u64 = 7;
const EPOCH: u64 = 100;
const IN_EPOCH: Claim = Claim { sets_mark: false, epoch: Some(EPOCH) };
const WITH_MARK: Claim = Claim { sets_mark: true, epoch: None };

fn loaded() -> Trust {
    Trust::doubted(Doubt::Loaded).with_epoch(EPOCH, TERM)
}

fn give(trust: Trust, term: u64) -> Result<Trust, Denial> {
    trust.give(Claim::default(), Marking::Unmarked, term, true)
}

fn trusted() -> Trust {
    give(Trust::reserved(TERM), TERM).unwrap()
}

#[test]
fn a_reserved_filter_is_trusted_once_the_application_says_so() {
    assert!(!Trust::reserved(TERM).holds(TERM));
    assert!(trusted().holds(TERM) && trusted().after_adds(false).holds(TERM));
    assert_eq!(give(trusted(), TERM), Ok(trusted()));
}

#[test]
fn a_new_term_or_a_refused_add_ends_trust_and_the_chance_of_it() {
    for trust in [Trust::reserved(TERM), trusted()] {
        assert!(!trust.holds(TERM + 1) && !trust.after_adds(true).holds(TERM));
        assert_eq!(give(trust, TERM + 1), Err(Denial::Rebuild(Doubt::PrimaryChanged)));
        assert_eq!(give(trust.after_adds(true), TERM), Err(Denial::Rebuild(Doubt::RefusedAnAdd)));
    }
}

#[test]
fn a_filter_that_was_not_reserved_here_cannot_be_trusted() {
    for doubt in [Doubt::Loaded, Doubt::CreatedByAdd] {
        assert_eq!(give(Trust::doubted(doubt), TERM), Err(Denial::Rebuild(doubt)));
    }
}

#[test]
fn a_replica_trusts_nothing() {
    assert_eq!(
        Trust::reserved(TERM).give(Claim::default(), Marking::Unmarked, TERM, false),
        Err(Denial::Replica)
    );
    assert_eq!(loaded().give(IN_EPOCH, Marking::Marked, TERM, false), Err(Denial::Replica));
}

#[test]
fn a_marked_filter_catches_up_in_its_epoch_and_can_then_move_its_mark() {
    assert_eq!(loaded().give(WITH_MARK, Marking::Marked, TERM, true), Err(Denial::CatchUp(Doubt::Loaded)));
    let caught_up = loaded().after_adds(false).give(IN_EPOCH, Marking::Marked, TERM, true).unwrap();
    assert!(caught_up.holds(TERM) && !caught_up.holds(TERM + 1));
    for claim in [IN_EPOCH, WITH_MARK] {
        assert_eq!(caught_up.give(claim, Marking::Marked, TERM, true), Ok(caught_up));
    }
}

#[test]
fn whatever_would_end_trust_ends_the_epoch_of_any_filter() {
    for trust in [loaded(), trusted(), Trust::doubted(Doubt::RefusedAnAdd)] {
        let trust = trust.with_epoch(EPOCH, TERM);
        for (later, term) in
            [(trust, TERM + 1), (trust.after_adds(true), TERM), (trust.with_epoch(EPOCH + 1, TERM), TERM)]
        {
            assert_ne!(later.epoch(term), Some(EPOCH));
            assert_eq!(later.give(IN_EPOCH, Marking::Marked, term, true), Err(Denial::OtherEpoch));
        }
    }
}

#[test]
fn an_epoch_is_no_use_without_a_mark_from_before() {
    let (both, reserved) =
        (Claim { sets_mark: true, ..IN_EPOCH }, Trust::reserved(TERM).with_epoch(EPOCH, TERM));
    for claim in [IN_EPOCH, both] {
        assert_eq!(loaded().give(claim, Marking::Unmarked, TERM, true), Err(Denial::Rebuild(Doubt::Loaded)));
        assert_eq!(reserved.give(claim, Marking::Unmarked, TERM, true), Err(Denial::NoMark));
    }
    for claim in [IN_EPOCH, WITH_MARK] {
        assert_eq!(reserved.give(claim, Marking::Impossible, TERM, true), Err(Denial::CannotCatchUp));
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
