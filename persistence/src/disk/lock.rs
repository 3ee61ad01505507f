//! Claims on names in a folder, with no lock file to create or to go stale.
//!
//! A name stands for two bytes of the folder itself: readers lock the first, and a writer the second. A folder
//! opens only for reading, so all these locks are shared ones. Each claimant takes its own and then asks the
//! kernel whether a rival holds one, so of two that race, at least one sees the other.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

use super::{Access, tag_of};

/// Holds until `folder` is closed. A refusal has the kind `WouldBlock`, and any other error means that the file
/// system has no locks.
pub fn claim(folder: &File, name: &str, access: Access) -> io::Result<()> {
    let claimed = claim_bytes(folder, name, access);
    if claimed.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock) {
        return Ok(if access == Access::Write { folder.try_lock() } else { folder.try_lock_shared() }?);
    }
    // A server that can only claim whole folders, as version 0.1.0 does, must see us and be seen.
    match folder.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Err(ErrorKind::WouldBlock.into()),
        _ => claimed,
    }
}

fn claim_bytes(folder: &File, name: &str, access: Access) -> io::Result<()> {
    let readers = libc::off_t::from(tag_of(name)) * 2;
    let (own, rivals) = match access {
        Access::Read => (readers..readers + 1, readers + 1..readers + 2),
        Access::Write => (readers + 1..readers + 2, readers..readers + 2),
    };
    control(folder, libc::F_OFD_SETLK, libc::F_RDLCK as _, own)?;
    let found = control(folder, libc::F_OFD_GETLK, libc::F_WRLCK as _, rivals)?;
    if found == libc::F_UNLCK as libc::c_short { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
}

/// Returns the type of lock that the kernel answers with.
fn control(
    folder: &File,
    command: libc::c_int,
    lock_type: libc::c_short,
    bytes: std::ops::Range<libc::off_t>,
) -> io::Result<libc::c_short> {
    // SAFETY: the struct holds only integers.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (lock_type, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (bytes.start, bytes.end - bytes.start);
    // SAFETY: the descriptor is open, and both commands use just one `flock`, during the call.
    match unsafe { libc::fcntl(folder.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type),
    }
}
