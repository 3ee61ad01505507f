//! A connection's bytes, plain or through TLS.

use std::io::{self, BufRead, ErrorKind, IoSlice, Write};

use rustix::net::SendFlags;
use rustls::CertificateError;
use slabline_protocol::Reply;
use socket2::Socket;

use super::tls::common_name;
use crate::system::{self, retrying};

/// Pieces of output in one write. The socket's buffer seldom takes more.
const MAX_PIECES: usize = 256;

/// The most that one read or write moves. The kernel would take several megabytes, and milliseconds.
const MAX_TRANSFER_BYTES: usize = 1280 * 1024;

/// The same where each byte is also encrypted or decrypted.
const MAX_TLS_TRANSFER_BYTES: usize = 256 * 1024;

/// How much is encrypted at once, and so the most that is kept for a client that does not read.
const ENCRYPTED_AT_ONCE_BYTES: usize = 64 * 1024;

/// Nothing can be decrypted of less than a whole record.
const MAX_RECORD_BYTES: usize = 17 * 1024;

pub struct Transport {
    pub socket: Socket,
    tls: Option<Box<Tls>>,
}

struct Tls {
    session: rustls::Connection,
    /// What was decrypted and found no room.
    surplus: Vec<u8>,
    has_ended: bool,
}

pub struct Received {
    pub len: usize,
    /// Whether another read may find more, without a new event.
    pub has_more: bool,
    pub has_ended: bool,
}

impl Transport {
    pub fn new(socket: Socket, session: Option<rustls::Connection>) -> Self {
        let tls = session.map(|mut session| {
            session.set_buffer_limit(Some(ENCRYPTED_AT_ONCE_BYTES));
            Box::new(Tls { session, surplus: Vec::new(), has_ended: false })
        });
        Self { socket, tls }
    }

    #[inline]
    pub fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.session.is_handshaking())
    }

    /// `None` if the other end showed no certificate. One without a common name gives an empty name.
    pub fn certified_name(&self) -> Option<Vec<u8>> {
        let certificate = self.tls.as_ref()?.session.peer_certificates()?.first()?;
        Some(common_name(certificate).unwrap_or_default())
    }

    /// Whether it has taken bytes that the socket has not.
    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.session.wants_write())
    }

    /// Reads once, into the room that `buffer` has. `ciphertext` is an empty buffer to work in.
    #[inline]
    pub fn receive(&mut self, buffer: &mut Vec<u8>, ciphertext: &mut Vec<u8>) -> io::Result<Received> {
        let room = (buffer.capacity() - buffer.len()).min(MAX_TRANSFER_BYTES);
        match &mut self.tls {
            Some(tls) => tls.receive(&self.socket, buffer, room, ciphertext),
            None => system::receive(&self.socket, buffer, room).map(|len| Received {
                len,
                has_more: len == room,
                has_ended: len == 0,
            }),
        }
    }

    /// Writes once. Returns how much of `output` it took, and whether the socket could take more.
    #[inline]
    pub fn send(&mut self, output: &Reply) -> io::Result<(usize, bool)> {
        if let Some(tls) = &mut self.tls {
            return tls.send(&self.socket, output);
        }
        if let Some(bytes) = output.contiguous() {
            let len = retrying(|| Ok(rustix::net::send(&self.socket, bytes, SendFlags::empty())?))?;
            return Ok((len, len == bytes.len()));
        }
        let (all, mut room): (Vec<_>, _) = (output.pieces().take(MAX_PIECES).collect(), MAX_TRANSFER_BYTES);
        let within_room = all.iter().map(|piece| {
            let len = piece.len().min(room);
            room -= len;
            IoSlice::new(&piece[..len])
        });
        let pieces: Vec<_> = within_room.filter(|piece| !piece.is_empty()).collect();
        let len = if pieces.is_empty() { 0 } else { retrying(|| self.socket.send_vectored(&pieces))? };
        Ok((len, len == MAX_TRANSFER_BYTES - room))
    }
}

impl Drop for Transport {
    /// Tells the other end that nothing was cut off, or else what was wrong.
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.session.send_close_notify();
            _ = tls.flush(&self.socket);
        }
    }
}

