//! Going into the background. The starting process stays until it knows whether the server can serve.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process;

use rustix::process::{Pid, WaitOptions, setsid, waitpid};

use crate::system;

/// Until it is ready, it shares the starting process's standard streams, and so can say why it fails.
pub struct Daemon {
    starter: PipeWriter,
    null: File,
}

impl Daemon {
    /// Returns only in the new process, or with an error. No other thread may exist yet.
    pub fn fork() -> io::Result<Self> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        let (readiness, starter) = io::pipe()?;
        if let Some(daemon) = system::fork()? {
            drop(starter);
            process::exit(await_daemon(daemon, readiness)?);
        }
        setsid()?;
        Ok(Self { starter, null })
    }

    pub fn release_starter(mut self) -> io::Result<()> {
        system::redirect_standard_streams(&self.null)?;
        // Somebody may have interrupted the wait.
        _ = self.starter.write_all(b"+");
        Ok(())
    }
}

/// Returns the exit status for the starting process.
fn await_daemon(daemon: Pid, mut readiness: PipeReader) -> io::Result<i32> {
    if readiness.read_exact(&mut [0]).is_ok() {
        return Ok(0);
    }
    let status = waitpid(Some(daemon), WaitOptions::empty())?
        .map(|(_, status)| status)
        .ok_or(io::ErrorKind::NotFound)?;
    match (status.terminating_signal(), status.exit_status()) {
        (Some(signal), _) => Err(io::Error::other(format!("signal {signal} ended the server"))),
        (_, Some(0)) => Err(io::Error::other("the server was stopped before it was ready")),
        // It has given the cause itself.
        _ => Ok(1),
    }
}
