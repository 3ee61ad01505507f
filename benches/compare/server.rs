//! One running server, with a free port and a temporary folder of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use slabline_test_support::{Client, PATIENCE, Port, Reply, TlsSite, encode};
use tempfile::TempDir;

use crate::process::Process;
use crate::{load, sys};

const LOG_FILE: &str = "output.log";

#[derive(Clone, Copy, PartialEq)]
pub enum Persistence {
    Off,
    /// The AOF, synced every second, and no snapshots.
    Aof,
    /// What each server does when told nothing: Slabline keeps an AOF, and the peers take snapshots.
    Default,
}

impl Persistence {
    fn directives(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Off => &[("save", ""), ("appendonly", "no")],
            Self::Aof => &[("save", ""), ("appendonly", "yes")],
            Self::Default => &[],
        }
    }
}

#[derive(Clone)]
pub struct Program {
    pub name: String,
    pub path: PathBuf,
    pub core: usize,
    pub speaks_memcached: bool,
}

impl Program {
    pub fn is_peer(&self) -> bool {
        self.name != "slabline"
    }

    pub fn version(&self) -> Result<String> {
        let output = Command::new(&self.path)
            .arg("--version")
            .output()
            .with_context(|| format!("cannot run {}", self.path.display()))?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    fn spawn(&self, arguments: &[String], folder: &Path) -> Result<Child> {
        let log = File::create(folder.join(LOG_FILE))?;
        let mut command = Command::new(&self.path);
        command.args(arguments).current_dir(folder).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        sys::confine(&mut command, self.core);
        command.spawn().with_context(|| format!("cannot start {}", self.path.display()))
    }
}

pub struct Server {
    pub program: Program,
    pub port: Port,
    arguments: Vec<String>,
    tls: OnceLock<TlsSite>,
    child: Child,
    folder: TempDir,
}

impl Server {
    /// Persistence is off unless the directives turn it on.
    pub fn start(program: &Program, directives: &[(&str, &str)]) -> Result<Self> {
        Self::start_with(program, Persistence::Off, directives)
    }

    pub fn start_with(
        program: &Program,
        persistence: Persistence,
        directives: &[(&str, &str)],
    ) -> Result<Self> {
        let port = Port::reserve();
        let number = port.to_string();
        let address = [("bind", "127.0.0.1"), ("port", &number)];
        let mut settings: BTreeMap<_, _> =
            address.iter().chain(persistence.directives()).chain(directives).copied().collect();
        if program.speaks_memcached {
            settings.extend([("port", "0"), ("memcached-port", &number)]);
        }
        let arguments: Vec<_> = if program.name == "memcached" {
            // The user counts only for root, and staying root keeps the server tied to this process.
            format!("-l 127.0.0.1 -p {number} -t 1 -m 16384 -u root").split(' ').map(String::from).collect()
        } else {
            settings.into_iter().flat_map(|(name, value)| [format!("--{name}"), value.into()]).collect()
        };

        let folder = TempDir::with_prefix("slabline-bench-")?;
        let child = program.spawn(&arguments, folder.path())?;
        let mut server =
            Self { program: program.clone(), port, arguments, tls: OnceLock::new(), child, folder };
        server.wait_until_serving()?;
        Ok(server)
    }

    /// Shuts down without saving, and returns how long the next start takes to load its files and serve.
    pub fn restart(&mut self) -> Result<Duration> {
        let mut client = self.client()?;
        client.send(&["SHUTDOWN", "NOSAVE"]);
        wait_for("the server to stop", || Ok(self.child.try_wait()?.is_some()))?;

        let start = Instant::now();
        self.child = self.program.spawn(&self.arguments, self.folder.path())?;
        self.wait_until_serving()?;
        Ok(start.elapsed())
    }

    /// Keeps the server off its core until the result is dropped.
    pub fn suspend(&self) -> Result<Suspension> {
        let group = Pid::from_child(&self.child);
        kill_process_group(group, Signal::STOP)?;
        Ok(Suspension(group))
    }

    /// Opens a TLS port, unless one is open.
    pub fn serve_tls(&self) -> Result<&TlsSite> {
        if let Some(site) = self.tls.get() {
            return Ok(site);
        }
        let site = self.tls.get_or_init(TlsSite::reserve);
        site.files().try_for_each(|(name, content)| fs::write(self.folder.path().join(name), content))?;
        let port = site.port.to_string();
        let mut request = vec!["CONFIG", "SET", "tls-port", &port];
        request.extend(TlsSite::DIRECTIVES.into_iter().flat_map(<[_; 2]>::from));
        self.call(&request).map(|_| site)
    }

    pub fn client(&self) -> Result<Client> {
        Ok(Client::tcp(self.port.address())?)
    }

    /// Runs one command on a connection of its own. An error reply is an error.
    pub fn call(&self, words: &[&str]) -> Result<Reply> {
        let reply = pipeline(&mut self.client()?, [words])?.remove(0);
        ensure!(!reply.is_error(), "`{}` got {reply:?}", words.join(" "));
        Ok(reply)
    }

    pub fn process(&self) -> Process {
        Process { pid: self.child.id() }
    }

    pub fn key_count(&self) -> Result<u64> {
        Ok(self.call(&["DBSIZE"])?.int().try_into()?)
    }

    /// Waits until the AOF is not being rewritten.
    pub fn wait_for_rewrite(&self) -> Result<()> {
        wait_for("the AOF's rewrite", || {
            Ok(self.call(&["INFO", "persistence"])?.text().contains("aof_rewrite_in_progress:0"))
        })
    }

    fn wait_until_serving(&mut self) -> Result<()> {
        wait_for("the server to start", || {
            if let Some(status) = self.child.try_wait()? {
                let log = fs::read_to_string(self.folder.path().join(LOG_FILE))?;
                bail!("{} stopped ({status}):\n{log}", self.program.name);
            }
            // This is refused for as long as the server loads its files.
            Ok(if self.program.speaks_memcached {
                load::open(self).is_ok()
            } else {
                self.key_count().is_ok()
            })
        })
    }
}

pub struct Suspension(Pid);

impl Drop for Suspension {
    fn drop(&mut self) {
        _ = kill_process_group(self.0, Signal::CONT);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The server leads a process group, which holds only itself and a child that it forked to save.
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            _ = self.child.wait();
        }
    }
}

/// Sends all the commands, then reads all their replies.
pub fn pipeline<'a>(
    client: &mut Client,
    commands: impl IntoIterator<Item = impl AsRef<[&'a str]>>,
) -> Result<Vec<Reply>> {
    sys::check_interrupt()?;
    let (mut request, mut count) = (Vec::new(), 0);
    for command in commands {
        encode(&mut request, command.as_ref());
        count += 1;
    }
    client.try_write(&request)?;
    (0..count).map(|_| Ok(client.try_read()?)).collect()
}

/// Runs a step on each server in turn. An error names the server.
pub fn on_each<T>(servers: &[Server], mut step: impl FnMut(&Server) -> Result<T>) -> Result<Vec<T>> {
    servers.iter().map(|server| step(server).with_context(|| server.program.name.clone())).collect()
}

/// Polls until the condition holds.
pub fn wait_for(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        sys::check_interrupt()?;
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
