//! One connection's turn: one read, its commands, one write.

use std::io::{self, ErrorKind, IoSlice};

use rustix::buffer::spare_capacity;
use rustix::net::RecvFlags;
use socket2::Socket;

use crate::engine::{Client, Engine, Mode, Progress};

/// Pieces of output in one write. The socket's buffer seldom takes more.
const MAX_PIECES: usize = 256;

/// Readiness is edge-triggered, so what the last events and calls showed is remembered.
pub struct Connection {
    socket: Socket,
    pub readable: bool,
    pub writable: bool,
    /// The peer has closed its side, so only a read of zero bytes shows that all has been read.
    pub peer_closed: bool,
    pub is_queued: bool,
    input_ended: bool,
}

/// The buffers that connections take turns with.
#[derive(Default)]
pub struct Spares {
    input: Vec<u8>,
    output: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Until its socket is ready, or it is woken.
    Wait,
    /// Until the log has its writes.
    Hold,
    Again,
    Close,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        Self {
            socket,
            readable: false,
            writable: true,
            peer_closed: false,
            is_queued: false,
            input_ended: false,
        }
    }

    #[inline]
    pub fn take_turn(&mut self, client: &mut Client, engine: &mut Engine, spares: &mut Spares) -> Next {
        let next = self.exchange(client, engine, spares).unwrap_or_else(|error| {
            log::debug!("Closing client {}: {error}", client.session.peer.address);
            Next::Close
        });
        client.input.return_buffer(&mut spares.input);
        client.reply.return_buffer(&mut spares.output);
        next
    }

    #[inline]
    fn exchange(
        &mut self,
        client: &mut Client,
        engine: &mut Engine,
        spares: &mut Spares,
    ) -> io::Result<Next> {
        if client.session.mode.contains(Mode::KILLED) {
            return Ok(Next::Close);
        }
        // Earlier replies go first: new writes would hold them back again, and long ones stall the client.
        self.send(client, engine)?;
        // Reading ahead would only move the kernel's buffer into ours. But a client whose replies are
        // stuck may be one that writes everything before it reads, and that must not deadlock.
        if self.readable && (client.input.is_starved() || !self.writable) {
            self.receive(client, engine, spares)?;
        }
        client.reply.borrow_buffer(&mut spares.output);
        let progress = engine.run_input(client);
        if client.session.mode.contains(Mode::KILLED) {
            return Ok(Next::Close);
        }
        if client.reply.has_overflowed()
            || client.reply.len() > engine.server.output_limit_bytes(&client.session)
        {
            log::warn!(
                "Closing client {}: its replies are past the output limit",
                client.session.peer.address
            );
            engine.server.stats.output_limit_disconnections += 1;
            return Ok(Next::Close);
        }
        self.send(client, engine)?;

        let is_finished = client.session.is_closing() || (self.input_ended && progress == Progress::Starved);
        Ok(if engine.output_is_held(client) {
            Next::Hold
        } else if is_finished && client.reply.is_empty() {
            Next::Close
        } else if self.readable
            || progress == Progress::Yielded
            || (self.writable && (progress == Progress::Stalled || !client.reply.is_empty()))
        {
            Next::Again
        } else {
            Next::Wait
        })
    }

    #[inline]
    fn receive(&mut self, client: &mut Client, engine: &mut Engine, spares: &mut Spares) -> io::Result<()> {
        let received = client.input.receive(&mut spares.input, |buffer| {
            let (len, _) = rustix::net::recv(&self.socket, spare_capacity(buffer), RecvFlags::empty())?;
            Ok((len, buffer.len() == buffer.capacity()))
        });
        let (len, filled) = match received {
            Err(rustix::io::Errno::AGAIN) => {
                self.readable = false;
                return Ok(());
            }
            other => other?,
        };
        self.input_ended = len == 0;
        self.readable = len > 0 && (filled || self.peer_closed);
        let server = &mut engine.server;
        server.stats.reads += 1;
        server.stats.bytes_received += len as u64;
        client.session.bytes_received += len as u64;
        client.session.last_active_ms = engine.store.now_ms();
        if client.input.len() > server.input_limit_bytes(&client.session) {
            log::warn!(
                "Closing client {}: it is past client-query-buffer-limit",
                client.session.peer.address
            );
            server.stats.input_limit_disconnections += 1;
            client.session.mode |= Mode::KILLED;
        }
        Ok(())
    }

    #[inline]
    pub fn send(&mut self, client: &mut Client, engine: &mut Engine) -> io::Result<()> {
        if client.reply.is_empty() || !self.writable || engine.output_is_held(client) {
            return Ok(());
        }
        let (offered, sent) = match client.reply.contiguous() {
            Some(bytes) => (
                bytes.len(),
                rustix::net::send(&self.socket, bytes, rustix::net::SendFlags::empty()).map_err(Into::into),
            ),
            None => {
                let pieces: Vec<IoSlice<'_>> = client.reply.pieces().take(MAX_PIECES).collect();
                (pieces.iter().map(|piece| piece.len()).sum(), self.socket.send_vectored(&pieces))
            }
        };
        let len =
            sent.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })?;
        self.writable = len == offered;
        client.reply.advance(len, |value| {
            let len = value.len();
            engine.store.reclaimer().discard_buffer(value, len);
        });
        engine.server.stats.writes += 1;
        engine.server.stats.bytes_sent += len as u64;
        client.session.bytes_sent += len as u64;
        client.session.last_active_ms = engine.store.now_ms();
        Ok(())
    }
}
