//! The application's word on how far a filter is complete: every row up to the mark is in it.

/// An id, a time or a log position. Only the application can read it, so marks are never compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark(Box<[u8]>);

impl Mark {
    pub const MAX_BYTES: usize = 256;

    pub fn new(bytes: &[u8]) -> Option<Self> {
        (bytes.len() <= Self::MAX_BYTES).then(|| Self(bytes.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
