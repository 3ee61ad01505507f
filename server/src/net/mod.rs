//! The event loop. It moves bytes between sockets and the engine, and gives the engine the time.

mod accepting;
mod connection;
mod listeners;
mod outgoing;
mod standby;
#[cfg(test)]
mod tests;
mod tls;
mod transport;

use std::collections::VecDeque;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use connection::{Connection, Next, Spares};
pub use listeners::Listeners;
use mio::{Events, Interest, Poll, Token, Waker};
pub use outgoing::socket_towards;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook_mio::v1_0::Signals;
use slabline_persistence::disk::Disk;
use slabline_storage::Store;
use socket2::Socket;
use standby::{Lead, with_standby};

use crate::config::Config;
use crate::durability::Shutdown;
use crate::engine::{ClientKey, Engine, Mode, Progress, Server, Sockets};
use crate::process::Supervisor;
use crate::system::unix_time_us;

/// A client's token is its key.
const LISTENER: Token = Token(usize::MAX - 1);
const SIGNAL: Token = Token(usize::MAX - 2);
const HELPER_THREAD: Token = Token(usize::MAX - 3);

/// A group has about as many requests as a batch does.
const GROUP_LEN: usize = 64;
const GROUP_INPUT_BYTES: usize = 2048;

/// What TLS handshakes may take of a turn, once the first has had its step.
const HANDSHAKES_US: u64 = 250;

/// A turn of the loop that is longer than this has had more in it than the primary's own share.
const SLOW_TURN_US: u64 = 2000;

pub struct EventLoop {
    store: Store,
    server: Server,
    network: Network,
    /// How long the next poll may wait.
    timeout: Option<Duration>,
}

// SAFETY: what is not `Send` in here, such as the Lua state and the futures of sliced replies, is shared only with
// other parts of the loop, and none of it depends on thread-local state between turns. So the whole can move.
#[allow(unsafe_code)]
unsafe impl Send for EventLoop {}

struct Network {
    poll: Poll,
    events: Events,
    signals: Signals,
    waker: Arc<Waker>,
    connections: Vec<Option<Connection>>,
    /// Connections that have something to do.
    ready: VecDeque<ClientKey>,
    /// Those whose next step is a costly part of a TLS handshake.
    handshakes: VecDeque<ClientKey>,
    /// Connections whose replies wait for the log, with the offset that each waits for.
    held: Vec<(u64, ClientKey)>,
    released_offset: u64,
    group: Vec<ClientKey>,
    spares: Spares,
    /// How soon to accept again, if connections may be waiting.
    accept_in: Option<Duration>,
    stop_signal: Option<i32>,
}

impl EventLoop {
    /// Listens, and begins to load the data.
    pub fn new(config: Config, disk: Arc<dyn Disk>) -> Result<Self, Box<dyn Error>> {
        let poll = Poll::new()?;
        // A hang-up is ignored, and a file that reaches its size limit is an error like a full disk.
        let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
        poll.registry().register(&mut signals, SIGNAL, Interest::READABLE)?;
        let waker = Arc::new(Waker::new(poll.registry(), HELPER_THREAD)?);
        let for_helpers = Arc::clone(&waker);
        let (mut store, mut server) =
            Server::new(config, unix_time_us(), disk, Arc::new(move || _ = for_helpers.wake()));
        server.listeners = Some(Listeners::open(&server.config, poll.registry())?);
        let (connections, ready, held, group, spares) = Default::default();
        let events = Events::with_capacity(1024);
        let mut network = Network {
            poll,
            events,
            signals,
            waker,
            connections,
            ready,
            handshakes: VecDeque::new(),
            held,
            released_offset: 0,
            group,
            spares,
            accept_in: None,
            stop_signal: None,
        };
        server.startup_bytes = crate::system::allocated_bytes();
        network.engine(&mut store, &mut server).begin_loading()?;
        Ok(Self { store, server, network, timeout: Some(Duration::ZERO) })
    }

