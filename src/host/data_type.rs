//! The one set of data-type callbacks, generic over the value.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use redis_module::raw::{
    self, RedisModuleIO, RedisModuleKeyOptCtx, RedisModuleString, RedisModuleTypeMethods,
};

use super::context::{log, shielded};
use super::layout::{self, Layout, lend};
use super::replication::{Applier, apply};
use super::{Ctx, Error, Level, OwnedStr, Result, Source, Stored, Str, printable};
use crate::domain::journal::{Journaled, UNKNOWN_VERSION};
use crate::domain::key::{Db, KeyId};

/// A type of the module's that lives under keys. It is `Send` because the server may free it on any thread.
pub trait Value: Stored + Send + 'static {
    const LAYOUT: Layout<Self> = Layout::BOXED;

    fn data_type() -> &'static DataType;

    /// The memory behind the value, beyond its own size.
    fn heap_bytes(&self) -> usize;

    /// About how many allocations freeing takes. The server may leave many to another thread.
    fn allocations(&self) -> usize {
        1
    }

    /// Whether the LFU policies should pass it over, however seldom it is read.
    fn needs_shelter(&self, _: &Ctx) -> bool {
        false
    }

    /// The value was loaded, copied or changed by replication. It may not be under its key yet, and the
    /// context cannot open keys.
    fn arrived(&mut self, _: &Ctx, _: Db, _: &Str, _: Arrival) {}

    /// Follows `arrived` for a copy.
    fn copied_from(&mut self, _original: &Self, _: &Ctx, _: Db) {}

    /// Runs a replicated change, after which `arrived` is called unless it fails.
    fn replaying(&mut self, _: &Ctx, replay: impl FnOnce(&mut Self) -> Result) -> Result {
        replay(self)
    }

    /// The value is leaving its key, to be freed or moved. A flush does not call this. The context cannot
    /// open keys.
    fn unlinked(&mut self, _: &Ctx, _: Db, _: &Str) {}

    /// The server is done with the value. This can run on any thread.
    fn freed(self) {}
}

/// How a value came to be, other than by a command of its own family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// From this node's files or from its primary.
    Followed,
    /// By a slot move or RESTORE.
    Moved,
    Copied,
}

/// A value's type as the server knows it.
pub struct DataType {
    name: &'static CStr,
    version: u8,
    methods: fn() -> RedisModuleTypeMethods,
    /// For a journaled type: its tag, and how to apply one of its changes.
    pub(super) applier: Option<(u8, Applier)>,
    raw: AtomicPtr<raw::RedisModuleType>,
    values: AtomicU64,
}

impl DataType {
    /// `name` has exactly nine characters and is stored with the data, as is `version`.
    pub const fn of<T: Value>(name: &'static CStr, version: u8) -> Self {
        Self {
            name,
            version,
            methods: methods::<T>,
            applier: None,
            raw: AtomicPtr::new(null_mut()),
            values: AtomicU64::new(0),
        }
    }

    pub const fn journaled<T: Value + Journaled>(name: &'static CStr) -> Self {
        Self { applier: Some((T::TAG, apply::<T>)), ..Self::of::<T>(name, T::VERSION) }
    }

    /// How many the server has: under its keys, or waiting to be freed in the background.
    pub fn values(&self) -> u64 {
        self.values.load(Relaxed)
    }

    pub(super) fn raw(&self) -> *mut raw::RedisModuleType {
        self.raw.load(Relaxed)
    }

    pub(super) fn register(&self, ctx: &Ctx) -> Result {
        let (name, version) = (self.name.as_ptr(), self.version.into());
        // SAFETY: the context is that of the load, and the server copies the name and the methods.
        let raw = unsafe { api!(RedisModule_CreateDataType)(ctx.raw, name, version, &mut (self.methods)()) };
        self.raw.store(raw, Relaxed);
        if raw.is_null() {
            Err(Error::new(format!("the type name {:?} is taken", self.name)))
        } else {
            Ok(())
        }
    }
}

