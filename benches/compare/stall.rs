//! Watches how long a bystander waits while something big happens.
//!
//! One thread serves every connection, moving at most a small piece between looks at the bystander's, so
//! that handling a huge reply adds only microseconds to the waits that it measures.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::net::TcpStream;
use slabline_test_support::{Client, PATIENCE};

use crate::load::{open, unless_blocked};
use crate::script::{Batch, Digits, Numbers, Order, Share, Space};
use crate::server::{Server, pipeline};
use crate::sys;
use crate::verify::Verifier;

const PIECE_BYTES: usize = 16 << 10;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The watch goes on this long after the event, for work that was put off.
const AFTERMATH: Duration = Duration::from_millis(50);

/// A section of INFO.
pub struct Info(String);

impl Info {
    pub fn of(client: &mut Client, section: &str) -> Result<Self> {
        Ok(Self(pipeline(client, [["INFO", section]])?[0].text()))
    }

    pub fn number(&self, field: &str) -> Option<u64> {
        self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.parse().ok())
    }
}

/// A section of INFO, and whether it shows that an event which outlasts its command is over.
pub type Goal = (&'static str, fn(&Info, &Space) -> bool);

const ALL_FREED: Goal = ("memory", |info, _| info.number("lazyfree_pending_objects").unwrap_or(0) == 0);

/// A connection that runs a script, one pass at a time.
pub struct Party {
    stream: TcpStream,
    batch: Batch,
    numbers: Numbers,
    draws: Vec<Digits>,
    verifier: Verifier,
    passes_left: u64,
    /// How much of the pass in flight has been sent.
    bytes_sent: Option<usize>,
}

impl Party {
    /// Counts once through the script's numbers, or draws them at random without end.
    pub fn connect(server: &Server, script: &str, space: &Space, order: Order) -> Result<Self> {
        let batch = Batch::compile(script, space, 1, false)?;
        Ok(Self {
            stream: open(server)?,
            passes_left: if order == Order::Counting { batch.repeats_to_cover() } else { u64::MAX },
            batch,
            numbers: Numbers::new(order),
            draws: Vec::new(),
            verifier: Verifier::default(),
            bytes_sent: None,
        })
    }

    /// Writes or reads one piece. False once every pass has been answered.
    fn step(&mut self, input: &mut [u8]) -> Result<bool> {
        if self.passes_left == 0 {
            return Ok(false);
        }
        let sent = self.bytes_sent.get_or_insert_with(|| {
            self.numbers.draw(&self.batch.draws, Share::ALL, &mut self.draws);
            0
        });
        if *sent < self.batch.request.len() {
            let unsent = &self.batch.request.patch(&self.draws)[*sent..];
            *sent +=
                unless_blocked(self.stream.write(&unsent[..unsent.len().min(4 * PIECE_BYTES)]))?.unwrap_or(0);
        } else if let Some(piece) = read_piece(&mut self.stream, input)?
            && self.verifier.feed(&self.batch.checks, self.batch.reply.patch(&self.draws), piece)?
        {
            (self.passes_left, self.bytes_sent) = (self.passes_left - 1, None);
        }
        Ok(true)
    }
}

fn read_piece<'a>(stream: &mut TcpStream, input: &'a mut [u8]) -> Result<Option<&'a [u8]>> {
    let len = unless_blocked(stream.read(input))?;
    ensure!(len != Some(0), "the server closed the connection");
    Ok(len.map(|len| &input[..len]))
}

/// Sends one INCR after another.
struct Bystander {
    stream: TcpStream,
    asked: Option<Instant>,
    worst_wait: Duration,
}

impl Bystander {
    fn step(&mut self, input: &mut [u8]) -> Result<()> {
        let Some(asked) = self.asked else {
            self.asked = Some(Instant::now());
            return Ok(self.stream.write_all(b"*2\r\n$4\r\nINCR\r\n$9\r\nbystander\r\n")?);
        };
        ensure!(asked.elapsed() < PATIENCE, "the server stopped answering");
        if let Some(reply) = read_piece(&mut self.stream, input)? {
            // A server may refuse writes while it frees what it has evicted.
            let is_answer = reply.starts_with(b":") || reply.starts_with(b"-OOM");
            ensure!(is_answer && reply.ends_with(b"\n"), "INCR got {}", reply.escape_ascii());
            (self.asked, self.worst_wait) = (None, self.worst_wait.max(asked.elapsed()));
        }
        Ok(())
    }
}

pub struct Watch {
    bystander: Bystander,
    /// Keeps changing the event's key.
    writer: Option<Party>,
    admin: Client,
    input: Vec<u8>,
}

pub struct Findings {
    pub worst_wait: Duration,
    pub duration: Duration,
    /// By the server's own account, if it keeps one.
    pub longest_turn: Option<Duration>,
}

impl Watch {
    pub fn new(server: &Server, writer: Option<Party>) -> Result<Self> {
        let bystander = Bystander { stream: open(server)?, asked: None, worst_wait: Duration::ZERO };
        Ok(Self { bystander, writer, admin: server.client()?, input: vec![0; PIECE_BYTES] })
    }

    /// The event lasts until `actor` has its last reply and `goal` is met.
    pub fn run(mut self, mut actor: Party, goal: Option<Goal>, space: &Space) -> Result<Findings> {
        pipeline(&mut self.admin, [["CONFIG", "RESETSTAT"]])?;
        let start = Instant::now();
        while actor.step(&mut self.input)? {
            self.step()?;
        }
        goal.map(|goal| self.wait_for(goal, space)).transpose()?;
        let duration = start.elapsed();
        self.pass(AFTERMATH)?;
        self.writer = None;
        self.wait_for(ALL_FREED, space)?;
        let longest_turn = Info::of(&mut self.admin, "all")?.number("eventloop_duration_max");
        let longest_turn = longest_turn.map(Duration::from_micros);
        Ok(Findings { worst_wait: self.bystander.worst_wait, duration, longest_turn })
    }

    fn step(&mut self) -> Result<()> {
        sys::check_interrupt()?;
        if let Some(writer) = &mut self.writer {
            writer.step(&mut self.input).context("the writer")?;
        }
        self.bystander.step(&mut self.input)
    }

    /// Ends between two of the bystander's requests.
    fn pass(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < time || self.bystander.asked.is_some() {
            self.step()?;
        }
        Ok(())
    }

    /// Asking takes the place of an INCR, so a stall that it meets counts too.
    fn wait_for(&mut self, (section, is_met): Goal, space: &Space) -> Result<()> {
        let start = Instant::now();
        loop {
            self.pass(POLL_INTERVAL)?;
            let asked = Instant::now();
            let info = Info::of(&mut self.admin, section)?;
            self.bystander.worst_wait = self.bystander.worst_wait.max(asked.elapsed());
            if is_met(&info, space) {
                return Ok(());
            }
            ensure!(start.elapsed() < PATIENCE, "the event did not end");
        }
    }
}
