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

/// A group has about as many requests as a batch does.
const GROUP_LEN: usize = 64;
const GROUP_INPUT_BYTES: usize = 2048;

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
    group: Vec<ClientKey>,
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
        let (connections, ready, held, group, spares) = Default::default();
        Ok(Self { engine, poll, signals, connections, ready, held, group, spares, accept_in: None })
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
            let mut waiting = self.ready.len();
            while waiting > 0 && !self.engine.server.stopping {
                waiting -= self.serve_group(waiting);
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

    /// Gives a turn to some of the first `waiting` connections that are ready, and says how many.
    #[inline]
    fn serve_group(&mut self, waiting: usize) -> usize {
        let Self { engine, connections, ready, group, spares, .. } = self;
        engine.set_time(unix_time_us());
        group.clear();
        let (mut taken, mut input_bytes) = (0, 0);
        while taken < waiting.min(GROUP_LEN) && input_bytes < GROUP_INPUT_BYTES {
            taken += 1;
            let Some(key) = ready.pop_front() else { break };
            let Some(connection) = &mut connections[key] else { continue };
            let Some(mut client) = engine.server.clients.check_out(key) else { continue };
            connection.is_queued = false;
            connection.before_commands(&mut client, engine, spares);
            input_bytes += client.input.len();
            // A short input is copied, and the next client reads into the same buffer.
            if taken < waiting && input_bytes < GROUP_INPUT_BYTES {
                client.input.return_buffer(&mut spares.input);
            }
            engine.server.clients.check_in(client);
            group.push(key);
        }
        engine.run_inputs(group, &mut spares.output);
        for position in 0..self.group.len() {
            self.finish_turn(self.group[position]);
        }
        taken
    }

    #[inline]
    fn finish_turn(&mut self, key: ClientKey) {
        let Some(connection) = &mut self.connections[key] else { return };
        let Some(mut client) = self.engine.server.clients.check_out(key) else { return };
        let next = connection.after_commands(&mut client, &mut self.engine);
        client.input.return_buffer(&mut self.spares.input);
        client.reply.return_buffer(&mut self.spares.output);
        match next {
            Next::Close => {
                self.connections[key] = None;
                return self.engine.disconnect(client);
            }
            Next::Again => self.queue(key),
            Next::Hold if connection.held_for != client.session.awaited_offset => {
                connection.held_for = client.session.awaited_offset;
                self.held.push_back((connection.held_for, key));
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
