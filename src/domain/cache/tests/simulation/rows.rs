//! The database, which may lag behind its commits, and the oldest version of each row that may still be served.

use std::collections::BTreeMap;

use super::*;

#[derive(Default)]
struct Row {
    /// Each commit is a version, from 1: when queries begin to see it, and whether its purge was strict.
    commits: Vec<(Instant, bool)>,
    settled_at: Instant,
    /// The last fill that counted: its version, and when its writer wanted it gone unless it slides.
    filled: (u64, Instant),
    backoff_until: Instant,
}

#[derive(Default)]
pub struct Rows {
    rows: BTreeMap<u32, Row>,
    pub checked: usize,
}

/// One that the row shares, and one of its own.
pub fn tags_of(key: u32) -> TagList {
    TagList::new([&(key % TAGS).to_be_bytes()[..], &[key as u8]]).unwrap()
}

impl Rows {
    /// The purge that follows has the database's lag as its settle time.
    pub fn commit(&mut self, key: u32, purge: Purge, now: Instant) {
        let row = self.rows.entry(key).or_default();
        row.commits.push((now + purge.settle, !purge.is_soft));
        row.settled_at = row.settled_at.max(now + purge.settle);
    }

    pub fn read(&mut self, key: u32, now: Instant) -> u64 {
        let commits = &self.rows.entry(key).or_default().commits;
        commits.iter().rposition(|(seen_at, _)| *seen_at <= now).map_or(0, |index| index as u64 + 1)
    }

    pub fn filled(&mut self, key: u32, version: u64, age: Age, now: Instant) {
        let end = if age.sliding { Instant::NEVER } else { now + age.fresh + age.stale };
        self.rows.entry(key).or_default().filled = (version, end);
    }

    pub fn back_off(&mut self, key: u32, until: Instant) {
        self.rows.entry(key).or_default().backoff_until = until;
    }

    pub fn is_backing_off(&self, key: u32, now: Instant) -> bool {
        self.rows.get(&key).is_some_and(|row| now < row.backoff_until)
    }

    pub fn assert_not_old(&mut self, key: u32, status: Status, value: Option<Vec<u8>>, now: Instant) {
        let may_be_stale = match status {
            Status::Hit | Status::Absent => false,
            Status::Stale | Status::Refresh => true,
            _ => return,
        };
        let Row { commits, settled_at, filled: (version, end), .. } = &self.rows[&key];
        assert!(value.is_none_or(|value| value == version.to_be_bytes()), "not the value of the last fill");
        assert!(now < *end, "a value outlived its age");
        if *settled_at <= now {
            let oldest = commits
                .iter()
                .rposition(|(_, is_strict)| *is_strict || !may_be_stale)
                .map_or(0, |index| index + 1);
            assert!(*version >= oldest as u64, "an old value came back");
            self.checked += 1;
        }
    }
}
