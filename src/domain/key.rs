//! The identity of a key, for state that is kept beside the keyspace.

use smallvec::SmallVec;

/// A user's bytes, inline up to the length of a UUID in text.
pub type Name = SmallVec<[u8; 40]>;

pub type Db = i32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId {
    pub db: Db,
    pub name: Name,
}

impl KeyId {
    pub fn new(db: Db, name: &[u8]) -> Self {
        Self { db, name: Name::from_slice(name) }
    }

    /// Where this key's value is after `SWAPDB first second`.
    pub fn swapped(&self, first: Db, second: Db) -> Self {
        let db = match self.db {
            db if db == first => second,
            db if db == second => first,
            db => db,
        };
        Self::new(db, &self.name)
    }
}

/// The heap memory behind a name, for `MEMORY USAGE`.
pub fn spilled_bytes(name: &Name) -> usize {
    if name.spilled() { name.capacity() } else { 0 }
}
