//! One stored form for entries, locks, latches and rate limits: a value is the list of changes that
//! rebuilds it. RDB, DUMP, AOF, replication, COPY and DEBUG DIGEST all carry these changes, so one decoder
//! validates whatever reaches a value from outside.
//!
//! A change is a small record (postcard) and, beside it, the user's bytes that it is about: a value or a
//! token. Records hold results such as deadlines and fences, never requests, so a replica decides nothing.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::time::Instant;

/// The format of every record. A change to any `Change` type needs a new version and a migration.
pub const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("damaged data: {0}")]
pub struct Damaged(pub &'static str);

pub trait Journaled: Default {
    /// Tells the types apart where a change travels alone.
    const TAG: u8;

    type Change: Serialize + DeserializeOwned;

    /// Applies a change, or refuses it and leaves the value as it was.
    fn apply(&mut self, change: Self::Change, bytes: &[u8]) -> Result<(), Damaged>;

    /// Emits the changes that rebuild this value from its default, in an order that depends only on the value.
    fn snapshot(&self, emit: &mut dyn FnMut(Self::Change, &[u8]));
}

/// What precedes a change that travels alone, in the replication stream or the AOF.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Envelope {
    version: u8,
    pub tag: u8,
    /// The key's expiry after the change; `None` leaves it as it is.
    pub expiry: Option<Instant>,
}

impl Envelope {
    pub fn seal<T: Journaled>(change: &T::Change, expiry: Option<Instant>) -> Record {
        encode(&(Self { version: VERSION, tag: T::TAG, expiry }, change))
    }

    /// Splits a record into its envelope and the encoded change.
    pub fn open(record: &[u8]) -> Result<(Self, &[u8]), Damaged> {
        if record.first() != Some(&VERSION) {
            return Err(Damaged("unknown format version"));
        }
        postcard::take_from_bytes(record).map_err(|_| UNREADABLE)
    }
}

const UNREADABLE: Damaged = Damaged("unreadable record");

/// Holds any record without an allocation.
pub type Record = SmallVec<[u8; 96]>;

pub fn encode(change: &impl Serialize) -> Record {
    let mut record = Record::from_buf([0; 96]);
    let length = postcard::to_slice(change, &mut record).expect("a record is a few integers").len();
    record.truncate(length);
    record
}

/// Decodes a change and applies it.
pub fn replay<T: Journaled>(value: &mut T, record: &[u8], bytes: &[u8]) -> Result<(), Damaged> {
    match postcard::take_from_bytes(record) {
        Ok((change, [])) => value.apply(change, bytes),
        _ => Err(UNREADABLE),
    }
}

/// The stored form of a value, by which tests compare two of them.
#[cfg(test)]
pub fn stored<T: Journaled>(value: &T) -> Vec<(Record, Vec<u8>)> {
    let mut changes = Vec::new();
    value.snapshot(&mut |change, bytes| changes.push((encode(&change), bytes.to_vec())));
    changes
}
