//! Has the C library give freed memory back to the system. Left alone, glibc keeps whatever a burst once needed.
#![allow(unsafe_code, reason = "neither call has a safe wrapper; both take plain numbers and are thread-safe")]

/// Call it once, at start.
pub fn map_large_blocks() {
    // Otherwise the threshold rises to 32 MiB with the first large block that is freed. Fast bins only cost time
    // here: each request's buffers would have them merged again.
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 2 << 20), (libc::M_TRIM_THRESHOLD, 4 << 20), (libc::M_MXFAST, 0)]
    {
        // SAFETY: it only sets a limit of the allocator, under the allocator's lock.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

pub fn give_back_what_is_free() {
    // SAFETY: it releases only pages that hold no allocation.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
