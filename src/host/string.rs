//! The server's strings, borrowed and owned.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};

use redis_module::raw::RedisModuleString;

use super::API_OK;

/// An argument or key name: arbitrary bytes that stay in the server's memory.
///
/// It is a cell because the server counts references in it, without a lock, while we borrow it. That also keeps
/// a borrow from reaching another thread.
#[repr(transparent)]
pub struct Str(UnsafeCell<RedisModuleString>);

impl Str {
    /// # Safety
    /// `raw` must be a string of the server's that lives for `'a`.
    pub(super) unsafe fn from_raw<'a>(raw: *const RedisModuleString) -> &'a Self {
        // SAFETY: `Str` is a transparent wrapper, and the caller vouches for the lifetime.
        unsafe { &*raw.cast() }
    }

    /// # Safety
    /// `argv` must be null or point to `argc` strings that live for `'a`.
    pub(super) unsafe fn slice<'a>(argv: *mut *mut RedisModuleString, argc: i32) -> &'a [&'a Self] {
        // SAFETY: a reference to `Str` has the layout of a pointer to a string.
        if argv.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(argv.cast(), argc as usize) } }
    }

    pub(super) fn raw(&self) -> *mut RedisModuleString {
        self.0.get()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let mut length = 0;
        // SAFETY: the server does not change a string that it has lent out.
        unsafe {
            std::slice::from_raw_parts(api!(RedisModule_StringPtrLen)(self.raw(), &mut length).cast(), length)
        }
    }

    /// Whether this is `word`, in any letter case.
    pub fn is(&self, word: &str) -> bool {
        self.bytes().eq_ignore_ascii_case(word.as_bytes())
    }

    /// Parses exactly as the server's own commands do.
    pub fn to_i64(&self) -> Option<i64> {
        let mut number = 0;
        // SAFETY: the string is live.
        (unsafe { api!(RedisModule_StringToLongLong)(self.raw(), &mut number) } == API_OK).then_some(number)
    }

    /// Parses exactly as the server's own commands do.
    pub fn to_f64(&self) -> Option<f64> {
        let mut number = 0.0;
        // SAFETY: the string is live.
        (unsafe { api!(RedisModule_StringToDouble)(self.raw(), &mut number) } == API_OK).then_some(number)
    }
}

impl AsRef<[u8]> for Str {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

pub struct OwnedStr(NonNull<RedisModuleString>);

impl OwnedStr {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the bytes are copied, and a string without a context is the caller's to free. The server
        // never returns null here.
        Self(unsafe {
            NonNull::new_unchecked(api!(RedisModule_CreateString)(
                null_mut(),
                bytes.as_ptr().cast(),
                bytes.len(),
            ))
        })
    }

    /// # Safety
    /// `raw` must be null or a string that the caller has to free.
    pub(super) unsafe fn adopt(raw: *mut RedisModuleString) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }
}

impl Deref for OwnedStr {
    type Target = Str;

    fn deref(&self) -> &Str {
        // SAFETY: the string lives until `self` is dropped.
        unsafe { Str::from_raw(self.0.as_ptr()) }
    }
}

impl Drop for OwnedStr {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `self` had.
        unsafe { api!(RedisModule_FreeString)(null_mut(), self.0.as_ptr()) }
    }
}
