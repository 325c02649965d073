//! glibc's allocator, left alone, keeps freed buffers of up to 32 MiB for each thread. A run of
//! large files would then leave a process several times as large as it ever needed to be.

/// Makes the process give large buffers back to the system when they are freed.
pub fn release_large_buffers() {
    // SAFETY: `mallopt` takes plain numbers, and the allocator's own lock.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}
