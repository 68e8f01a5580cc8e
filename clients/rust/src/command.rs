//! Commands and their arguments.

use std::time::Duration;

use redis::{Cmd, ToRedisArgs};

/// The longest duration that the module takes.
pub(crate) const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.min(CENTURY).as_millis() as u64
}

pub(crate) fn command(name: &str, key: &[u8], args: impl ToRedisArgs) -> Cmd {
    // Room for the usual options, so that a read grows neither buffer.
    let mut command = Cmd::with_capacity(16, key.len() + 128);
    command.arg(name).arg(key).arg(args);
    command
}

pub(crate) fn owned(names: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Vec<u8>> {
    names.into_iter().map(|name| name.as_ref().to_vec()).collect()
}

/// Unique to one attempt.
pub(crate) fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// `TAGS count tag ...`, or nothing.
pub(crate) fn tags_option(tags: &[Vec<u8>]) -> impl ToRedisArgs {
    (!tags.is_empty()).then_some(("TAGS", tags.len(), tags))
}
