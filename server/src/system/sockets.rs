//! The two calls on a socket that no library offers safely.

use std::os::fd::AsRawFd;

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
