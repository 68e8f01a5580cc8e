//! How a read knows that it runs inside a loader.

use std::collections::HashSet;
use std::sync::Arc;

use crate::error::{Error, LoadError, Result};
use crate::shared::Shared;

/// One running loader, inside any number of others.
struct Frame {
    cache: Arc<Shared>,
    keys: HashSet<Vec<u8>>,
    outer: Option<Arc<Frame>>,
}

tokio::task_local! {
    static LOADING: Arc<Frame>;
}

/// Runs the loader of `keys`.
pub(super) async fn run_loader<T>(
    cache: &Arc<Shared>,
    keys: impl IntoIterator<Item: AsRef<[u8]>>,
    load: impl Future<Output = Result<T, LoadError>>,
) -> Result<T> {
    let keys = keys.into_iter().map(|key| key.as_ref().to_vec()).collect();
    let frame = Frame { cache: cache.clone(), keys, outer: LOADING.try_with(Arc::clone).ok() };
    LOADING.scope(Arc::new(frame), load).await.map_err(Error::Load)
}

/// Whether a read of `keys` comes from inside a loader. Fails if that loader is the one it would wait for.
pub(super) fn is_nested(cache: &Arc<Shared>, keys: &[impl AsRef<[u8]>]) -> Result<bool> {
    let Ok(inner) = LOADING.try_with(Arc::clone) else { return Ok(false) };
    let frames = std::iter::successors(Some(&*inner), |frame| frame.outer.as_deref());
    for frame in frames.filter(|frame| Arc::ptr_eq(&frame.cache, cache)) {
        if let Some(key) = keys.iter().find(|key| frame.keys.contains(key.as_ref())) {
            return Err(Error::Recursion(String::from_utf8_lossy(key.as_ref()).into_owned()));
        }
    }
    Ok(true)
}