// In all of these, the server passes back a pointer that we made from a `T`. Only `free` runs on other threads,
// and only `save` and `rewrite` in a child process, so those three touch no `Global`.
fn methods<T: Value>() -> RedisModuleTypeMethods {
    RedisModuleTypeMethods {
        version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
        rdb_load: Some(load::<T>),
        rdb_save: Some(save::<T>),
        aof_rewrite: Some(rewrite::<T>),
        mem_usage: Some(memory::<T>),
        digest: Some(digest::<T>),
        free: Some(free::<T>),
        free_effort: Some(free_effort::<T>),
        unlink2: Some(unlink::<T>),
        copy2: Some(copy::<T>),
        defrag: Some(defrag::<T>),
        // SAFETY: all zeroes leaves the other callbacks unset.
        ..unsafe { std::mem::zeroed() }
    }
}

/// The server is in the middle of a key's change, so opening one could reach the value a second time.
///
/// # Safety
/// The caller must hold the server's global lock.
unsafe fn enter_without_keys<R>(callback: impl FnOnce(&Ctx) -> R) -> Option<R> {
    // SAFETY: as the caller promised.
    unsafe {
        Ctx::enter_detached(|ctx| {
            ctx.has_open_key.set(true);
            callback(ctx)
        })
    }
}

fn arrive<T: Value>(ctx: &Ctx, value: &mut T, db: Db, name: &Str, arrival: Arrival) {
    value.arrived(ctx, db, name, arrival);
    // Only a snapshot brings a key's frequency along.
    if arrival != Arrival::Followed && value.needs_shelter(ctx) {
        super::frequency::shelter_soon::<T>(ctx, KeyId::new(db, name.bytes()));
    }
}

/// Every value goes to the server this way, and comes back through `free`.
pub(super) fn hand_over<T: Value>(value: T) -> *mut c_void {
    T::data_type().values.fetch_add(1, Relaxed);
    layout::into_raw(value)
}

unsafe extern "C" fn load<T: Value>(io: *mut RedisModuleIO, version: c_int) -> *mut c_void {
    // SAFETY: loading runs under the global lock, and `io` and its key name live for the call.
    let loaded = unsafe {
        let name = api!(RedisModule_GetKeyNameFromIO)(io);
        let (db, name) =
            (api!(RedisModule_GetDbIdFromIO)(io), (!name.is_null()).then(|| Str::from_raw(name)));
        enter_without_keys(|ctx| {
            let version =
                u8::try_from(version).ok().filter(|version| (1..=T::data_type().version).contains(version));
            let mut loaded =
                version.ok_or(UNKNOWN_VERSION).and_then(|version| T::load(version, &mut Source { ctx, io }));
            match (&mut loaded, name) {
                (Ok(value), Some(name)) => {
                    arrive(
                        ctx,
                        value,
                        db,
                        name,
                        if ctx.is_loading() { Arrival::Followed } else { Arrival::Moved },
                    );
                }
                (Ok(_), None) => {}
                (Err(damaged), _) => {
                    let name = printable(name.map_or(&[], Str::bytes));
                    log(Level::Warning, &format!("cannot load the key '{name}': {damaged}"));
                }
            }
            loaded.ok()
        })
    };
    loaded.flatten().map_or(null_mut(), hand_over)
}

// A panic in `save` or `rewrite` is left to abort, as a rule in the child process, since going on would
// replace a good file with a damaged one.
unsafe extern "C" fn save<T: Value>(io: *mut RedisModuleIO, value: *mut c_void) {
    // SAFETY: `value` is a live `T`, and `io` lives for the call.
    unsafe {
        lend::<T>(value)
            .save(&mut |chunk| api!(RedisModule_SaveStringBuffer)(io, chunk.as_ptr().cast(), chunk.len()));
    }
}

