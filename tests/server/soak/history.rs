//! What the clients saw, and the promises that it must keep.
//!
//! A client only knows that the server acted between its question and the answer, so each check uses the
//! narrowest span that is certain. A failover may lose what WAIT did not confirm, and the checks allow that.

use std::time::Instant;

use super::pages::PARTS;
use super::work::TAGS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Exclusive,
    Read,
    /// Of the key's semaphore, which is apart from its lock.
    Permit,
    /// Exclusive, on a third lock, whose holders rely on KEEPALIVE.
    Kept,
}

impl Mode {
    pub const PERMITS: usize = 2;

    fn most_holders(self) -> usize {
        match self {
            Self::Exclusive | Self::Kept => 1,
            Self::Read => usize::MAX,
            Self::Permit => Self::PERMITS,
        }
    }
}

/// A fence or a lease.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub key: usize,
    pub number: i64,
    pub asked: Instant,
    pub answered: Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct Hold {
    pub grant: Grant,
    pub mode: Mode,
    /// It cannot have ended before this.
    pub until: Instant,
    pub is_confirmed: bool,
    /// RELEASE answered 0 within the ttl.
    pub was_lost: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub grant: Grant,
    /// If its FILL counted, it was running until this, and had not been voided.
    pub sole_until: Option<Instant>,
    pub is_kept_alive: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Served {
    pub key: usize,
    pub version: i64,
    pub is_hit: bool,
    pub asked: Instant,
}

/// A confirmed DEL (strict) or MARKSTALE after the row had reached `version`, or such a purge of a part's tag.
#[derive(Clone, Copy, Debug)]
pub struct Invalidation {
    pub key: usize,
    pub version: i64,
    pub is_strict: bool,
    pub at: Instant,
}

/// A read behind the filter that catches up. The row had been committed if its id is positive.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub key: usize,
    pub id: i64,
    pub was_ruled_out: bool,
}

#[derive(Default)]
pub struct History {
    pub holds: Vec<Hold>,
    pub leases: Vec<Lease>,
    pub served: Vec<Served>,
    pub invalidations: Vec<Invalidation>,
    /// In these two, `key` is a part.
    pub parts_served: Vec<Served>,
    pub tag_purges: Vec<Invalidation>,
    pub lookups: Vec<Lookup>,
    pub catch_ups: usize,
}

impl History {
    pub fn assert_promises_kept(&self) {
        assert!(self.counts().iter().all(|(count, _)| *count > 0), "too little to check: {self}");
        self.assert_no_old_part();
        self.assert_no_row_hidden();
        for key in 0..TAGS.len() {
            for modes in [&[Mode::Exclusive, Mode::Read][..], &[Mode::Permit], &[Mode::Kept]] {
                let is_of_lock = |hold: &&Hold| hold.grant.key == key && modes.contains(&hold.mode);
                let holds: Vec<_> = self.holds.iter().filter(is_of_lock).copied().collect();
                assert_numbers_rise(holds.iter().map(|hold| hold.grant).collect());
                assert_holders_fit(holds);
            }
            let leases: Vec<_> = self.leases.iter().filter(|lease| lease.grant.key == key).copied().collect();
            assert_numbers_rise(leases.iter().map(|lease| lease.grant).collect());
            assert_one_loader(leases);
            assert_no_old_value(key, &self.served, &self.invalidations);
        }
    }

    fn assert_no_old_part(&self) {
        (0..PARTS).for_each(|part| assert_no_old_value(part, &self.parts_served, &self.tag_purges));
    }

    fn assert_no_row_hidden(&self) {
        for Lookup { key, id, was_ruled_out } in &self.lookups {
            assert!(*id <= 0 || !was_ruled_out, "the filter of {} hid the row {id}", TAGS[*key]);
        }
    }

    /// A run in which one of these is 0 has left a promise untried.
    fn counts(&self) -> [(usize, &str); 10] {
        let kept_alive = self.leases.iter().filter(|lease| lease.is_kept_alive && lease.sole_until.is_some());
        [
            (self.holds.iter().filter(|hold| hold.is_confirmed).count(), "confirmed holds"),
            (self.leases.len(), "leases"),
            (kept_alive.count(), "fills by kept-alive leases"),
            (self.served.len(), "values served"),
            (self.invalidations.len(), "confirmed invalidations"),
            (self.parts_served.len(), "tagged parts served"),
            (self.tag_purges.len(), "confirmed tag purges"),
            (self.lookups.iter().filter(|lookup| lookup.id > 0).count(), "real rows looked up"),
            (self.lookups.iter().filter(|lookup| lookup.was_ruled_out).count(), "ids ruled out"),
            (self.catch_ups, "catch-ups"),
        ]
    }
}

fn assert_no_old_value(key: usize, served: &[Served], invalidations: &[Invalidation]) {
    let invalidations = || invalidations.iter().filter(|invalidation| invalidation.key == key);
    let floor = |strict_only: bool| {
        let counted = invalidations().filter(|invalidation| invalidation.is_strict || !strict_only);
        HighWater::of(counted.map(|invalidation| (invalidation.at, invalidation.version)).collect())
    };
    let (for_hits, for_stale) = (floor(false), floor(true));
    for served in served.iter().filter(|served| served.key == key) {
        let oldest = if served.is_hit { &for_hits } else { &for_stale }.before(served.asked);
        assert!(served.version >= oldest, "an old value came back after version {oldest}: {served:?}");
    }
}

