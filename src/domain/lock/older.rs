//! The records of a lock in earlier format versions.

use serde::Deserialize;

use super::holder::{Hold, Keeper, Mode};
use super::state::Change;
use crate::domain::journal::{self, Damaged, UNKNOWN_VERSION};
use crate::domain::sequence;
use crate::domain::time::Instant;

#[derive(Deserialize)]
enum Version1 {
    Reset { pinned: bool },
    Held { fence: u64, mode: Mode, holds: u64, deadline: Instant, cap: Option<Instant> },
    Released,
    Lapsed(Instant),
}

pub(super) fn read(version: u8, record: &[u8]) -> Result<Change, Damaged> {
    let 1 = version else { return Err(UNKNOWN_VERSION) };
    Ok(match journal::decode(record)? {
        Version1::Reset { pinned } => Change::Reset { pinned },
        // Its writer stored each renewal of a keep-alive, so the deadline is all that there is to go by.
        Version1::Held { fence, mode, holds, deadline, cap } => {
            let (granted_at, kept) = (sequence::drawn_at(fence), cap.map(|cap| (cap, Keeper::Gone)));
            Change::Held(Hold { fence, mode, holds, granted_at, deadline, kept })
        }
        Version1::Released => Change::Released,
        Version1::Lapsed(now) => Change::Lapsed(now),
    })
}