    /// Serves until a signal or a command stops the server, or its data turns out not to load.
    pub fn run(self, mut supervisor: Supervisor) -> Result<(), Box<dyn Error>> {
        let waker = Arc::clone(&self.network.waker);
        let turn = |this: &mut Self| {
            this.begin_turn().map(|start| this.end_turn(start)).is_ok() && !this.server.is_stopping()
        };
        let (Self { mut store, mut server, mut network, .. }, outcome) =
            with_standby(self, turn, &|| _ = waker.wake(), |this| Self::lead(this, &mut supervisor));
        outcome?;
        supervisor.report_stopping();
        // Replies to the last writes, which the log has by now.
        network.serve_ready(&mut store, &mut server);
        server.listeners = None;
        let failure = server.durability.take_load_failure();
        // The system takes back a large store faster than dropping it would.
        std::mem::forget((store, server));
        failure.map_or(Ok(()), Err)
    }

    /// The main thread's turns. Unlike the standby's, they write the AOF and heed signals.
    fn lead(this: &mut Lead<'_, Self>, supervisor: &mut Supervisor) -> Result<(), Box<dyn Error>> {
        while !this.server.is_stopping() {
            if supervisor.awaits_readiness() {
                supervisor.report_load(this.server.durability.load_progress())?;
            }
            let turn_start = this.begin_turn()?;
            let queued = this.server.queue_effects();
            let has_written = queued.is_some_and(|queued| this.risk(|| queued.write()).is_some());
            let Self { store, server, network, .. } = &mut **this;
            if has_written {
                server.follow_log();
                network.release_held(server, |network, key, server| network.resume(key, store, server));
            }
            if let Some(signal) = network.stop_signal.take() {
                supervisor.report_stop_signal();
                stop_for(signal, network.engine(store, server));
            }
            this.end_turn(turn_start);
        }
        Ok(())
    }

    /// Waits for clients and runs their commands. Returns when the wait ended.
    #[inline]
    fn begin_turn(&mut self) -> io::Result<u64> {
        let Self { store, server, network, timeout } = self;
        let turn_start = network.poll(*timeout, store, server)?;
        network.serve_ready(store, server);
        network.serve_handshakes(store, server);
        if !network.ready.is_empty() {
            network.catch_up_with_primary(turn_start, store, server);
        }
        Ok(turn_start)
    }

    #[inline]
    fn end_turn(&mut self, turn_start: u64) {
        let Self { store, server, network, timeout } = self;
        let idle_for = network.engine(store, server).end_turn();
        network.queue_woken(server);
        let busy = (network.ready.len() + network.handshakes.len() > 0).then_some(Duration::ZERO);
        *timeout = [busy, idle_for, network.accept_in].into_iter().flatten().min();
        server.time_loop_turn(turn_start);
    }
}

/// A second signal ends the wait for replicas.
fn stop_for(signal: i32, mut engine: Engine<'_>) {
    let config = &engine.server.config;
    let (name, words) = if signal == SIGINT {
        ("SIGINT", &config.shutdown_on_sigint)
    } else {
        ("SIGTERM", &config.shutdown_on_sigterm)
    };
    log::info!("Received {name}; stopping");
    let mut options = Shutdown { is_immediate: engine.is_about_to_stop(), ..Shutdown::default() };
    words.split(|&byte| byte == b' ').for_each(|word| _ = options.take_option(word));
    engine.request_shutdown(options);
}

impl Sockets for Network {
    fn adopt(&mut self, socket: Socket, server: &mut Server) -> io::Result<ClientKey> {
        let listeners = server.listeners.as_mut().ok_or(ErrorKind::NotConnected)?;
        let (transport, peer) = listeners.wrap_outgoing(socket, &server.config)?;
        let key = server.add_connection(peer);
        self.watch(key, transport, server);
        Ok(key)
    }

    fn send_now(&mut self, key: ClientKey, store: &mut Store, server: &mut Server) -> usize {
        let Some(connection) = &mut self.connections[key] else { return 0 };
        let Some(mut client) = server.clients.check_out(key) else { return 0 };
        let len = connection.send_now(&mut client, store, server);
        let is_over = client.session.mode.contains(Mode::KILLED) || (client.session.is_closing() && len > 0);
        server.clients.check_in(client);
        if is_over {
            self.queue(key);
        }
        len
    }

