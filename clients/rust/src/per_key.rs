//! State that exists only while callers use its key.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

/// A `T` for each key that is in use.
#[derive(Default)]
pub(crate) struct PerKey<T>(Mutex<HashMap<Vec<u8>, Entry<T>>>);

#[derive(Default)]
struct Entry<T> {
    users: usize,
    value: Arc<T>,
}

pub(crate) struct InUse<'a, T> {
    all: &'a PerKey<T>,
    key: &'a [u8],
    value: Arc<T>,
}

impl<T: Default> PerKey<T> {
    pub fn get<'a>(&'a self, key: &'a [u8]) -> InUse<'a, T> {
        let mut all = self.0.lock();
        let Entry { users, value } = all.entry(key.to_vec()).or_default();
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
        let mut all = self.all.0.lock();
        match all.get_mut(self.key) {
            Some(entry) if entry.users > 1 => entry.users -= 1,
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
        *first.lock() = 7;
        drop(first);
        assert_eq!(*all.get(b"key").lock(), 7);
        drop(second);
        assert!(all.0.lock().is_empty());
    }
}
