//! When trust begins and ends.

use crate::domain::filter::trust::{Denial, Doubt, Trust};

const TERM: u64 = 7;

fn give(trust: Trust, term: u64) -> Result<Trust, Denial> {
    trust.give(term, true)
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
    assert_eq!(Trust::reserved(TERM).give(TERM, false), Err(Denial::Replica));
}
