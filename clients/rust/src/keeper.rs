//! The background task that brings nodes back into use, so that no caller pays for trying them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::net::Router;
use crate::write::Backlog;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A primary that Sentinel has replaced takes writes until it is told, so no error announces the change.
const SENTINEL_POLL: Duration = Duration::from_secs(5);

pub(crate) async fn run(router: Arc<Router>, backlog: Arc<Backlog>) {
    loop {
        if router.is_healthy() && backlog.is_empty() {
            if router.has_sentinel() {
                let _ = timeout(SENTINEL_POLL, router.trouble.notified()).await;
            } else {
                router.trouble.notified().await;
            }
        }
        repair(&router, &backlog).await;
        sleep(RETRY_PAUSE).await;
    }
}

pub(crate) async fn repair(router: &Router, backlog: &Backlog) {
    if let Err(error) = router.discover().await {
        log::debug!("could not find the primaries: {error}");
    }
    router.revive().await;
    backlog.deliver().await;
}
