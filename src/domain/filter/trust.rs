//! Whether a filter may turn reads away.
//!
//! A filter that has lost an id would make the cache deny that a row exists. So trust takes the application's
//! word that every id is in, and this node's knowledge that none can have gone missing since the filter was
//! made. It is never stored or replicated, and holds for one term of the node.

/// Why a filter may lack an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("it does not exist")]
    Missing,
    #[error("the primary has changed since it was reserved")]
    PrimaryChanged,
    #[error("it was made by an add, not by RESERVE, and may replace one that was lost")]
    CreatedByAdd,
    #[error("it came from a restart, another server, RESTORE, LOADCHUNK or COPY")]
    Loaded,
    #[error("it has refused an add for lack of space")]
    RefusedAnAdd,
}

/// Why CACHE.TRUST is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("this server is a replica")]
    Replica,
    #[error("{0}; RESERVE and fill a new one")]
    Rebuild(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Reserved { term: u64 },
    Trusted { term: u64 },
    Doubted(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trust {
    standing: Standing,
}

impl Trust {
    pub fn reserved(term: u64) -> Self {
        Self { standing: Standing::Reserved { term } }
    }

    pub fn doubted(doubt: Doubt) -> Self {
        Self { standing: Standing::Doubted(doubt) }
    }

    #[inline]
    pub fn holds(self, term: u64) -> bool {
        self.standing == Standing::Trusted { term }
    }

    pub fn doubt(self, term: u64) -> Option<Doubt> {
        match self.standing {
            Standing::Reserved { term: since } | Standing::Trusted { term: since } => {
                (since != term).then_some(Doubt::PrimaryChanged)
            }
            Standing::Doubted(doubt) => Some(doubt),
        }
    }

    #[inline]
    pub fn after_adds(self, was_any_refused: bool) -> Self {
        if was_any_refused { Self::doubted(Doubt::RefusedAnAdd) } else { self }
    }

    /// The application says that every id is in.
    pub fn give(self, term: u64, is_primary: bool) -> Result<Self, Denial> {
        if !is_primary {
            return Err(Denial::Replica);
        }
        match self.doubt(term) {
            Some(doubt) => Err(Denial::Rebuild(doubt)),
            None => Ok(Self { standing: Standing::Trusted { term } }),
        }
    }
}
