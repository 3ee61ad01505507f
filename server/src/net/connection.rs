//! One connection's turn: one read before its commands run, and one write after.

use std::io::{self, ErrorKind};

use slabline_storage::Store;

use super::transport::Transport;
use crate::engine::{Client, Mode, Progress, Server, Service};

/// Readiness is edge-triggered, so what the last events and calls showed is remembered.
pub struct Connection {
    transport: Transport,
    readable: bool,
    writable: bool,
    /// The peer has closed its side, so only a read of zero bytes shows that all has been read.
    peer_closed: bool,
    pub is_queued: bool,
    /// The log offset under which the loop last listed it as held.
    pub held_for: u64,
    input_ended: bool,
}

/// The buffers that connections take turns with.
#[derive(Default)]
pub struct Spares {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    ciphertext: Vec<u8>,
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
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            readable: false,
            writable: true,
            peer_closed: false,
            is_queued: false,
            held_for: 0,
            input_ended: false,
        }
    }

    #[inline]
    pub fn note(&mut self, event: &mio::event::Event) {
        // An error shows itself in the next call on the socket.
        let has_ended = event.is_read_closed() || event.is_error();
        self.peer_closed |= has_ended;
        self.readable |= event.is_readable() || has_ended;
        self.writable |= event.is_writable() || event.is_write_closed();
    }

    #[inline]
    pub fn before_commands(
        &mut self,
        client: &mut Client,
        store: &mut Store,
        server: &mut Server,
        spares: &mut Spares,
    ) {
        if client.session.mode.contains(Mode::KILLED) {
            return;
        }
        // Earlier replies go first: new writes would hold them back again, and long ones stall the client.
        self.send(client, store, server);
        if self.wants_input(client) {
            self.receive(client, server, spares);
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        !(self.is_queued || self.readable || self.peer_closed)
    }

    /// Whether its next turn may have to sign or verify something.
    #[inline]
    pub fn is_handshaking(&self) -> bool {
        self.readable && self.transport.is_handshaking()
    }

    /// Reading ahead would only move the kernel's buffer into ours. But a client whose replies are stuck may
    /// be one that writes everything before it reads, and one that is blocked may have hung up.
    #[inline]
    fn wants_input(&self, client: &Client) -> bool {
        self.readable
            && (client.input.is_starved() || !self.writable || client.session.mode.contains(Mode::BLOCKED))
    }

    pub fn is_connected(&self) -> bool {
        !self.peer_closed && !crate::system::has_hung_up(&self.transport.socket)
    }

    /// A Unix socket has no such option.
    pub fn allow_delay(&self) {
        _ = self.transport.socket.set_tcp_nodelay(false);
    }

    #[inline]
    pub fn after_commands(&mut self, client: &mut Client, store: &mut Store, server: &mut Server) -> Next {
        if client.reply.has_overflowed() || client.reply.len() > server.output_limit_bytes(&client.session) {
            log::warn!(
                "Closing client {}: its replies are past the output limit",
                client.session.peer.address
            );
            server.stats.output_limit_disconnections += 1;
            return Next::Close;
        }
        self.send(client, store, server);

        let progress = client.session.progress;
        let gives_up = client.session.blocked.as_ref().is_some_and(|blocked| blocked.can_give_up());
        let waits_out_pause = || client.session.mode.contains(Mode::POSTPONED) && server.is_paused();
        if self.peer_closed && (gives_up || waits_out_pause()) {
            server.forget_blocked(&mut client.session, store);
            client.session.mode |= Mode::CLOSING;
        }
        // Nothing can be said to a client whose handshake is unfinished.
        let can_speak = !self.transport.is_handshaking();
        let has_output = (can_speak && !client.reply.is_empty()) || self.transport.has_unsent();
        let is_finished =
            (client.session.is_closing() && can_speak) || (self.input_ended && progress == Progress::Starved);
        if client.session.mode.contains(Mode::KILLED) {
            Next::Close
        } else if server.holds_output_of(&client.session) {
            Next::Hold
        } else if (is_finished || (self.input_ended && !can_speak)) && !has_output {
            Next::Close
        } else if self.wants_input(client)
            || progress == Progress::Yielded
            || (self.writable && ((can_speak && progress == Progress::Stalled) || has_output))
        {
            Next::Again
        } else {
            Next::Wait
        }
    }

    #[inline]
    fn receive(&mut self, client: &mut Client, server: &mut Server, spares: &mut Spares) {
        let Spares { input, ciphertext, .. } = spares;
        let was_handshaking = self.transport.is_handshaking();
        let received = match client.input.receive(input, |buffer| self.transport.receive(buffer, ciphertext))
        {
            Ok(received) => received,
            Err(error) => {
                self.readable = false;
                return self.fail_unless_blocked(client, &error);
            }
        };
        if was_handshaking
            && !self.transport.is_handshaking()
            && client.session.peer.service == Service::Tls
            && let Some(name) = self.transport.certified_name()
        {
            server.log_in_by_certificate(client, &name);
        }
        let len = received.len;
        self.input_ended = received.has_ended;
        // TLS can end without the socket ending.
        self.peer_closed |= received.has_ended;
        self.readable = !received.has_ended && (received.has_more || self.peer_closed);
        server.stats.reads += 1;
        server.stats.bytes_received += len as u64;
        client.session.bytes_received += len as u64;
        client.session.last_active_ms = server.now_ms();
        if client.input.len() + client.session.transaction.memory_bytes()
            > server.input_limit_bytes(&client.session)
        {
            log::warn!(
                "Closing client {}: it is past client-query-buffer-limit",
                client.session.peer.address
            );
            server.stats.input_limit_disconnections += 1;
            client.session.mode |= Mode::KILLED;
        }
    }

    /// Says how much went. The socket may have drained since the last poll, so it is tried in any case.
    pub fn send_now(&mut self, client: &mut Client, store: &mut Store, server: &mut Server) -> usize {
        let before = client.session.bytes_sent;
        self.writable = true;
        self.send(client, store, server);
        (client.session.bytes_sent - before) as usize
    }

    #[inline]
    fn send(&mut self, client: &mut Client, store: &mut Store, server: &mut Server) {
        let is_killed = client.session.mode.contains(Mode::KILLED);
        let has_output = !client.reply.is_empty() || self.transport.has_unsent();
        if !has_output || !self.writable || is_killed || server.holds_output_of(&client.session) {
            return;
        }
        let sent = self.transport.send(&client.reply);
        let (len, is_writable) =
            sent.inspect_err(|error| self.fail_unless_blocked(client, error)).unwrap_or_default();
        self.writable = is_writable;
        client.reply.advance(len, |value| {
            let len = value.len();
            store.reclaimer().discard_buffer(value, len);
        });
        server.stats.writes += 1;
        server.stats.bytes_sent += len as u64;
        client.session.bytes_sent += len as u64;
        client.session.last_active_ms = server.now_ms();
    }

    fn fail_unless_blocked(&self, client: &mut Client, error: &io::Error) {
        if error.kind() != ErrorKind::WouldBlock {
            // The other end is told little of why its handshake failed.
            let is_refusal = error.kind() == ErrorKind::Other && self.transport.is_handshaking();
            let level = if is_refusal { log::Level::Warn } else { log::Level::Debug };
            log::log!(level, "Closing the connection with {}: {error}", client.session.peer.address);
            client.session.mode |= Mode::KILLED;
        }
    }
}