/// The highest number so far, over time.
struct HighWater(Vec<(Instant, i64)>);

impl HighWater {
    fn of(mut marks: Vec<(Instant, i64)>) -> Self {
        marks.sort();
        (1..marks.len()).for_each(|index| marks[index].1 = marks[index].1.max(marks[index - 1].1));
        Self(marks)
    }

    fn before(&self, moment: Instant) -> i64 {
        self.0[..self.0.partition_point(|(at, _)| *at < moment)].last().map_or(0, |(_, number)| *number)
    }
}

/// Confirmed or not: the fence is the remedy for a lost grant.
fn assert_numbers_rise(grants: Vec<Grant>) {
    let highest = HighWater::of(grants.iter().map(|grant| (grant.answered, grant.number)).collect());
    for grant in grants {
        assert!(grant.number > highest.before(grant.asked), "a number did not rise: {grant:?}");
    }
}

fn assert_holders_fit(mut holds: Vec<Hold>) {
    holds.retain(|hold| hold.is_confirmed);
    holds.sort_by_key(|hold| hold.grant.answered);
    let mut held: Vec<Hold> = Vec::new();
    for hold in holds {
        assert!(!hold.was_lost, "a confirmed hold was lost: {hold:?}");
        held.push(hold);
        held.retain(|held| held.until > hold.grant.answered);
        assert!(
            held.iter().all(|hold| held.len() <= hold.mode.most_holders()),
            "too many holders: {held:#?}"
        );
    }
}

/// No later lease had arrived while an earlier one was still running.
fn assert_one_loader(mut leases: Vec<Lease>) {
    leases.sort_by_key(|lease| lease.grant.number);
    let mut running_until = None;
    for lease in leases {
        assert!(Some(lease.grant.answered) >= running_until, "a second loader: {lease:?}");
        running_until = running_until.max(lease.sole_until);
    }
}

impl FromIterator<Self> for History {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.holds.extend(part.holds);
            all.leases.extend(part.leases);
            all.served.extend(part.served);
            all.invalidations.extend(part.invalidations);
            all.parts_served.extend(part.parts_served);
            all.tag_purges.extend(part.tag_purges);
            all.lookups.extend(part.lookups);
            all.catch_ups += part.catch_ups;
        }
        all
    }
}

impl std::fmt::Display for History {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let counts = self.counts().map(|(count, what)| format!("{count} {what}")).join(", ");
        write!(
            out,
            "{counts}; {} holds not confirmed by WAIT",
            self.holds.iter().filter(|hold| !hold.is_confirmed).count()
        )
    }
}

/// Each check, on the shortest history that breaks its promise.
mod catches {
    use std::sync::LazyLock;
    use std::time::Duration;

    use super::*;

    fn at(ms: u64) -> Instant {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        *START + Duration::from_millis(ms)
    }

    fn grant(number: i64, ms: u64) -> Grant {
        Grant { key: 0, number, asked: at(ms), answered: at(ms + 1) }
    }

    #[test]
    #[should_panic = "too many holders"]
    fn a_reader_beside_a_writer() {
        let hold = |grant, mode| Hold { grant, mode, until: at(20), is_confirmed: true, was_lost: false };
        assert_holders_fit(vec![hold(grant(1, 0), Mode::Exclusive), hold(grant(2, 10), Mode::Read)]);
    }

    #[test]
    #[should_panic = "did not rise"]
    fn a_repeated_number() {
        assert_numbers_rise(vec![grant(1, 0), grant(1, 10)]);
    }

    #[test]
    #[should_panic = "a second loader"]
    fn a_second_loader() {
        let first = Lease { grant: grant(1, 0), sole_until: Some(at(20)), is_kept_alive: true };
        assert_one_loader(vec![first, Lease { grant: grant(2, 10), sole_until: None, is_kept_alive: false }]);
    }

    #[test]
    #[should_panic = "an old value"]
    fn an_old_value() {
        let invalidations = vec![Invalidation { key: 0, version: 2, is_strict: false, at: at(0) }];
        let served = vec![Served { key: 0, version: 1, is_hit: true, asked: at(10) }];
        assert_no_old_value(0, &served, &invalidations);
    }

    #[test]
    #[should_panic = "an old value"]
    fn a_stale_page_after_a_strict_purge_of_its_tag() {
        let tag_purges = vec![Invalidation { key: PARTS - 1, version: 2, is_strict: true, at: at(0) }];
        let parts_served = vec![Served { key: PARTS - 1, version: 1, is_hit: false, asked: at(10) }];
        History { tag_purges, parts_served, ..History::default() }.assert_no_old_part();
    }

    #[test]
    #[should_panic = "hid the row"]
    fn a_hidden_row() {
        let lookups = vec![Lookup { key: 0, id: 1, was_ruled_out: true }];
        History { lookups, ..History::default() }.assert_no_row_hidden();
    }
}
