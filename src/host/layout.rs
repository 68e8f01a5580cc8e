//! How a value lies behind the one pointer that the server keeps for it.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use bytemuck::TransparentWrapper;

use super::{Ctx, Str, Value};
use crate::domain::key::{BLOCK_LENGTH_BYTES, Db};

pub struct Layout<T>(Option<Block<T>>);

/// Like `Value::unlinked`, when the block cannot be exchanged for another.
pub type Unlinked = fn(&mut [u8], &Ctx, Db, &Str);

struct Block<T> {
    wrap: fn(Box<[u8]>) -> T,
    peel: fn(T) -> Box<[u8]>,
    unlinked: Unlinked,
}

impl<T> Layout<T> {
    pub const BOXED: Self = Self(None);

    /// For a value that is one block of bytes, which then takes no second allocation. The block's first
    /// `BLOCK_LENGTH_BYTES` are the host's.
    pub const fn block(unlinked: Unlinked) -> Self
    where
        T: TransparentWrapper<Box<[u8]>>,
    {
        Self(Some(Block { wrap: T::wrap, peel: T::peel, unlinked }))
    }

    pub(super) const fn is_boxed(&self) -> bool {
        self.0.is_none()
    }
}

// In all that follows, `raw` must be a live result of `into_raw::<T>`.

pub(super) fn into_raw<T: Value>(value: T) -> *mut c_void {
    let Some(Block { peel, .. }) = T::LAYOUT.0 else { return Box::into_raw(Box::new(value)).cast() };
    let mut block = Some(peel(value))
        .filter(|block| block.len() >= BLOCK_LENGTH_BYTES)
        .unwrap_or_else(|| [0; BLOCK_LENGTH_BYTES].into());
    let length = (block.len() as u64).to_le_bytes();
    block[..BLOCK_LENGTH_BYTES].copy_from_slice(&length[..BLOCK_LENGTH_BYTES]);
    Box::into_raw(block).cast()
}

#[inline]
unsafe fn block(raw: *mut c_void) -> *mut [u8] {
    let mut length = [0; 8];
    // SAFETY: `into_raw` wrote these bytes. No allocation has a length that they cannot hold, a terabyte.
    length[..BLOCK_LENGTH_BYTES].copy_from_slice(unsafe { &*raw.cast::<[u8; BLOCK_LENGTH_BYTES]>() });
    std::ptr::slice_from_raw_parts_mut(raw.cast(), u64::from_le_bytes(length) as usize)
}

/// Takes the value back for good.
#[inline]
pub(super) unsafe fn from_raw<T: Value>(raw: *mut c_void) -> T {
    // SAFETY: this undoes `into_raw`.
    unsafe {
        match T::LAYOUT.0 {
            Some(Block { wrap, .. }) => wrap(Box::from_raw(block(raw))),
            None => *Box::from_raw(raw.cast()),
        }
    }
}

/// A stored value, to read.
pub struct Lent<'a, T>(*mut c_void, Option<ManuallyDrop<T>>, PhantomData<&'a T>);

/// The value must not change or go during `'a`.
#[inline]
pub(super) unsafe fn lend<'a, T: Value>(raw: *mut c_void) -> Lent<'a, T> {
    // SAFETY: the block's second owner is never dropped, and gives only shared access.
    let block = (!T::LAYOUT.is_boxed()).then(|| ManuallyDrop::new(unsafe { from_raw(raw) }));
    Lent(raw, block, PhantomData)
}

impl<T> Deref for Lent<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: without a block, the pointer is that of a `Box<T>` that outlives this.
        self.1.as_deref().unwrap_or_else(|| unsafe { &*self.0.cast() })
    }
}

/// Lends the value out to be changed; nobody else may borrow it. If that moves it, even on the way to a panic,
/// `moved` gets the pointer that replaces `raw`.
#[inline]
pub(super) unsafe fn edit<T: Value, R>(
    raw: *mut c_void,
    change: impl FnOnce(&mut T) -> R,
    moved: impl FnOnce(*mut c_void),
) -> R {
    if T::LAYOUT.is_boxed() {
        // SAFETY: the pointer is that of a `Box<T>`.
        return change(unsafe { &mut *raw.cast() });
    }
    // SAFETY: the guard gives the value up again.
    let mut value = scopeguard::guard(unsafe { from_raw::<T>(raw) }, |value| {
        let new = into_raw(value);
        if new != raw {
            moved(new);
        }
    });
    change(&mut value)
}

/// Nobody else may borrow the value.
pub(super) unsafe fn unlink<T: Value>(raw: *mut c_void, ctx: &Ctx, db: Db, name: &Str) {
    // SAFETY: each arm undoes `into_raw` for the time of the call, and the host's bytes stay out of reach.
    unsafe {
        match T::LAYOUT.0 {
            Some(Block { unlinked, .. }) => {
                unlinked(&mut (&mut *block(raw))[BLOCK_LENGTH_BYTES..], ctx, db, name)
            }
            None => (*raw.cast::<T>()).unlinked(ctx, db, name),
        }
    }
}
