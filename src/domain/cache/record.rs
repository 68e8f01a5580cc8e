//! The stored form of an entry. Leases are no part of it, which is why a restart, a failover and RESTORE void them.

use serde::{Deserialize, Serialize};

use super::age::Life;
use super::entry::{Entry, Extra};
use super::packed::Packed;
use super::settling::Cut;
use super::tags::Tags;
use crate::domain::journal::{self, Damaged, Journaled, UNKNOWN_VERSION};
use crate::domain::time::{Instant, Millis};

/// All but the bytes of the value.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record<'a> {
    state: State,
    /// Version 1 has neither of these. The tags of a value that is unchanged stay as they are.
    slide_cut: Option<Cut>,
    tags: &'a [u8],
}

#[derive(Debug, Serialize, Deserialize)]
struct State {
    value: Carried,
    fresh_until: Instant,
    stale: Millis,
    load_time: Millis,
    early: Millis,
    slide: Millis,
    backoff_until: Instant,
    /// Not a valid lease anywhere else: it travels so that later numbers rise past it.
    newest_lease: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Carried {
    Nothing,
    Beside,
    Unchanged,
}

impl Packed {
    /// The change that tells a replica of this entry. With `value_changed`, the value travels beside it.
    pub fn record(&self, value_changed: bool) -> Record<'_> {
        let Entry { life, extra: Extra { slide, slide_cut, backoff_until, newest_lease, .. } } = self.entry();
        let Life { has_value, fresh_until, stale, load_time, early } = life;
        let (value, tags) = match (has_value, value_changed) {
            (false, _) => (Carried::Nothing, self.tags()),
            (true, true) => (Carried::Beside, self.tags()),
            (true, false) => (Carried::Unchanged, Tags::default()),
        };
        let state = State { value, fresh_until, stale, load_time, early, slide, backoff_until, newest_lease };
        Record { state, slide_cut, tags: tags.bytes() }
    }
}

impl Journaled for Packed {
    const TAG: u8 = b'e';
    const VERSION: u8 = 2;

    type Change<'a> = Record<'a>;

    fn read_older(version: u8, record: &[u8]) -> Result<Record<'_>, Damaged> {
        let 1 = version else { return Err(UNKNOWN_VERSION) };
        Ok(Record { state: journal::decode(record)?, slide_cut: None, tags: &[] })
    }

    fn number(record: &Record) -> u64 {
        record.state.newest_lease
    }

    fn apply(&mut self, Record { state, slide_cut, tags }: Record, bytes: &[u8]) -> Result<(), Damaged> {
        let State { value, fresh_until, stale, load_time, early, slide, backoff_until, newest_lease } = state;
        let tags = Tags::checked(tags)?;
        if value != Carried::Beside && !bytes.is_empty() {
            return Err(Damaged("an entry has bytes but no value"));
        }
        if value == Carried::Nothing && stale > Millis::ZERO {
            return Err(Damaged("an absent mark has a stale window"));
        }
        let life = Life { has_value: value != Carried::Nothing, fresh_until, stale, load_time, early };
        let mut entry = Entry {
            life,
            extra: Extra { slide, slide_cut, backoff_until, newest_lease, ..Extra::default() },
        };
        // An AOF replayed by a client loses keys to expiry on the way. A lost value is no absent mark.
        if value == Carried::Unchanged && !self.life().has_value {
            entry.life = Life::default();
        }
        if value == Carried::Unchanged {
            self.update(&entry)
        } else {
            *self = Self::new(&entry, bytes, tags, None)
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(Record, &[u8])) {
        emit(self.record(true), self.value());
    }
}
