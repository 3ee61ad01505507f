//! The command line as other processes see it, in `ps` and `/proc`.

/// Overwrites each argument after the program's name, from the byte that `kept_lens` gives for it on. No other
/// thread may exist yet.
#[cfg(target_os = "linux")]
pub(crate) fn mask_arguments(kept_lens: &[usize]) {
    unsafe extern "C" {
        /// The first argument, in glibc and in musl.
        static program_invocation_name: *mut u8;
    }
    // SAFETY: the C library set it before `main`.
    let mut start = unsafe { program_invocation_name };
    for (argument, &kept_len) in std::env::args_os().zip([usize::MAX].iter().chain(kept_lens)) {
        let kept_len = kept_len.min(argument.len());
        // SAFETY: the kernel lays the arguments end to end in writable memory, each with a zero after it. The
        // zeros stay, and `args_os` has returned copies.
        unsafe {
            start.add(kept_len).write_bytes(b'*', argument.len() - kept_len);
            start = start.add(argument.len() + 1);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn mask_arguments(_: &[usize]) {}