unsafe extern "C" fn rewrite<T: Value>(
    io: *mut RedisModuleIO,
    key: *mut RedisModuleString,
    value: *mut c_void,
) {
    // SAFETY: `value` is a live `T`. The format takes a string, then an array of strings and its length.
    unsafe {
        lend::<T>(value).rewrite(&mut |command, arguments| {
            let owned: Vec<_> = arguments.iter().map(|bytes| OwnedStr::new(bytes)).collect();
            let raw: Vec<_> = owned.iter().map(|argument| argument.raw()).collect();
            api!(RedisModule_EmitAOF)(io, command.as_ptr(), c"sv".as_ptr(), key, raw.as_ptr(), raw.len());
        });
    }
}

unsafe extern "C" fn digest<T: Value>(digest: *mut raw::RedisModuleDigest, value: *mut c_void) {
    // SAFETY: `value` is a live `T`, and `digest` lives for the call.
    shielded(|| unsafe {
        let value = lend::<T>(value);
        value.save(&mut |chunk| {
            api!(RedisModule_DigestAddStringBuffer)(digest, chunk.as_ptr().cast(), chunk.len())
        });
        api!(RedisModule_DigestEndSequence)(digest);
    });
}

unsafe extern "C" fn memory<T: Value>(value: *const c_void) -> usize {
    // SAFETY: `value` is a live `T`.
    let heap_bytes = shielded(|| unsafe { lend::<T>(value.cast_mut()) }.heap_bytes());
    heap_bytes.unwrap_or(0) + if T::LAYOUT.is_boxed() { size_of::<T>() } else { 0 }
}

unsafe extern "C" fn free<T: Value>(value: *mut c_void) {
    T::data_type().values.fetch_sub(1, Relaxed);
    // SAFETY: the server frees a value once and is done with it.
    shielded(|| unsafe { layout::from_raw::<T>(value) }.freed());
}

unsafe extern "C" fn free_effort<T: Value>(_: *mut RedisModuleString, value: *const c_void) -> usize {
    // SAFETY: `value` is a live `T`. Zero would mean "always on another thread".
    unsafe { lend::<T>(value.cast_mut()) }.allocations().max(1)
}

unsafe extern "C" fn unlink<T: Value>(key: *mut RedisModuleKeyOptCtx, value: *const c_void) {
    // SAFETY: this runs under the global lock, and `value` is a live `T` that nobody borrows: a `Key` can
    // remove it only through `&mut self`.
    unsafe {
        let (db, name) =
            (api!(RedisModule_GetDbIdFromOptCtx)(key), api!(RedisModule_GetKeyNameFromOptCtx)(key));
        enter_without_keys(|ctx| layout::unlink::<T>(value.cast_mut(), ctx, db, Str::from_raw(name)));
    }
}

unsafe extern "C" fn copy<T: Value>(key: *mut RedisModuleKeyOptCtx, value: *const c_void) -> *mut c_void {
    // SAFETY: COPY runs under the global lock, and `value` is a live `T`.
    let copied = unsafe {
        let (db, name) =
            (api!(RedisModule_GetToDbIdFromOptCtx)(key), api!(RedisModule_GetToKeyNameFromOptCtx)(key));
        enter_without_keys(|ctx| {
            let original = lend::<T>(value.cast_mut());
            let mut copy = original.copy(ctx)?;
            arrive(ctx, &mut copy, db, Str::from_raw(name), Arrival::Copied);
            copy.copied_from(&original, ctx, db);
            Some(copy)
        })
    };
    copied.flatten().map_or(null_mut(), hand_over)
}

unsafe extern "C" fn defrag<T: Value>(
    raw: *mut raw::RedisModuleDefragCtx,
    _: *mut RedisModuleString,
    value: *mut *mut c_void,
) -> c_int {
    // SAFETY: `*value` is a live `T` that nobody borrows, and a Rust value may be moved. At this alignment it
    // comes straight from the server's allocator. Null means that it stays where it is.
    unsafe {
        if align_of::<T>() <= align_of::<usize>() {
            let moved = api!(RedisModule_DefragAlloc)(raw, *value);
            *value = if moved.is_null() { *value } else { moved };
        }
    }
    0
}
