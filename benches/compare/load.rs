//! The load generator. Each connection sends a batch, checks all its replies, and sends the next.
//!
//! All connections share the buffers of requests and of expected replies. A connection keeps only
//! the numbers that it drew, and patches them in before it writes or checks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use slabline_test_support::tls::Wire;
use slabline_test_support::{PATIENCE, TlsSite};

use crate::script::{Batch, Digits, Numbers, Order, Share, Space};
use crate::server::Server;
use crate::sys;
use crate::verify::Verifier;

/// How many passes, each with sizes of its own, a connection of a mix goes round.
const PASSES_IN_MIX: usize = 64;

#[derive(Clone, Copy)]
pub struct Traffic {
    pub connections: usize,
    /// Commands in a batch, rounded to whole passes over the script unless this is a mix.
    pub depth: usize,
    /// The connections then have keys of their own, so that a pass can lie across batches undisturbed.
    pub is_mix: bool,
    pub resp3: bool,
    pub tls: bool,
    pub order: Order,
}

#[derive(Clone, Copy)]
pub enum Until {
    /// Every connection still completes at least one batch.
    Elapsed(Duration),
    /// The script has counted once through its numbers.
    Covered,
}

pub struct Tally {
    pub requests: u64,
    pub elapsed: Duration,
    /// For each batch, the time from sending it to its last reply.
    pub latencies: Vec<Duration>,
}

struct Connection {
    stream: Wire<TcpStream>,
    share: Share,
    /// Which of the batches is in flight, or else is next.
    batch: usize,
    draws: Vec<Digits>,
    bytes_sent: usize,
    /// When the batch in flight was begun.
    begun: Option<Instant>,
    verifier: Verifier,
}

pub struct Load {
    batches: Vec<Batch>,
    numbers: Numbers,
    poll: Poll,
    connections: Vec<Connection>,
    input: Vec<u8>,
}

impl Load {
    pub fn connect(server: &Server, script: &str, space: &Space, traffic: Traffic) -> Result<Self> {
        let batches = if traffic.is_mix {
            Batch::cycle(script, space, PASSES_IN_MIX, traffic.depth, traffic.resp3)?
        } else {
            let passes = (traffic.depth / Batch::compile(script, space, 1, false)?.commands).max(1);
            vec![Batch::compile(script, space, passes, traffic.resp3)?]
        };
        let poll = Poll::new()?;
        let site = traffic.tls.then(|| server.serve_tls()).transpose()?;
        let connect = |index| {
            let stream = greet(server, traffic.resp3, site)?;
            poll.registry().register(
                &mut SourceFd(&stream.socket().as_raw_fd()),
                Token(index),
                Interest::READABLE | Interest::WRITABLE,
            )?;
            let own = Share { index: index as u64, of: traffic.connections as u64 };
            Ok(Connection {
                stream,
                share: if traffic.is_mix { own } else { Share::ALL },
                batch: 0,
                draws: vec![],
                bytes_sent: 0,
                begun: None,
                verifier: Verifier::default(),
            })
        };
        Ok(Self {
            batches,
            numbers: Numbers::new(traffic.order),
            connections: (0..traffic.connections).map(connect).collect::<Result<_>>()?,
            poll,
            input: vec![0; 256 << 10],
        })
    }

    pub fn run(&mut self, until: Until) -> Result<Tally> {
        let (most_batches, duration) = match until {
            Until::Elapsed(duration) => (usize::MAX, duration),
            Until::Covered => (self.batches[0].repeats_to_cover() as usize, Duration::MAX),
        };
        let start = Instant::now();
        let mut begun = self.connections.len().min(most_batches);
        for index in 0..begun {
            self.begin(index, Instant::now())?;
        }

        let mut events = Events::with_capacity(1024);
        let (mut latencies, mut requests) = (Vec::new(), 0);
        let mut last_event = start;
        while latencies.len() < begun {
            sys::check_interrupt()?;
            // Spinning spares the server the cost of waking this process.
            unless_blocked(self.poll.poll(&mut events, Some(Duration::ZERO)))?;
            if events.is_empty() {
                ensure!(last_event.elapsed() < PATIENCE, "the server stopped answering");
            }
            for event in &events {
                let index = event.token().0;
                let Some(batch_start) = self.connections[index].begun else { continue };
                self.send(index)?;
                let Connection { stream, batch, draws, verifier, .. } = &mut self.connections[index];
                let complete = event.is_readable()
                    && receive(stream, &mut self.input, &mut self.batches[*batch], draws, verifier)?;
                last_event = Instant::now();
                if complete {
                    latencies.push(last_event - batch_start);
                    requests += self.batches[*batch].commands as u64;
                    *batch = (*batch + 1) % self.batches.len();
                    self.connections[index].begun = None;
                    if begun < most_batches && last_event - start < duration {
                        self.begin(index, last_event)?;
                        begun += 1;
                    }
                }
            }
        }
        Ok(Tally { requests, elapsed: start.elapsed(), latencies })
    }

