//! One stored form for entries, locks, latches and rate limits: a value is the list of changes that
//! rebuilds it. RDB, DUMP, AOF, replication, COPY and DEBUG DIGEST all carry these changes, so one decoder
//! validates whatever reaches a value from outside.
//!
//! A change is a small record (postcard) and, beside it, the user's bytes that it is about: a value or a
//! token. Records hold results such as deadlines and fences, never requests, so a replica decides nothing.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("damaged data: {0}")]
pub struct Damaged(pub &'static str);

pub const UNKNOWN_VERSION: Damaged = Damaged("its format version is unknown to this release");
const UNREADABLE: Damaged = Damaged("unreadable record");

pub trait Journaled: Default + 'static {
    /// Tells the types apart where a change travels alone.
    const TAG: u8;

    /// Any change to `Change` needs a new one, and `read_older` for the last.
    const VERSION: u8;

    type Change<'a>: Serialize + Deserialize<'a>;

    /// Reads a record of another version than `VERSION`.
    fn read_older(_version: u8, _record: &[u8]) -> Result<Self::Change<'_>, Damaged> {
        Err(UNKNOWN_VERSION)
    }

    /// The lease or fence that a change brings along, or 0.
    fn number(_: &Self::Change<'_>) -> u64 {
        0
    }

    /// Applies a change, or refuses it and leaves the value as it was.
    fn apply(&mut self, change: Self::Change<'_>, bytes: &[u8]) -> Result<(), Damaged>;

    /// Emits the changes that rebuild this value from its default, in an order that depends only on the value.
    fn snapshot(&self, emit: &mut dyn FnMut(Self::Change<'_>, &[u8]));
}

/// What precedes a change that travels alone, in the replication stream or the AOF.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub version: u8,
    pub tag: u8,
    /// The key's expiry after the change; `None` leaves it as it is.
    pub expiry: Option<Instant>,
}

impl Envelope {
    pub fn seal<T: Journaled>(change: &T::Change<'_>, expiry: Option<Instant>) -> Record {
        encode(&(Self { version: T::VERSION, tag: T::TAG, expiry }, change))
    }

    /// Splits a record into its envelope and the encoded change.
    pub fn open(record: &[u8]) -> Result<(Self, &[u8]), Damaged> {
        postcard::take_from_bytes(record).map_err(|_| UNREADABLE)
    }
}

/// What befalls a key of any type. DEL and PEXPIREAT would say the same, but a server may have them renamed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum KeyChange {
    Removed,
    Expires(Instant),
}

impl KeyChange {
    pub const TAG: u8 = b'k';
    const VERSION: u8 = 1;

    pub fn seal(self) -> Record {
        encode(&(Envelope { version: Self::VERSION, tag: Self::TAG, expiry: None }, self))
    }

    pub fn read(version: u8, record: &[u8]) -> Result<Self, Damaged> {
        if version == Self::VERSION { decode(record) } else { Err(UNKNOWN_VERSION) }
    }
}

/// Holds the usual record without an allocation.
pub type Record = SmallVec<u8, 96>;

pub fn encode(change: &impl Serialize) -> Record {
    let mut record = Record::from([0; 96]);
    match postcard::to_slice(change, &mut record).map(|written| written.len()) {
        Ok(length) => record.truncate(length),
        Err(_) => record = postcard::to_vec(change).expect("a record is numbers and bytes").into(),
    }
    record
}

pub fn decode<'a, T: Deserialize<'a>>(record: &'a [u8]) -> Result<T, Damaged> {
    match postcard::take_from_bytes(record) {
        Ok((change, [])) => Ok(change),
        _ => Err(UNREADABLE),
    }
}

/// How the records of one source are read.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub version: u8,
    /// The highest lease or fence that is believed.
    pub highest_number: u64,
}

impl Reader {
    /// Decodes a change and applies it.
    pub fn replay<T: Journaled>(self, value: &mut T, record: &[u8], bytes: &[u8]) -> Result<(), Damaged> {
        let change =
            if self.version == T::VERSION { decode(record)? } else { T::read_older(self.version, record)? };
        if T::number(&change) > self.highest_number {
            return Err(Damaged("a lease or fence lies too far ahead of this server's clock"));
        }
        value.apply(change, bytes)
    }
}

/// What a replica does with a change.
#[cfg(test)]
pub fn follow<T: Journaled>(value: &mut T, change: &T::Change<'_>, bytes: &[u8]) -> Result<(), Damaged> {
    let reader = Reader { version: T::VERSION, highest_number: super::sequence::HIGHEST };
    reader.replay(value, &encode(change), bytes)
}

/// The stored form of a value, by which tests compare two of them.
#[cfg(test)]
pub fn stored<T: Journaled>(value: &T) -> Vec<(Record, Vec<u8>)> {
    let mut changes = Vec::new();
    value.snapshot(&mut |change, bytes| changes.push((encode(&change), bytes.to_vec())));
    changes
}
