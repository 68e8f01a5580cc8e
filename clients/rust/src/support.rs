//! Small tools that know nothing of caching.

use std::collections::HashMap;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::{Cmd, ToRedisArgs};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use crate::error::{Error, Result};

/// The longest duration that the module takes.
pub(crate) const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.min(CENTURY).as_millis() as u64
}

pub(crate) fn require(is_valid: bool, rule: &str) -> Result<()> {
    if is_valid { Ok(()) } else { Err(Error::Invalid(rule.to_owned())) }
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

/// No code of the application's runs under these mutexes, so a poisoned one is still consistent.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
    struct Unfinished<F, R: FnOnce(Pin<Box<F>>)>(Option<(Pin<Box<F>>, R)>);

    impl<F, R: FnOnce(Pin<Box<F>>)> Drop for Unfinished<F, R> {
        fn drop(&mut self) {
            if let Some((rest, rescue)) = self.0.take() {
                rescue(rest);
            }
        }
    }

    let mut unfinished = Unfinished(None);
    let (work, _) = unfinished.0.insert((Box::pin(work), rescue));
    let output = work.await;
    unfinished.0 = None;
    output
}

/// A `T` for each key that is in use.
#[derive(Default)]
pub(crate) struct PerKey<T>(Mutex<HashMap<Vec<u8>, (usize, Arc<T>)>>);

pub(crate) struct InUse<'a, T> {
    all: &'a PerKey<T>,
    key: &'a [u8],
    value: Arc<T>,
}

impl<T: Default> PerKey<T> {
    pub fn get<'a>(&'a self, key: &'a [u8]) -> InUse<'a, T> {
        let mut all = locked(&self.0);
        let (users, value) = all.entry(key.to_vec()).or_default();
        *users += 1;
        InUse { all: self, key, value: value.clone() }
    }
}

impl<T> Deref for InUse<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for InUse<'_, T> {
    fn drop(&mut self) {
        let mut all = locked(&self.all.0);
        match all.get_mut(self.key) {
            Some((users @ 2.., _)) => *users -= 1,
            _ => drop(all.remove(self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_forgotten_with_its_last_user() {
        let all = PerKey::<Mutex<u8>>::default();
        let (first, second) = (all.get(b"key"), all.get(b"key"));
        *locked(&first) = 7;
        drop(first);
        assert_eq!(*locked(&all.get(b"key")), 7);
        drop(second);
        assert!(locked(&all.0).is_empty());
    }
}
