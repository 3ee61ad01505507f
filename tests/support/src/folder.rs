//! A data folder that outlives the servers on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Client, Launch, Process, Server, wait_until};

pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

/// The bytes of each file, by its path within the folder.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The paths, within `folder`, of the files in it and below it.
fn names_in(folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            names.extend(names_in(&entry.path()).iter().map(|inner| name.join(inner)));
        } else {
            names.push(name);
        }
    }
    names.sort();
    names
}

/// Copies all files below one folder to another.
pub fn copy_files(from: &Path, to: &Path) {
    for name in names_in(from) {
        fs::create_dir_all(to.join(&name).parent().unwrap()).unwrap();
        fs::copy(from.join(&name), to.join(&name)).unwrap();
    }
}

impl Folder {
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Points a server at this folder. `args` are split at whitespace.
    pub fn launch(&self, launch: Launch, args: &str) -> Launch {
        launch.args([Path::new("--dir"), self.0.path()]).args(args.split_whitespace())
    }

    /// Starts Slabline here.
    #[track_caller]
    pub fn start(&self, args: &str) -> Server {
        self.launch(Launch::slabline(), args).start()
    }

    /// Asserts that Slabline refuses to start here, changes no file, and says all of `expected`.
    #[track_caller]
    pub fn assert_refused(&self, args: &str, expected: &[&str]) {
        let before = self.files();
        let output = self.launch(Launch::slabline(), args).refused();
        assert!(expected.iter().all(|part| output.contains(part)), "expected {expected:?} in:\n{output}");
        assert!(self.files() == before, "a refused start changed the files");
    }

    /// Runs a program here, and returns its exit code and output.
    #[track_caller]
    pub fn run(&self, program: PathBuf, args: &str) -> (Option<i32>, String) {
        let mut command = Command::new(program);
        let mut process = Process::spawn(command.args(args.split_whitespace()).current_dir(self.0.path()));
        (process.wait_for_exit().code(), process.output())
    }

    pub fn names(&self) -> Vec<PathBuf> {
        names_in(self.0.path())
    }

    pub fn files(&self) -> Files {
        self.names().into_iter().map(|name| (name.clone(), fs::read(self.path(name)).unwrap())).collect()
    }

    /// The names of the log's base and increments, in the manifest's order.
    pub fn log_files(&self) -> Vec<String> {
        let manifest = fs::read_to_string(self.path("appendonlydir/appendonly.aof.manifest")).unwrap();
        manifest.lines().map(|line| format!("appendonlydir/{}", line.split(' ').nth(1).unwrap())).collect()
    }

    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        edit(&mut bytes);
        fs::write(self.path(name), bytes).unwrap();
    }
}

impl Server {
    /// Sends `SHUTDOWN` with these options, and waits for a clean exit.
    #[track_caller]
    pub fn shut_down(mut self, options: &str) {
        let mut client = self.connect();
        client.write(format!("SHUTDOWN {options}\r\n").as_bytes());
        client.expect_close();
        assert_eq!(self.wait_for_exit().code(), Some(0));
    }
}

impl Client {
    /// Waits until no snapshot or rewrite is running or scheduled.
    #[track_caller]
    pub fn wait_for_files(&mut self) {
        wait_until("saves and rewrites to end", || {
            let info = self.run("INFO persistence").text();
            !info.contains("_in_progress:1") && !info.contains("_scheduled:1")
        });
    }

    #[track_caller]
    pub fn rewrite_log(&mut self) {
        assert!(self.run("BGREWRITEAOF").text().starts_with("Background"));
        self.wait_for_files();
        assert_eq!(self.info("aof_last_bgrewrite_status"), "ok");
    }
}
