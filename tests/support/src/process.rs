use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus};
use std::{io, thread};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use tempfile::NamedTempFile;

use crate::wait_for;

/// A child process that is killed when dropped, and whose output is shown if the test failed.
pub struct Process {
    child: Child,
    name: String,
    output: NamedTempFile,
}

impl Process {
    /// Starts `command` with its standard output and error collected together.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let sink = || File::options().append(true).open(output.path()).unwrap();
        command.stdout(sink()).stderr(sink());
        Self::start(command, output)
    }

    /// Starts `command` on a pseudo-terminal. What is written to the returned file is typed on it.
    #[track_caller]
    pub fn spawn_on_terminal(command: &mut Command) -> (Self, File) {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        fcntl_setfd(&keyboard, FdFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).unwrap();
        unlockpt(&keyboard).unwrap();
        let path = ptsname(&keyboard, Vec::new()).unwrap();
        let terminal = open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        tcsetwinsize(&terminal, Winsize { ws_row: 50, ws_col: 250, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();

        let output = NamedTempFile::new().unwrap();
        let (mut screen, mut sink) = (keyboard.try_clone().unwrap(), output.reopen().unwrap());
        thread::spawn(move || io::copy(&mut screen, &mut sink));
        let end = || terminal.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        (Self::start(command, output), keyboard)
    }

    #[track_caller]
    fn start(command: &mut Command, output: NamedTempFile) -> Self {
        let name = command.get_program().display().to_string();
        let child = command.spawn().unwrap_or_else(|error| panic!("starting {name}: {error}"));
        Self { child, name, output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that the process has printed so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Makes every write past this offset of a file fail, or lifts that limit.
    #[cfg(target_os = "linux")]
    pub fn limit_file_size(&self, bytes: Option<usize>) {
        use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
        let own = getrlimit(Resource::Fsize);
        let limit = Rlimit { current: bytes.map(|bytes| bytes as u64).or(own.current), ..own };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Fsize, limit).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.exit_status())
    }

    /// Waits for a successful exit and returns the output.
    #[track_caller]
    pub fn succeed(mut self) -> String {
        let status = self.wait_for_exit();
        assert!(status.success(), "{} ended with {status}", self.name);
        self.output()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("---- output of {} ----\n{}", self.name, self.output());
        }
    }
}
