use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Client, Port, Process, Reply, peer_binary, slabline_binary, wait_until};

/// A server about to start in a temporary folder of its own, on a port of its own.
pub struct Launch {
    program: PathBuf,
    config_file: Option<&'static str>,
    args: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    descriptor_limit: Option<u32>,
    port: Port,
    folder: TempDir,
}

impl Launch {
    pub fn slabline() -> Self {
        Self::new(slabline_binary())
    }

    /// `redis-server` or `valkey-server`, on loopback and with no save points.
    pub fn peer(name: &str) -> Self {
        Self::new(peer_binary(name)).args(["--bind", "127.0.0.1", "--save", ""])
    }

    fn new(program: PathBuf) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        Self {
            program,
            config_file: None,
            args: Vec::new(),
            variables: Vec::new(),
            descriptor_limit: None,
            port,
            folder,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Puts a file into the server's working folder.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), content).unwrap();
        self
    }

    /// Starts from a `redis.conf` with this content.
    pub fn config(mut self, content: impl AsRef<[u8]>) -> Self {
        self.config_file = Some("redis.conf");
        self.file("redis.conf", content)
    }

    /// Sets both the soft and the hard limit on open files, so that the server cannot raise it.
    pub fn descriptor_limit(mut self, limit: u32) -> Self {
        self.descriptor_limit = Some(limit);
        self
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    /// Starts the server and waits until it answers.
    #[track_caller]
    pub fn start(self) -> Server {
        let mut process = self.spawn();
        wait_until("the server to answer", || {
            assert_eq!(process.exit_status(), None, "the server ended as it started");
            match Client::tcp(self.port.address()).and_then(|mut client| client.try_ping()) {
                Ok(Reply::Error(text)) => !text.starts_with(b"LOADING"),
                outcome => outcome.is_ok(),
            }
        });
        Server { process, launch: self }
    }

    /// Asserts that the server refuses to start, without a crash, and returns what it printed.
    #[track_caller]
    pub fn refused(self) -> String {
        let mut process = self.spawn();
        assert_eq!(process.wait_for_exit().code(), Some(1));
        process.output()
    }

    /// Starts the program, and waits for nothing.
    pub fn spawn(&self) -> Process {
        let mut command = match self.descriptor_limit {
            None => Command::new(&self.program),
            Some(limit) => {
                let mut shell = Command::new("sh");
                shell.args(["-c", &format!("ulimit -n {limit} && exec \"$0\" \"$@\"")]).arg(&self.program);
                shell
            }
        };
        command.args(self.config_file).args(["--port", &self.port.to_string()]).args(&self.args);
        // Redis sorts text by the locale.
        command.env("LC_ALL", "C").current_dir(self.folder.path()).stdin(Stdio::null());
        // Whatever manages the tests' own process must not hear from the server.
        command.env_remove("NOTIFY_SOCKET").env_remove("UPSTART_JOB").envs(self.variables.iter().cloned());
        Process::spawn(&mut command)
    }
}

/// A running server. Dropping it kills the process and removes its folder.
pub struct Server {
    process: Process,
    launch: Launch,
}

impl Server {
    /// Starts Slabline with these arguments, split at whitespace.
    #[track_caller]
    pub fn start(args: &str) -> Self {
        Launch::slabline().args(args.split_whitespace()).start()
    }

    /// Kills the server if it still runs, and starts it as before, on the same folder and port.
    #[track_caller]
    pub fn restart(self) -> Self {
        drop(self.process);
        self.launch.start()
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        Client::tcp(self.port().address()).expect("connecting to the server")
    }

    pub fn port(&self) -> &Port {
        &self.launch.port
    }

    pub fn folder(&self) -> &Path {
        self.launch.folder.path()
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
