//! Running out of memory where no estimate foresaw it is a refusal like any other, not an abort.

use std::alloc::{GlobalAlloc, Layout};
use std::io::Write;

const REFUSAL: &[u8] =
    b"error: this needs more memory than this host has free, or than `ulimit -v` \
    allows. Give it less at once: fewer runs, variants, seeds or rows, or a longer `bin`\n";

/// An allocator that ends the program, as bad input does, where its own would fail.
pub struct OrExit<A>(pub A);

#[inline]
fn or_exit(memory: *mut u8) -> *mut u8 {
    #[cold]
    fn exit() -> ! {
        // Neither of these allocates. The lock is kept, so that only one thread speaks.
        let mut stderr = std::io::stderr().lock();
        _ = stderr.write_all(REFUSAL);
        signal_hook::low_level::exit(2)
    }
    if memory.is_null() { exit() } else { memory }
}

// SAFETY: each call is passed on unchanged, and gives what the inner allocator gave or never returns.
unsafe impl<A: GlobalAlloc> GlobalAlloc for OrExit<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { self.0.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        or_exit(unsafe { self.0.realloc(memory, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(memory, layout) }
    }
}