    fn begin(&mut self, index: usize, now: Instant) -> Result<()> {
        let connection = &mut self.connections[index];
        self.numbers.draw(&self.batches[connection.batch].draws, connection.share, &mut connection.draws);
        connection.bytes_sent = 0;
        connection.begun = Some(now);
        self.send(index)
    }

    fn send(&mut self, index: usize) -> Result<()> {
        let connection = &mut self.connections[index];
        let request = &mut self.batches[connection.batch].request;
        while connection.bytes_sent < request.len() {
            let unsent = &request.patch(&connection.draws)[connection.bytes_sent..];
            let Some(written) = unless_blocked(connection.stream.write(unsent))? else { break };
            connection.bytes_sent += written;
        }
        unless_blocked(connection.stream.flush())?;
        Ok(())
    }
}

pub fn open(server: &Server) -> Result<mio::net::TcpStream> {
    Ok(mio::net::TcpStream::from_std(greet(server, false, None)?.socket().try_clone()?))
}

/// Waits for the server's first answer, which keeps thousands of connections from overflowing its backlog.
fn greet(server: &Server, resp3: bool, tls: Option<&TlsSite>) -> Result<Wire<TcpStream>> {
    let socket = TcpStream::connect(tls.map_or(&server.port, |site| &site.port).address())?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut stream = Wire::new(socket, tls.map(TlsSite::settings));
    let greeting = match (server.program.speaks_memcached, resp3) {
        (true, _) => "memcached: get absent => END",
        (false, true) => "HELLO 3 => <array>",
        (false, false) => "PING => +PONG",
    };
    let mut batch = Batch::compile(greeting, &Space::default(), 1, resp3)?;
    stream.write_all(batch.request.patch(&[]))?;
    let greeted = receive(&mut stream, &mut [0; 1024], &mut batch, &[], &mut Verifier::default())?;
    ensure!(greeted, "the server did not answer a new connection");
    stream.socket().set_nonblocking(true)?;
    Ok(stream)
}

/// Reads and checks what has arrived, and returns whether that completes the batch.
fn receive(
    stream: &mut impl Read,
    input: &mut [u8],
    batch: &mut Batch,
    draws: &[Digits],
    verifier: &mut Verifier,
) -> Result<bool> {
    let expected = batch.reply.patch(draws);
    while let Some(length) = unless_blocked(stream.read(input))? {
        ensure!(length > 0, "the server closed the connection");
        if verifier.feed(&batch.checks, expected, &input[..length])? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

/// Runs the script once for each of its numbers, in order, in deep pipelines on one connection.
pub fn cover(server: &Server, script: &str, space: &Space) -> Result<()> {
    const BATCH_BYTES: usize = 48 << 10;
    let pass = Batch::compile(script, space, 1, false)?;
    let total_passes = pass.repeats_to_cover() as usize;
    // A divisor of the total, so that the last batch ends on the last number.
    let candidates = 1..=(BATCH_BYTES / pass.request.len()).min(total_passes);
    let passes = candidates.rev().find(|&passes| total_passes.is_multiple_of(passes)).unwrap_or(1);
    let traffic = Traffic {
        connections: 1,
        depth: passes * pass.commands,
        is_mix: false,
        resp3: false,
        tls: false,
        order: Order::Counting,
    };
    let mut load = Load::connect(server, script, space, traffic)?;
    load.run(Until::Covered).map(drop).with_context(|| format!("`{script}`"))
}
