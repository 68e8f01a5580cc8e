//! State beside the keyspace.

use std::cell::RefCell;

use super::Ctx;

/// A static that is guarded by the server's own global lock, at no further cost. It is not thread-local,
/// because another module may call our commands from its own thread.
pub struct Global<T>(RefCell<T>);

// SAFETY: the only way in takes a `Ctx`, which exists only under the server's global lock.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// `access` must not open or remove keys: the server would call back into us, and the callback may
    /// want this state too.
    #[inline]
    pub fn with<R>(&self, _: &Ctx, access: impl FnOnce(&mut T) -> R) -> R {
        access(&mut self.0.borrow_mut())
    }
}
