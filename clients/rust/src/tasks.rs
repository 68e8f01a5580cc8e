//! Work that outlives its caller.

use std::mem::DropGuard;
use std::pin::Pin;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use crate::error::{Error, Result};

/// Background work that shutdown waits for. It can be started from any thread, as `Drop` needs.
#[derive(Clone)]
pub(crate) struct Tasks {
    pub runtime: Handle,
    tracker: TaskTracker,
}

impl Tasks {
    pub fn on_this_runtime() -> Result<Self> {
        let runtime = Handle::try_current().map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self { runtime, tracker: TaskTracker::new() })
    }

    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tracker.spawn_on(task, &self.runtime)
    }

    /// Runs `work` in place, and finishes it in the background if the caller is cancelled.
    pub async fn finish<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        rescued(work, |rest| drop(self.spawn(rest))).await
    }

    pub async fn wait(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}

/// Awaits `work`, and gives what is left of it to `rescue` if this future is dropped first. Unlike a spawned task,
/// it costs no trip through the scheduler.
pub(crate) async fn rescued<F: Future>(work: F, rescue: impl FnOnce(Pin<Box<F>>)) -> F::Output {
    let mut work = DropGuard::new(Box::pin(work), rescue);
    let output = work.as_mut().await;
    DropGuard::dismiss(work);
    output
}
