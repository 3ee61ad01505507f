//! System calls: cores, CPU clocks, signals and limits.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, ensure};
use rustix::process::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub use platform::{allowed_cores, confine, cpu_time, pin_to};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Turns Ctrl-C into an error from `check_interrupt`, so that servers and their folders are cleared away.
pub fn catch_interrupts() -> io::Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

pub fn raise_file_limit() -> io::Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(setrlimit(Resource::Nofile, limit)?)
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod platform {
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::time::Duration;
    use std::{io, mem};

    use rustix::process::{Signal, set_parent_process_death_signal};

    fn check(status: libc::c_int) -> io::Result<()> {
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub fn allowed_cores() -> io::Result<Vec<usize>> {
        // SAFETY: all zeros is the empty set, the size is the set's own, and every index is inside it.
        unsafe {
            let mut set: libc::cpu_set_t = mem::zeroed();
            check(libc::sched_getaffinity(0, size_of_val(&set), &mut set))?;
            Ok((0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect())
        }
    }

    /// Pins this thread, and so every thread and process that it starts later.
    pub fn pin_to(core: usize) -> io::Result<()> {
        // SAFETY: all zeros is the empty set, `CPU_SET` checks its index, and the size is the set's own.
        unsafe {
            let mut set: libc::cpu_set_t = mem::zeroed();
            libc::CPU_SET(core, &mut set);
            check(libc::sched_setaffinity(0, size_of_val(&set), &set))
        }
    }

    /// Makes the command run on one core, and die with the calling thread even if that is killed.
    pub fn confine(command: &mut Command, core: usize) {
        let in_child = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            pin_to(core)
        };
        // SAFETY: the closure makes two system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(in_child) };
    }

    /// User and system time of all the threads of a process, living or ended.
    pub fn cpu_time(pid: u32) -> io::Result<Duration> {
        let mut clock = 0;
        // SAFETY: all zeros is a valid `timespec`, and both calls write only through the pointers given.
        unsafe {
            let mut time: libc::timespec = mem::zeroed();
            match libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) {
                0 => check(libc::clock_gettime(clock, &mut time))?,
                code => return Err(io::Error::from_raw_os_error(code)),
            }
            Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::process::Command;
    use std::time::Duration;

    fn unsupported<T>() -> io::Result<T> {
        Err(io::Error::other("the benchmark runs only on Linux"))
    }

    pub fn allowed_cores() -> io::Result<Vec<usize>> {
        unsupported()
    }

    pub fn pin_to(_core: usize) -> io::Result<()> {
        unsupported()
    }

    pub fn confine(_command: &mut Command, _core: usize) {}

    pub fn cpu_time(_pid: u32) -> io::Result<Duration> {
        unsupported()
    }
}