impl Tls {
    fn receive(
        &mut self,
        socket: &Socket,
        buffer: &mut Vec<u8>,
        room: usize,
        ciphertext: &mut Vec<u8>,
    ) -> io::Result<Received> {
        let (start, mut has_more) = (buffer.len(), true);
        if !self.surplus.is_empty() {
            buffer.extend(self.surplus.drain(..room.min(self.surplus.len())));
            self.surplus.shrink_to_fit();
        } else if !self.has_ended {
            let wanted = room.clamp(MAX_RECORD_BYTES, MAX_TLS_TRANSFER_BYTES);
            ciphertext.clear();
            ciphertext.reserve(wanted);
            let len = system::receive(socket, ciphertext, wanted)?;
            self.has_ended = len == 0;
            self.decrypt(ciphertext, buffer, start + room)?;
            has_more = len == wanted || !self.surplus.is_empty();
        }
        let len = buffer.len() - start;
        let has_ended = self.has_ended && len == 0;
        Ok(Received { len, has_more: (has_more || self.has_ended) && !has_ended, has_ended })
    }

    fn decrypt(&mut self, mut ciphertext: &[u8], buffer: &mut Vec<u8>, end: usize) -> io::Result<()> {
        while !ciphertext.is_empty() && !self.has_ended {
            self.session.read_tls(&mut ciphertext)?;
            self.has_ended = self.session.process_new_packets().map_err(explain)?.peer_has_closed();
            let mut reader = self.session.reader();
            while let Ok(text @ [_, ..]) = reader.fill_buf() {
                let (len, (fitting, rest)) = (text.len(), text.split_at(text.len().min(end - buffer.len())));
                buffer.extend_from_slice(fitting);
                self.surplus.extend_from_slice(rest);
                reader.consume(len);
            }
        }
        Ok(())
    }

    fn send(&mut self, socket: &Socket, output: &Reply) -> io::Result<(usize, bool)> {
        let is_open = self.flush(socket)?;
        if !is_open || self.session.is_handshaking() {
            return Ok((0, is_open));
        }
        match output.contiguous() {
            Some(bytes) => self.encrypt(socket, &mut [IoSlice::new(bytes)]),
            None => self.encrypt(socket, &mut Vec::from_iter(output.pieces().take(MAX_PIECES))),
        }
    }

    fn encrypt(&mut self, socket: &Socket, mut pieces: &mut [IoSlice<'_>]) -> io::Result<(usize, bool)> {
        let (mut taken, mut is_open) = (0, true);
        while is_open && !pieces.is_empty() && taken < MAX_TLS_TRANSFER_BYTES {
            let len = self.session.writer().write_vectored(pieces)?;
            IoSlice::advance_slices(&mut pieces, len);
            taken += len;
            is_open = self.flush(socket)?;
        }
        Ok((taken, is_open))
    }

    /// False if the socket is full.
    fn flush(&mut self, mut socket: &Socket) -> io::Result<bool> {
        while self.session.wants_write() {
            match retrying(|| self.session.write_tls(&mut socket)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                written => written?,
            };
        }
        Ok(true)
    }
}

/// Adds the cause to the errors whose own text would puzzle an operator.
#[cold]
fn explain(error: rustls::Error) -> io::Error {
    io::Error::other(match &error {
        rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType) => {
            format!("the other end does not speak TLS ({error})")
        }
        rustls::Error::InvalidCertificate(CertificateError::Expired) => "its certificate expired".into(),
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "no trusted authority has signed its certificate".into()
        }
        rustls::Error::InvalidCertificate(CertificateError::Other(refusal)) => refusal.to_string(),
        _ => error.to_string(),
    })
}

/// A socket with a timeout is interrupted by any signal, which a sandbox can do to one that never blocks.
#[cfg(all(test, target_os = "linux"))]
#[test]
fn an_interrupted_call_is_made_again() {
    use std::io::Read;
    use std::time::Duration;

    let (ours, mut theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(Duration::from_secs(600))).unwrap();
    ours.set_write_timeout(Some(Duration::from_secs(600))).unwrap();
    let thread = std::thread::spawn(|| {
        let mut transport = Transport::new(ours.into(), None);
        let received = transport.receive(&mut Vec::with_capacity(16), &mut Vec::new())?;
        while rustix::net::send(&transport.socket, &[0; 4096], SendFlags::DONTWAIT).is_ok() {}
        let mut reply = Reply::default();
        reply.ok();
        io::Result::Ok((received.len, transport.send(&reply)?))
    });
    let interrupt_for_a_while = || {
        for _ in 0..50 {
            system::interrupt(&thread);
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    interrupt_for_a_while();
    _ = theirs.write_all(b"PING");
    interrupt_for_a_while();
    _ = theirs.read_to_end(&mut Vec::new());
    assert_eq!(thread.join().unwrap().unwrap(), (4, (5, true)));
}