    fn allow_delay(&mut self, client: ClientKey) {
        self.connections[client].iter().for_each(Connection::allow_delay);
    }

    fn is_connected(&mut self, client: ClientKey) -> bool {
        self.connections[client].as_ref().is_some_and(Connection::is_connected)
    }

    fn serve_while_busy(&mut self, store: &mut Store, server: &mut Server) {
        if self.poll(Some(Duration::ZERO), store, server).is_ok() {
            self.serve_ready(store, server);
            self.serve_handshakes(store, server);
        }
    }
}

impl Network {
    fn engine<'a>(&'a mut self, store: &'a mut Store, server: &'a mut Server) -> Engine<'a> {
        Engine { store, server, sockets: self }
    }

    /// Waits for events, and queues the connections that they concern. Returns when the wait ended.
    #[inline]
    fn poll(&mut self, timeout: Option<Duration>, store: &mut Store, server: &mut Server) -> io::Result<u64> {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            polled => polled?,
        }
        let woke_at = server.stopwatch.now();
        for event in &self.events {
            match event.token() {
                LISTENER => self.accept_in = Some(Duration::ZERO),
                SIGNAL => {
                    self.stop_signal = self
                        .signals
                        .pending()
                        .filter(|signal| [SIGTERM, SIGINT].contains(signal))
                        .last()
                        .or(self.stop_signal)
                }
                HELPER_THREAD => server.follow_log(),
                Token(key) => {
                    let Some(Some(connection)) = self.connections.get_mut(key) else { continue };
                    connection.note(event);
                    if !std::mem::replace(&mut connection.is_queued, true) {
                        if connection.is_handshaking() { &mut self.handshakes } else { &mut self.ready }
                            .push_back(key);
                    }
                }
            }
        }
        self.queue_woken(server);
        if self.accept_in.is_some() || self.ready.is_empty() {
            server.set_time(unix_time_us(), store);
            self.accept(server);
        }
        Ok(woke_at)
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
    fn queue_woken(&mut self, server: &mut Server) {
        while let Some(key) = server.clients.take_woken() {
            self.queue(key);
        }
        self.release_held(server, |network, key, _| network.queue(key));
    }

    /// Passes on the connections whose writes the AOF now has.
    #[inline]
    fn release_held(
        &mut self,
        server: &mut Server,
        mut release: impl FnMut(&mut Self, ClientKey, &mut Server),
    ) {
        let logged_offset = server.effects.logged_offset;
        if std::mem::replace(&mut self.released_offset, logged_offset) != logged_offset {
            let mut held = std::mem::take(&mut self.held);
            held.extract_if(.., |(offset, _)| *offset <= logged_offset)
                .for_each(|(_, key)| release(self, key, server));
            held.append(&mut self.held);
            self.held = held;
        }
    }

    /// Sends a connection's held replies, without the whole turn that one with more to do gets.
    #[inline]
    fn resume(&mut self, key: ClientKey, store: &mut Store, server: &mut Server) {
        if self.connections.get(key).and_then(Option::as_ref).is_some_and(|connection| !connection.is_queued)
        {
            self.finish_turn(key, store, server);
        }
    }

    /// Gives a turn to each connection that is ready, and then to those that their commands woke.
    #[inline]
    fn serve_ready(&mut self, store: &mut Store, server: &mut Server) {
        self.serve_first(self.ready.len(), store, server);
        let again = self.ready.len();
        self.queue_woken(server);
        let woken = self.ready.len() - again;
        self.ready.rotate_left(again);
        self.serve_first(woken, store, server);
    }

    /// A replica that is behind gives its primary as much time as this turn has taken, so that readers with slow
    /// commands cannot stop replication.
    fn catch_up_with_primary(&mut self, turn_start: u64, store: &mut Store, server: &mut Server) {
        let now = server.stopwatch.now();
        let taken = now.saturating_sub(turn_start);
        while taken > server.stopwatch.ticks_in(SLOW_TURN_US) && server.stopwatch.now() < now + taken {
            let mut is_primary = |&key: &ClientKey| {
                server.clients.get_mut(key).is_some_and(|it| it.session.mode.contains(Mode::PRIMARY))
            };
            let Some(key) = self.ready.iter().rposition(&mut is_primary).and_then(|at| self.ready.remove(at))
            else {
                return;
            };
            self.ready.push_front(key);
            self.serve_first(1, store, server);
        }
    }

    #[inline]
    fn serve_handshakes(&mut self, store: &mut Store, server: &mut Server) {
        let mut end = None;
        while let Some(key) = self.handshakes.pop_front() {
            let end = *end.get_or_insert_with(|| server.stopwatch.after_us(HANDSHAKES_US));
            self.ready.push_front(key);
            self.serve_first(1, store, server);
            if server.stopwatch.now() > end {
                return;
            }
        }
    }

    #[inline]
    fn serve_first(&mut self, mut count: usize, store: &mut Store, server: &mut Server) {
        while count > 0 {
            count -= self.serve_group(count, store, server);
            if server.busy.is_none() {
                self.engine(store, server).between_clients();
            }
        }
    }

    /// Gives a turn to some of the first `waiting` connections that are ready, and says how many.
    fn serve_group(&mut self, mut waiting: usize, store: &mut Store, server: &mut Server) -> usize {
        server.set_time(unix_time_us(), store);
        let mut group = std::mem::take(&mut self.group);
        let (mut taken, mut input_bytes) = (0, 0);
        while taken < waiting.min(GROUP_LEN) && input_bytes < GROUP_INPUT_BYTES {
            let next = self.ready.front().and_then(|&key| server.clients.get_mut(key));
            let goes_alone = next.is_some_and(|client| client.session.runs_scripts);
            if goes_alone && taken > 0 {
                break;
            }
            waiting = if goes_alone { 1 } else { waiting };
            taken += 1;
            let Some(key) = self.ready.pop_front() else { break };
            let Some(connection) = &mut self.connections[key] else { continue };
            let Some(mut client) = server.clients.check_out(key) else { continue };
            connection.before_commands(&mut client, store, server, &mut self.spares);
            input_bytes += client.input.len();
            // A short input is copied, and the next client reads into the same buffer.
            if taken < waiting && input_bytes < GROUP_INPUT_BYTES {
                client.input.return_buffer(&mut self.spares.input);
            }
            server.clients.check_in(client);
            group.push(key);
        }
        let mut spare_output = std::mem::take(&mut self.spares.output);
        self.engine(store, server).run_inputs(&group, &mut spare_output);
        self.spares.output = spare_output;
        if self.ready.is_empty() {
            self.flush_woken(store, server);
        }
        group.drain(..).for_each(|key| self.finish_turn(key, store, server));
        self.group = group;
        taken
    }

    /// Sends messages, and the replies of clients that were blocked, ahead of the reply to whoever caused
    /// them. A client with more to do than that is queued for a whole turn.
    #[inline]
    fn flush_woken(&mut self, store: &mut Store, server: &mut Server) {
        while let Some(key) = server.clients.take_woken() {
            let is_idle = self.connections.get(key).and_then(Option::as_ref).is_some_and(Connection::is_idle);
            match server.clients.get_mut(key).filter(|client| is_idle && client.input.is_empty()) {
                Some(client) => {
                    client.session.progress = Progress::Starved;
                    self.finish_turn(key, store, server);
                }
                None => self.queue(key),
            }
        }
    }

    #[inline]
    fn finish_turn(&mut self, key: ClientKey, store: &mut Store, server: &mut Server) {
        let Some(connection) = &mut self.connections[key] else { return };
        let Some(mut client) = server.clients.check_out(key) else { return };
        // It counted as queued until now, so that a long script could not give it a second turn at once.
        connection.is_queued = false;
        let next = connection.after_commands(&mut client, store, server);
        client.input.return_buffer(&mut self.spares.input);
        client.reply.return_buffer(&mut self.spares.output);
        match next {
            Next::Close => {
                self.connections[key] = None;
                return server.disconnect(client, store);
            }
            Next::Again => self.queue(key),
            Next::Hold if connection.held_for != client.session.awaited_offset => {
                connection.held_for = client.session.awaited_offset;
                self.held.push((connection.held_for, key));
            }
            Next::Hold | Next::Wait => {}
        }
        server.clients.check_in(client);
    }
}
