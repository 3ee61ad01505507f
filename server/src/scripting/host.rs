//! What natives and the instruction hook can reach while Lua runs.

use std::time::Instant;

use slabline_protocol::Reply;

use super::Flags;
use super::lua::{Location, Raise, Stack};
use super::modules::JsonSettings;
use super::registration::Function;
use super::run::Call;
use crate::engine::{Busy, Context};

/// How long a busy script runs between turns for the other clients.
const BUSY_SLICE_US: u64 = 1000;

/// Natives look at the time after scanning about this many bytes.
pub const WORK_PER_CHECK: usize = 1 << 16;

/// What converting or moving one value counts as.
pub const WORK_PER_VALUE: usize = 16;

pub struct Host<'h, 'c> {
    pub task: Task<'h, 'c>,
    pub json: JsonSettings,
    pub has_touched_collector: bool,
    pub is_stopped: bool,
    /// What natives have done since they last looked at the time.
    work: usize,
    /// Where the last error was raised, or the script stopped.
    pub error_location: Option<Location>,
}

pub enum Task<'h, 'c> {
    Run(Run<'h, 'c>),
    /// A library's own code is running, to register its functions.
    Load {
        functions: Vec<Function>,
        deadline: Option<Instant>,
    },
}

/// One run of a script or function.
pub struct Run<'h, 'c> {
    pub cx: &'h mut Context<'c>,
    pub call: &'h Call<'h>,
    pub flags: Flags,
    /// Its version is the one that the script has asked for.
    pub scratch: &'h mut Reply,
    /// Memory was full at the start, and the script has not declared what to do then.
    pub must_not_grow: bool,
    pub has_written: bool,
    /// Whether its writes go to the log.
    pub is_logged: bool,
    /// On the stopwatch.
    pub started_tick: u64,
    /// When to serve other clients next. A short script never works it out.
    pub due_tick: Option<u64>,
}

/// What `FUNCTION STATS` shows of a busy script.
pub struct Running {
    pub name: Vec<u8>,
    pub request: Vec<Vec<u8>>,
    pub started_tick: u64,
}

impl<'h, 'c> Host<'h, 'c> {
    #[inline]
    pub fn new(task: Task<'h, 'c>) -> Self {
        Self {
            task,
            json: JsonSettings::default(),
            has_touched_collector: false,
            is_stopped: false,
            work: 0,
            error_location: None,
        }
    }

    pub fn loading(deadline: Option<Instant>) -> Self {
        Self::new(Task::Load { functions: Vec::new(), deadline })
    }

    /// The run, unless it has been stopped: the hook takes a moment to reach each coroutine.
    #[inline]
    pub fn run(&mut self) -> Result<&mut Run<'h, 'c>, Raise> {
        match &mut self.task {
            Task::Run(_) if self.is_stopped => Err(Raise::Memory),
            Task::Run(run) => Ok(run),
            Task::Load { .. } => Err(Raise::located("this cannot be called while a library loads")),
        }
    }

    /// Counts a native's work, in bytes scanned, and fails if the script is to stop.
    #[inline(always)]
    pub fn spend(&mut self, stack: &Stack<'_>, work: usize) -> Result<(), Raise> {
        self.work += work;
        if self.work < WORK_PER_CHECK { Ok(()) } else { self.check_time(stack) }
    }

    /// Fails if the script is to stop, with the error that its own handlers do not see.
    pub fn check_time(&mut self, stack: &Stack<'_>) -> Result<(), Raise> {
        if self.must_stop(stack) {
            return Err(Raise::Memory);
        }
        self.work = 0;
        Ok(())
    }

    /// Lets time be noticed. Once true, it stays so.
    pub fn must_stop(&mut self, stack: &Stack<'_>) -> bool {
        if !self.is_stopped {
            self.is_stopped = match &mut self.task {
                Task::Run(run) => run.is_killed(),
                Task::Load { deadline, .. } => deadline.is_some_and(|deadline| Instant::now() >= deadline),
            };
            if self.is_stopped {
                self.error_location =
                    (0..3).filter_map(|level| stack.location(level)).find(|place| place.line >= 0);
            }
        }
        self.is_stopped
    }
}

impl Run<'_, '_> {
    fn is_killed(&mut self) -> bool {
        let server = &mut *self.cx.server;
        let now = server.stopwatch.now();
        let started_tick = self.started_tick;
        let due_tick = *self.due_tick.get_or_insert_with(|| match server.config.busy_reply_threshold_ms {
            0 => u64::MAX,
            ms => started_tick.saturating_add(server.stopwatch.ticks_in(ms.saturating_mul(1000))),
        });
        if now < due_tick {
            return false;
        }
        let Call { name, request, is_function, .. } = *self.call;
        server.scripting.running.get_or_insert_with(|| {
            log::warn!(
                "The script {} has passed busy-reply-threshold; clients get BUSY",
                name.escape_ascii()
            );
            Running {
                name: name.into(),
                request: request.iter().map(|arg| arg.to_vec()).collect(),
                started_tick,
            }
        });
        let is_killed = self.cx.serve_while_busy(Busy { is_function, has_written: self.has_written });
        self.due_tick = Some(self.cx.server.stopwatch.after_us(BUSY_SLICE_US));
        is_killed
    }
}
