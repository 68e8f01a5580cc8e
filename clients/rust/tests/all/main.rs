//! What the conformance suite cannot see. One program, since each costs a link.

mod dropping;
mod own_connection;
mod readme;
mod server;
mod settings;

use cachewall_client::{Builder, Cache, LoadError};

use self::server::{PATIENCE, Server};

type Outcome = Result<(), LoadError>;

/// On a busy machine the default time-out would turn any test into one about an outage.
fn builder(server: &Server) -> Builder {
    Cache::builder(server.client()).timeout(PATIENCE).wait(PATIENCE)
}

async fn no_load<T>() -> Result<Option<T>, LoadError> {
    panic!("the database is not asked")
}
