//! What the server asks of the operating system, other than sockets and files.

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

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use tikv_jemalloc_ctl::stats_print::{Options, stats_print};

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

pub fn physical_memory_bytes() -> usize {
    // SAFETY: `sysconf` only reads a number.
    static PAGES: LazyLock<libc::c_long> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) });
    usize::try_from(*PAGES).unwrap_or(0) * rustix::param::page_size()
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

/// What the allocator has handed out and not had back.
pub fn allocated_bytes() -> usize {
    tikv_jemalloc_ctl::epoch::advance().and_then(|_| tikv_jemalloc_ctl::stats::allocated::read()).unwrap_or(0)
}

pub fn allocator_report() -> io::Result<Vec<u8>> {
    let mut report = Vec::new();
    stats_print(&mut report, Options::default())?;
    Ok(report)
}

/// Returns the allocator's free pages to the system. False if it refuses.
pub fn purge_allocator() -> bool {
    // Arena 4096 stands for all of them.
    let name = c"arena.4096.purge";
    // SAFETY: the name is a C string, and this control neither reads nor writes a value.
    unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) == 0 }
}

// The sanitizer sees only what the system's allocator hands out.
#[cfg(not(address_sanitizer))]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[cfg(target_os = "linux")]
// SAFETY: the allocator declares this symbol as a pointer to a C string, for the program to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: Option<&u8> = OPTIONS_TEXT.to_bytes_with_nul().first();

/// `cache_oblivious` would start each large value at a random offset, which costs up to a page more.
#[cfg(target_os = "linux")]
const OPTIONS_TEXT: &CStr = c"narenas:1,dirty_decay_ms:1000,cache_oblivious:false";

/// That thread returns freed pages within a second, so the loop never does. It must not precede a [`fork`].
pub fn start_allocator_thread() {
    #[cfg(target_os = "linux")]
    if let Err(error) = tikv_jemalloc_ctl::background_thread::write(true) {
        log::warn!("Cannot start the allocator's thread: {error}");
    }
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

/// The system's log, through the C library, which finds it and reconnects.
pub struct Syslog(());

impl Syslog {
    pub fn open(ident: &[u8], facility: libc::c_int) -> io::Result<Self> {
        // SAFETY: the library keeps the name, which ends in a zero and is never freed.
        unsafe { libc::openlog(CString::new(ident)?.into_raw(), libc::LOG_PID, facility) };
        Ok(Self(()))
    }

    pub fn write(&self, priority: libc::c_int, message: &str) -> io::Result<()> {
        let message = CString::new(message)?;
        // SAFETY: the format takes one C string, which outlives the call.
        unsafe { libc::syslog(priority, c"%s".as_ptr(), message.as_ptr()) };
        Ok(())
    }
}

/// Appends up to `len` bytes from a socket to the spare capacity of `buffer`, which is not zeroed first.
#[inline]
pub fn receive(socket: impl std::os::fd::AsFd, buffer: &mut Vec<u8>, len: usize) -> std::io::Result<usize> {
    let ((received, _), _) =
        rustix::net::recv(socket, &mut buffer.spare_capacity_mut()[..len], rustix::net::RecvFlags::empty())?;
    let received_len = received.len();
    // SAFETY: `received` is the start of the spare capacity, and has just been written.
    unsafe { buffer.set_len(buffer.len() + received_len) };
    Ok(received_len)
}

/// Whether the other end has closed its side, even if input that it sent before is still unread.
pub fn has_hung_up(socket: &socket2::Socket) -> bool {
    // Elsewhere the end of input shows as POLLHUP, though only to a caller that asks for input.
    #[cfg(target_os = "linux")]
    let events = libc::POLLRDHUP;
    #[cfg(not(target_os = "linux"))]
    let events = libc::POLLIN;
    let mut watched = libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, which outlives the call.
    unsafe { libc::poll(&raw mut watched, 1, 0) };
    watched.revents & !libc::POLLIN != 0
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn a_hang_up_shows_behind_unread_input() {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let (ours, theirs) = (socket2::Socket::from(ours), socket2::Socket::from(theirs));
    theirs.send(b"PING").unwrap();
    assert!(!has_hung_up(&ours));
    theirs.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(has_hung_up(&ours));
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn groups_are_found_by_name() {
    assert_eq!([&b"root"[..], b"no such group", b"a\0"].map(group_id), [Some(0), None, None]);
}
