//! The library's own allocator. It bypasses `api::heap`, whose `free` takes locks that we may hold.

use std::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    fn __libc_memalign(alignment: usize, size: usize) -> *mut u8;
    fn __libc_malloc(size: usize) -> *mut u8;
    fn __libc_calloc(count: usize, size: usize) -> *mut u8;
    fn __libc_realloc(block: *mut u8, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

struct OwnHeap;

#[global_allocator]
static HEAP: OwnHeap = OwnHeap;

/// What `malloc` gives at least.
const ALIGNMENT: usize = 16;

// SAFETY: these are the C library's allocator, with each alignment met.
unsafe impl GlobalAlloc for OwnHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: they have no preconditions.
        unsafe {
            match layout.align() {
                ..=ALIGNMENT => __libc_malloc(layout.size()),
                alignment => __libc_memalign(alignment, layout.size()),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a block that is not null has the layout's size.
        unsafe {
            if layout.align() <= ALIGNMENT {
                return __libc_calloc(1, layout.size());
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is ours, and has the layout.
        unsafe {
            if layout.align() <= ALIGNMENT {
                return __libc_realloc(block, size);
            }
            let moved = __libc_memalign(layout.align(), size);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                __libc_free(block);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block is ours.
        unsafe { __libc_free(block) }
    }
}
