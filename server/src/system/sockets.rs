//! The calls on a socket that no library offers safely.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

/// Makes a call again for as long as a signal interrupts it.
#[inline(always)]
pub fn retrying<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Appends up to `len` bytes from a socket to the spare capacity of `buffer`, which is not zeroed first.
#[inline]
pub fn receive(socket: impl std::os::fd::AsFd, buffer: &mut Vec<u8>, len: usize) -> io::Result<usize> {
    let room = &mut buffer.spare_capacity_mut()[..len];
    let received_len = retrying(|| {
        let ((received, _), _) = rustix::net::recv(&socket, &mut *room, rustix::net::RecvFlags::empty())?;
        Ok(received.len())
    })?;
    // SAFETY: that much of the spare capacity, from its start, has just been written.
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
    _ = retrying(|| match unsafe { libc::poll(&raw mut watched, 1, 0) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    });
    watched.revents & !libc::POLLIN != 0
}

/// Sends a thread a signal that does nothing else.
#[cfg(all(test, target_os = "linux"))]
pub fn interrupt<T>(thread: &std::thread::JoinHandle<T>) {
    use std::os::unix::thread::JoinHandleExt;
    signal_hook::flag::register(libc::SIGUSR1, Default::default()).unwrap();
    // SAFETY: a thread's id is valid until its handle is joined or dropped.
    unsafe { libc::pthread_kill(thread.as_pthread_t(), libc::SIGUSR1) };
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
