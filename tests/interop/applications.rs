//! Job queues, caches and client libraries at work, unmodified, on a server with default settings.
//!
//! The programs are in `tests/applications`. Each checks its own results, and fails if one is wrong.

use std::env;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use slabline_test_support::memcached::MemcachedPort;
use slabline_test_support::{Process, Server, copy_files, peer_path};
use tempfile::TempDir;

#[derive(Clone, Copy)]
enum Language {
    Python,
    JavaScript,
    Ruby,
}

/// A server, and a copy of one language's programs to run against it.
struct Application {
    server: Server,
    interpreter: PathBuf,
    folder: TempDir,
}

impl Application {
    fn new(language: Language) -> Self {
        let folder = TempDir::new().unwrap();
        let (programs, interpreter) = match language {
            Language::Python => ("python", peer_path("clients/python/bin/python")),
            Language::JavaScript => {
                // Node.js looks for packages only beside and above the program.
                let packages = peer_path("clients/javascript/node_modules");
                symlink(packages, folder.path().join("node_modules")).unwrap();
                ("javascript", "node".into())
            }
            Language::Ruby => ("ruby", "ruby".into()),
        };
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/applications");
        copy_files(&sources.join(programs), folder.path());
        Self { server: Server::start(""), interpreter, folder }
    }

    /// Starts the interpreter with these arguments, split at whitespace.
    #[track_caller]
    fn spawn(&self, args: &str) -> Process {
        let mut command = Command::new(&self.interpreter);
        command.args(args.split_whitespace()).current_dir(&self.folder).stdin(Stdio::null());
        // A variable such as CELERY_BROKER_URL would send the work to the user's own server.
        command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("LANG", "C.UTF-8");
        Process::spawn(command.env("SERVER_PORT", self.server.port().to_string()))
    }

    #[track_caller]
    fn run(&self, args: &str) {
        self.spawn(args).succeed();
        self.assert_only_routine_errors();
    }

    /// Sends the server SIGKILL and starts it again.
    fn crash(self) -> Self {
        let server = self.server.restart();
        // Waiting for the server may have drawn LOADING errors.
        server.connect().ok("CONFIG RESETSTAT");
        Self { server, ..self }
    }

    /// Clients hide many errors by retrying or falling back. These provoke two on Redis as well: NOSCRIPT
    /// before they load a script, and one ERR for the CLIENT MAINT_NOTIFICATIONS that may follow a HELLO.
    #[track_caller]
    fn assert_only_routine_errors(&self) {
        let info = self.server.connect().run("INFO commandstats errorstats").text();
        let count = |line: &str, field: &str| -> usize {
            let Some(fields) = info.lines().find_map(|text| text.strip_prefix(line)?.strip_prefix(':'))
            else {
                return 0;
            };
            let value = fields.split(',').find_map(|text| text.strip_prefix(field)?.strip_prefix('='));
            value.unwrap().parse().unwrap()
        };
        for (name, _) in info.lines().filter_map(|line| line.split_once(':')) {
            let is_routine = match name {
                "errorstat_NOSCRIPT" => true,
                "errorstat_ERR" => count(name, "count") <= count("cmdstat_hello", "calls"),
                _ if name.starts_with("errorstat_") => false,
                _ => {
                    let allowed =
                        if name == "cmdstat_evalsha" { count("errorstat_NOSCRIPT", "count") } else { 0 };
                    count(name, "failed_calls") + count(name, "rejected_calls") == allowed
                }
            };
            assert!(is_routine, "{name} shows an unexpected error:\n{info}");
        }
    }
}

/// Runs `program enqueue`, and crashes the server before any worker has seen the jobs.
#[track_caller]
fn with_jobs_from_before_a_crash(language: Language, program: &str) -> Application {
    let application = Application::new(language);
    application.run(&format!("{program} enqueue"));
    application.crash()
}

#[test]
fn celery_runs_chords_and_retries_across_a_crash() {
    let application = with_jobs_from_before_a_crash(Language::Python, "celery_app.py");
    // Threads, because a pool of processes would outlive the worker when that is killed.
    let _worker = application.spawn("-m celery -A celery_app worker --pool threads -c 4 -n worker@test");
    application.run("celery_app.py check");
}

#[test]
fn bullmq_runs_flows_delays_and_retries_across_a_crash() {
    with_jobs_from_before_a_crash(Language::JavaScript, "bullmq.js").run("bullmq.js check");
}

#[test]
fn sidekiq_runs_scheduled_jobs_and_retries_across_a_crash() {
    let application = with_jobs_from_before_a_crash(Language::Ruby, "sidekiq_app.rb");
    let _worker = application.spawn("-S sidekiq --require ./sidekiq_app.rb --config sidekiq.yml");
    application.run("sidekiq_app.rb check");
}

#[test]
fn rq_runs_dependencies_and_retries_across_a_crash() {
    let application = with_jobs_from_before_a_crash(Language::Python, "rq_app.py");
    let _worker = application.spawn("rq_app.py work");
    application.run("rq_app.py check");
}

#[test]
fn django_caches_through_both_backends() {
    Application::new(Language::Python).run("django_cache.py");
}

#[test]
fn pymemcache_works_on_one_server_and_across_two() {
    let ports = [MemcachedPort::reserve(), MemcachedPort::reserve()];
    let _servers = ports.each_ref().map(|port| port.start(""));
    Application::new(Language::Python).run(&format!("memcached_clients.py {} {}", ports[0].0, ports[1].0));
}

#[test]
fn redis_py_recipes_work_over_resp2() {
    Application::new(Language::Python).run("redis_py.py 2");
}

#[test]
fn redis_py_recipes_and_cache_work_over_resp3() {
    Application::new(Language::Python).run("redis_py.py 3");
}

#[test]
fn node_redis_keeps_its_cache_fresh() {
    Application::new(Language::JavaScript).run("node-redis.js");
}
