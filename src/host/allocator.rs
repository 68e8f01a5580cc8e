//! Routes all allocation through the server, so that it counts toward `maxmemory`.
//!
//! Unlike the binding's allocator, this one can fail, which makes `try_reserve` and its kin work, and it
//! aligns under any `malloc`.

use std::alloc::{GlobalAlloc, Layout};

use redis_module::raw;

/// The alignment that every allocator of the server gives. Its bundled jemalloc gives no more.
const NATURAL: usize = align_of::<usize>();

struct ServerAllocator;

#[global_allocator]
static ALLOCATOR: ServerAllocator = ServerAllocator;

/// Gets a block from `allocate`. For a stricter alignment it asks for more, and notes the block's true
/// start in the word before the address that it returns.
fn aligned(layout: Layout, allocate: impl FnOnce(usize) -> *mut u8) -> *mut u8 {
    if layout.align() <= NATURAL {
        return allocate(layout.size());
    }
    let start = allocate(layout.size() + layout.align());
    if start.is_null() {
        return start;
    }
    // SAFETY: `start` is word-aligned, so the offset is between one word and `align` bytes, and both the
    // note and `size` bytes after it lie within the block.
    unsafe {
        let address = start.add(layout.align() - start.addr() % layout.align());
        address.cast::<*mut u8>().sub(1).write(start);
        address
    }
}

// SAFETY: blocks are as large and as aligned as asked, and go back to the allocator that made them. The
// server's allocation functions may be called from any thread.
unsafe impl GlobalAlloc for ServerAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: any size may be asked for.
        aligned(layout, |size| unsafe { api!(RedisModule_TryAlloc)(size).cast() })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: any size may be asked for, and only a block that was given is written.
        aligned(layout, |size| unsafe {
            if let Some(try_calloc) = raw::RedisModule_TryCalloc {
                return try_calloc(1, size).cast();
            }
            // Redis 7.0 has no calloc that can fail. A trial block that is never touched finds out whether
            // it would, and spares the stall of clearing gigabytes by hand.
            let trial = api!(RedisModule_TryAlloc)(size);
            if trial.is_null() {
                return trial.cast();
            }
            api!(RedisModule_Free)(trial);
            api!(RedisModule_Calloc)(1, size).cast()
        })
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: `address` came from `aligned` with this layout, so the note is there if it was needed.
        unsafe {
            let start =
                if layout.align() <= NATURAL { address } else { address.cast::<*mut u8>().sub(1).read() };
            api!(RedisModule_Free)(start.cast());
        }
    }
}
