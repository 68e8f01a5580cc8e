//! Whether a filter may turn reads away.
//!
//! A filter that has lost an id would make the cache deny that a row exists. So trust takes the application's
//! word that every id is in, and this node's knowledge that none can have gone missing since the filter was
//! made. It is never stored or replicated, and holds for one generation of the node.
//!
//! A filter that may have lost ids can catch up from its mark. The application reads the epoch, adds the rows
//! after the mark and names that epoch. Whatever could lose one of those adds ends the epoch.

use crate::domain::sequence::{Sequence, drawn_at};
use crate::domain::time::{Instant, Millis};

/// Why a filter may lack an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("it does not exist")]
    Missing,
    #[error("the primary has changed since it was reserved or caught up")]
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
    #[error("{0}; add the rows after its mark, and give the EPOCH that CACHE.INFO showed before them")]
    CatchUp(Doubt),
    #[error("MARK and EPOCH are only for Bloom filters, since the other kinds cannot catch up")]
    CannotCatchUp,
    #[error("EPOCH is for a filter with a mark, and it has none")]
    NoMark,
    #[error("EPOCH is not current, so adds may have been lost; read CACHE.INFO and catch up again")]
    OtherEpoch,
}

/// The application's word that every id is in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Claim {
    pub sets_mark: bool,
    /// The epoch in which it added the rows after the mark.
    pub epoch: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marking {
    /// Its kind cannot catch up.
    Impossible,
    Unmarked,
    Marked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Epoch {
    number: u64,
    generation: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Reserved { generation: u64 },
    Trusted { generation: u64 },
    Doubted(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trust {
    standing: Standing,
    /// Drawn only when it is asked for, so no number is current that this node has not given out.
    epoch: Option<Epoch>,
}

impl Trust {
    pub fn reserved(generation: u64) -> Self {
        Self { standing: Standing::Reserved { generation }, epoch: None }
    }

    pub fn doubted(doubt: Doubt) -> Self {
        Self { standing: Standing::Doubted(doubt), epoch: None }
    }

    #[inline]
    pub fn holds(self, generation: u64) -> bool {
        self.standing == Standing::Trusted { generation }
    }

    pub fn doubt(self, generation: u64) -> Option<Doubt> {
        match self.standing {
            Standing::Reserved { generation: since } | Standing::Trusted { generation: since } => {
                (since != generation).then_some(Doubt::PrimaryChanged)
            }
            Standing::Doubted(doubt) => Some(doubt),
        }
    }

    #[inline]
    pub fn after_adds(self, was_any_refused: bool) -> Self {
        if was_any_refused { Self::doubted(Doubt::RefusedAnAdd) } else { self }
    }

    /// The current epoch, if one has been drawn.
    pub fn epoch(self, generation: u64) -> Option<u64> {
        self.epoch.filter(|epoch| epoch.generation == generation).map(|epoch| epoch.number)
    }

    pub fn with_epoch(self, number: u64, generation: u64) -> Self {
        Self { epoch: Some(Epoch { number, generation }), ..self }
    }

    /// The epoch goes on, so a call that is sent again has the same answer.
    pub fn give(
        self,
        claim: Claim,
        marking: Marking,
        generation: u64,
        is_primary: bool,
    ) -> Result<Self, Denial> {
        if !is_primary {
            return Err(Denial::Replica);
        }
        if marking == Marking::Impossible && (claim.sets_mark || claim.epoch.is_some()) {
            return Err(Denial::CannotCatchUp);
        }
        match (claim.epoch, self.doubt(generation), marking == Marking::Marked) {
            (_, Some(doubt), false) => Err(Denial::Rebuild(doubt)),
            (None, Some(doubt), true) => Err(Denial::CatchUp(doubt)),
            (Some(_), None, false) => Err(Denial::NoMark),
            (Some(_), _, true) if claim.epoch != self.epoch(generation) => Err(Denial::OtherEpoch),
            (None, None, _) | (Some(_), _, true) => {
                Ok(Self { standing: Standing::Trusted { generation }, ..self })
            }
        }
    }
}

/// An epoch is drawn like a fence. But nodes whose clocks are behind a number that they have all seen count on
/// from it in step, and would take each other's epochs for their own. Those add `node_salt`, a random number.
pub fn draw_epoch(numbers: &mut Sequence, now: Instant, node_salt: u32) -> u64 {
    const SALT_RANGE: u64 = 1 << 20;
    let number = numbers.next(now);
    let follows_clock = drawn_at(number) <= now + Millis(1);
    if follows_clock { number } else { number + u64::from(node_salt) % SALT_RANGE }
}
