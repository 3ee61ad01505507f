//! The event loop. It moves bytes between sockets and the engine, and gives the engine the time.

mod connection;
mod listeners;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::Duration;

use connection::{Connection, Next, Spares};
use listeners::Accepted;
pub use listeners::Listeners;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_mio::v1_0::Signals;
use socket2::Socket;

use crate::config::Config;
use crate::engine::{ClientKey, Engine, Peer, TOO_MANY_CLIENTS};
use crate::system::unix_time_us;

/// A client's token is its key.
const LISTENER: Token = Token(usize::MAX - 1);
const SIGNAL: Token = Token(usize::MAX - 2);

const ACCEPTS_PER_TURN: usize = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub struct EventLoop {
    engine: Engine,
    poll: Poll,
    signals: Signals,
    connections: Vec<Option<Connection>>,
    /// Connections that have something to do.
    ready: VecDeque<ClientKey>,
    /// Connections whose replies wait for the log, with the offset that each waits for.
    held: VecDeque<(u64, ClientKey)>,
    spares: Spares,
    /// How soon to accept again, if connections may be waiting.
    accept_in: Option<Duration>,
}

impl EventLoop {
    pub fn new(config: Config) -> io::Result<Self> {
        let poll = Poll::new()?;
        let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
        poll.registry().register(&mut signals, SIGNAL, Interest::READABLE)?;
        let mut engine = Engine::new(config, unix_time_us());
        engine.server.listeners = Some(Listeners::open(&engine.server.config, poll.registry())?);
        let (connections, ready, held, spares) = Default::default();
        Ok(Self { engine, poll, signals, connections, ready, held, spares, accept_in: None })
    }

    pub fn addresses(&self) -> Vec<String> {
        self.engine.server.listeners.iter().flat_map(Listeners::addresses).collect()
    }

    /// Serves until a signal or a command stops the server.
    pub fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(1024);
        let mut timeout = None;
        while !self.engine.server.stopping {
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            for event in &events {
                self.note(event);
            }
            if self.accept_in.is_some() || self.ready.is_empty() {
                self.engine.set_time(unix_time_us());
                self.accept();
            }
            for _ in 0..self.ready.len() {
                let Some(key) = self.ready.pop_front().filter(|_| !self.engine.server.stopping) else {
                    break;
                };
                self.serve(key);
                self.engine.between_clients();
            }
            let idle_for = self.engine.end_turn();
            self.queue_woken();
            let busy = (!self.ready.is_empty()).then_some(Duration::ZERO);
            timeout = [busy, idle_for, self.accept_in].into_iter().flatten().min();
        }
        self.engine.server.listeners = None;
        // The system takes back a large store faster than dropping it would.
        std::mem::forget(self.engine);
        Ok(())
    }

    #[inline]
    fn note(&mut self, event: &mio::event::Event) {
        match event.token() {
            LISTENER => self.accept_in = Some(Duration::ZERO),
            SIGNAL => {
                for signal in self.signals.pending().filter(|&signal| signal != SIGHUP) {
                    log::info!("Received {}; stopping", if signal == SIGINT { "SIGINT" } else { "SIGTERM" });
                    self.engine.server.stopping = true;
                }
            }
            Token(key) => {
                let Some(Some(connection)) = self.connections.get_mut(key) else { return };
                // An error shows itself in the next call on the socket.
                let has_ended = event.is_read_closed() || event.is_error();
                connection.peer_closed |= has_ended;
                connection.readable |= event.is_readable() || has_ended;
                connection.writable |= event.is_writable() || event.is_write_closed();
                self.queue(key);
            }
        }
    }

    #[inline]
    fn queue(&mut self, key: ClientKey) {
        if let Some(Some(connection)) = self.connections.get_mut(key)
            && !std::mem::replace(&mut connection.is_queued, true)
        {
            self.ready.push_back(key);
        }
    }

    #[inline]
    fn queue_woken(&mut self) {
        while let Some(key) = self.engine.server.clients.take_woken() {
            self.queue(key);
        }
        let logged_offset = self.engine.server.effects.logged_offset;
        while let Some((_, key)) = self.held.pop_front_if(|(offset, _)| *offset <= logged_offset) {
            self.queue(key);
        }
    }

    #[inline]
    fn serve(&mut self, key: ClientKey) {
        let Some(connection) = &mut self.connections[key] else { return };
        let Some(mut client) = self.engine.server.clients.check_out(key) else { return };
        connection.is_queued = false;
        self.engine.set_time(unix_time_us());
        let awaited_before = client.session.awaited_offset;
        match connection.take_turn(&mut client, &mut self.engine, &mut self.spares) {
            Next::Close => {
                self.connections[key] = None;
                return self.engine.disconnect(client);
            }
            Next::Again => self.queue(key),
            Next::Hold if client.session.awaited_offset != awaited_before => {
                self.held.push_back((client.session.awaited_offset, key));
            }
            Next::Hold | Next::Wait => {}
        }
        self.engine.server.clients.check_in(client);
    }

    fn accept(&mut self) {
        for _ in 0..ACCEPTS_PER_TURN {
            let server = &mut self.engine.server;
            let Some(listeners) = server.listeners.as_mut().filter(|_| self.accept_in.is_some()) else {
                return;
            };
            self.accept_in = Some(Duration::ZERO);
            match listeners.accept(&server.config) {
                Accepted::Client(socket, peer) => self.admit(socket, peer),
                Accepted::Surplus(socket) => {
                    server.stats.rejected_connections += 1;
                    refuse(&socket, TOO_MANY_CLIENTS);
                }
                Accepted::Failed(error) => {
                    log::debug!("Cannot accept a connection: {error}");
                    self.accept_in = Some(ACCEPT_RETRY);
                    return;
                }
                Accepted::Nobody => self.accept_in = None,
            }
        }
    }

    fn admit(&mut self, socket: Socket, peer: Peer) {
        let key = match self.engine.connect(peer) {
            Ok(key) => key,
            Err(refusal) => return refuse(&socket, refusal),
        };
        let interest = Interest::READABLE | Interest::WRITABLE;
        if let Err(error) =
            self.poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), Token(key), interest)
        {
            log::warn!("Cannot watch a new connection: {error}");
            self.engine.server.clients.kill(key);
        }
        self.connections.resize_with(self.connections.len().max(key + 1), || None);
        self.connections[key] = Some(Connection::new(socket));
    }
}

/// A new socket's buffer is empty, so this cannot block; and if it fails the client has gone already.
fn refuse(socket: &Socket, error: &str) {
    _ = socket.send(error.as_bytes());
}
