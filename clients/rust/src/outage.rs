//! Which errors mean that a server is down, and not that one call was wrong.

use std::error::Error as StdError;
use std::io;

use redis::RedisError;

use crate::LoadError;

/// Marks a loader's error as an outage of the database, so that it counts for the breaker.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Outage(LoadError);

impl Outage {
    /// Wraps any error, or a message.
    pub fn new(error: impl Into<LoadError>) -> Self {
        Self(error.into())
    }
}

pub(crate) type OutageTest = Box<dyn Fn(&(dyn StdError + 'static)) -> bool + Send + Sync>;

/// How drivers' transient errors begin where they have no `io::Error` as their source. Matching by type would
/// need a dependency on each version of each driver. Only the start counts, as the rest may quote a bad id.
const TRANSIENT_MESSAGES: &[&str] = &[
    // sqlx, SeaORM, deadpool, bb8, r2d2 and tokio-postgres
    "pool timed out",
    "Failed to acquire connection from pool",
    "Timeout occurred while",
    "Timed out in bb8",
    "timed out waiting for connection",
    "connection closed",
    // PostgreSQL
    "canceling statement due to statement timeout",
    "remaining connection slots are reserved",
    "server closed the connection unexpectedly",
    "sorry, too many clients already",
    "terminating connection",
    "the database system is",
    // MySQL, as sqlx shows it: too many connections, shutting down, query time exceeded
    "1040 (",
    "1053 (",
    "3024 (",
];

pub(crate) fn is_database_outage(error: &(dyn StdError + 'static), more: &[OutageTest]) -> bool {
    std::iter::successors(Some(error), |&error| error.source())
        .any(|cause| is_transient(cause) || more.iter().any(|test| test(cause)))
}

fn is_transient(error: &(dyn StdError + 'static)) -> bool {
    use io::ErrorKind::*;
    if let Some(error) = error.downcast_ref::<io::Error>() {
        return matches!(
            error.kind(),
            TimedOut
                | BrokenPipe
                | ConnectionAborted
                | ConnectionRefused
                | ConnectionReset
                | HostUnreachable
                | NetworkDown
                | NetworkUnreachable
                | NotConnected
                | UnexpectedEof
        );
    }
    error.is::<Outage>() || error.is::<tokio::time::error::Elapsed>() || {
        let message = error.to_string();
        let message = message.trim_start_matches("ERROR: ").trim_start_matches("FATAL: ");
        TRANSIENT_MESSAGES.iter().any(|start| message.starts_with(start))
    }
}

pub(crate) fn is_redis_outage(error: &RedisError) -> bool {
    match error.code() {
        Some("READONLY" | "LOADING" | "CLUSTERDOWN" | "MASTERDOWN" | "TRYAGAIN") => true,
        Some("BUSY" | "MISCONF" | "NOREPLICAS" | "UNBLOCKED") => true,
        Some("ERR") => error.detail().is_some_and(|detail| detail.starts_with("max number of clients")),
        Some(_) => false,
        // A refused certificate arrives as invalid data.
        None => error.is_io_error() && io_kind(error) != Some(io::ErrorKind::InvalidData),
    }
}

fn io_kind(error: &RedisError) -> Option<io::ErrorKind> {
    let source = error.source()?.downcast_ref::<std::sync::Arc<dyn StdError + Send + Sync>>()?;
    source.downcast_ref::<io::Error>().map(io::Error::kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn counts(error: impl Into<LoadError>) -> bool {
        is_database_outage(error.into().as_ref(), &[Box::new(|error| error.to_string() == "mine")])
    }

    #[test]
    fn transient_errors_count_for_the_breaker() {
        assert!(counts(io::Error::from(io::ErrorKind::TimedOut)));
        assert!(counts(Error::Load(io::Error::from(io::ErrorKind::ConnectionReset).into())));
        assert!(counts(Outage::new("anything")));
        assert!(counts("FATAL: the database system is starting up"));
        assert!(counts("mine"));
    }

    #[test]
    fn faults_of_one_key_do_not() {
        assert!(!counts("x".parse::<u64>().unwrap_err()));
        assert!(!counts(io::Error::from(io::ErrorKind::NotFound)));
        assert!(!counts(r#"invalid input syntax for type uuid: "pool timed out""#));
    }

    #[test]
    fn a_refused_certificate_is_no_outage_of_redis() {
        assert!(is_redis_outage(&io::Error::from(io::ErrorKind::ConnectionRefused).into()));
        assert!(!is_redis_outage(&io::Error::from(io::ErrorKind::InvalidData).into()));
    }
}
