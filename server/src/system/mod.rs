//! What the server asks of the operating system, other than files.

mod allocator;
mod arguments;
mod memory;
mod sockets;
mod syslog;

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

pub use allocator::{allocated_bytes, allocator_report, purge_allocator, start_allocator_threads};
pub(crate) use arguments::mask_arguments;
pub use memory::{physical_memory_bytes, usable_memory_bytes};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
#[cfg(all(test, target_os = "linux"))]
pub use sockets::interrupt;
pub use sockets::{has_hung_up, receive, retrying};
pub use syslog::Syslog;

/// Descriptors kept for listeners, logs and data files.
const RESERVED_DESCRIPTORS: u64 = 32;

#[inline]
pub fn unix_time_us() -> i64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs() as i64 * 1_000_000 + i64::from(since_epoch.subsec_micros())
}

/// Raises the limit on descriptors to suit `clients`, and returns how many clients it then allows.
pub fn allow_clients(clients: usize) -> usize {
    let wanted = clients as u64 + RESERVED_DESCRIPTORS;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let mut allowed = current.unwrap_or(wanted);
    let reachable = maximum.unwrap_or(wanted).min(wanted);
    if allowed < reachable
        && setrlimit(Resource::Nofile, Rlimit { current: Some(reachable), maximum }).is_ok()
    {
        allowed = reachable;
    }
    allowed.min(wanted).saturating_sub(RESERVED_DESCRIPTORS).max(1) as usize
}

pub fn group_id(name: &[u8]) -> Option<u32> {
    let name = CString::new(name).ok()?;
    // The entry's strings go here, and include the name of every member.
    let mut strings = vec![0; 1 << 20];
    let (mut entry, mut found) = (MaybeUninit::uninit(), null_mut());
    // SAFETY: `name` ends in a zero, and the length is the buffer's own. `found` stays null, or points to
    // `entry`, which has then been filled in.
    unsafe {
        libc::getgrnam_r(name.as_ptr(), entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        found.as_ref().map(|group| group.gr_gid)
    }
}

/// The process's resident memory, which only Linux tells this way.
pub fn resident_bytes() -> Option<usize> {
    // Kept open, since opening takes longer than all the rest of `INFO memory`.
    static SIZES: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/statm").ok());
    let mut text = [0; 128];
    let len = SIZES.as_ref()?.read_at(&mut text, 0).ok()?;
    let pages: usize = str::from_utf8(&text[..len]).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

pub struct CpuTime {
    pub user_secs: f64,
    pub system_secs: f64,
}

/// `who` is one of the `RUSAGE_` constants.
pub fn cpu_time(who: libc::c_int) -> Option<CpuTime> {
    let mut usage = MaybeUninit::zeroed();
    // SAFETY: `usage` has room for what `getrusage` writes. Fields that it leaves alone are valid as zeros.
    let usage = unsafe { (libc::getrusage(who, usage.as_mut_ptr()) == 0).then(|| usage.assume_init()) }?;
    let secs = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Some(CpuTime { user_secs: secs(usage.ru_utime), system_secs: secs(usage.ru_stime) })
}

/// The system's name, release and processor, as `uname -srm` prints them.
pub fn description() -> &'static str {
    static DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
        let names = rustix::system::uname();
        [names.sysname(), names.release(), names.machine()].map(CStr::to_string_lossy).join(" ")
    });
    &DESCRIPTION
}

pub fn executable() -> Option<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    PATH.as_deref()
}

/// Returns the child's id in the parent, and `None` in the child. Other threads would not live on there,
/// nor release their locks, so this is for start-up only.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the one caller runs before the program starts any thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        id => Ok(Pid::from_raw(id)),
    }
}

pub fn redirect_standard_streams(file: &std::fs::File) -> io::Result<()> {
    for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: no value owns a standard stream, and each stays open.
        if unsafe { libc::dup2(file.as_raw_fd(), stream) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn groups_are_found_by_name() {
    assert_eq!([&b"root"[..], b"no such group", b"a\0"].map(group_id), [Some(0), None, None]);
}
