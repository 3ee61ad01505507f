//! What init scripts, service managers and log tools rely on.

use std::fs;
use std::os::unix::net::UnixDatagram;

use rustix::process::{Pid, WaitOptions, getsid, kill_process, waitpid};
use slabline_test_support::{Client, Folder, Launch, PATIENCE, Reply, Signal, encode, wait_until};

const DAEMON: &str = "--daemonize yes --pidfile pid";
const LONG_LOG_WRITES: usize = 300_000;

/// Not a child of the test, so it is killed by the id in its pidfile.
struct Daemon<'a>(&'a Folder);

impl Daemon<'_> {
    fn pid(&self) -> Option<Pid> {
        Pid::from_raw(fs::read_to_string(self.0.path("pid")).ok()?.trim().parse().ok()?)
    }
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        self.pid().map(|pid| kill_process(pid, Signal::KILL));
    }
}

/// Stands in for systemd.
struct Notifications(UnixDatagram);

impl Notifications {
    fn launch(folder: &Folder, args: &str) -> (Self, Launch) {
        let socket = UnixDatagram::bind(folder.path("notify")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        (Self(socket), folder.launch(Launch::slabline(), args).env("NOTIFY_SOCKET", folder.path("notify")))
    }

    /// The messages before the first that has this line.
    fn before(&self, line: &str) -> Vec<String> {
        let receive = || {
            let mut message = [0; 256];
            let len = self.0.recv(&mut message).unwrap();
            String::from_utf8(message[..len].into()).unwrap()
        };
        std::iter::repeat_with(receive).take_while(|message| !message.lines().any(|it| it == line)).collect()
    }
}

/// A folder whose log takes many turns to load, counts `n` up, and ends with `tail`.
fn with_long_log(tail: &str) -> Folder {
    let (folder, mut write) = (Folder::default(), Vec::new());
    encode(&mut write, &["INCR", "n"]);
    fs::write(folder.path("appendonly.aof"), [write.repeat(LONG_LOG_WRITES), tail.into()].concat()).unwrap();
    folder
}

#[track_caller]
fn connect_to_loaded(launch: &Launch) -> Client {
    let mut client = Client::tcp(launch.port().address()).unwrap();
    assert_eq!(client.run("GET n"), Reply::bulk(LONG_LOG_WRITES.to_string()));
    client
}

fn text_of(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.path(name)).unwrap()
}

#[test]
fn a_daemon_serves_as_soon_as_its_starter_returns() {
    let folder = with_long_log("");
    let (daemon, launch) = (Daemon(&folder), folder.launch(Launch::slabline(), DAEMON));
    let starter = launch.spawn();
    assert!(starter.succeed().contains("Ready to accept connections"));
    let mut client = connect_to_loaded(&launch);
    let pid = daemon.pid().unwrap();
    assert_eq!(client.info("process_id"), pid.as_raw_nonzero().to_string());
    assert_eq!(getsid(Some(pid)).unwrap(), pid);
    #[cfg(target_os = "linux")]
    {
        let process = std::path::PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));
        for stream in ["fd/0", "fd/1", "fd/2"] {
            assert_eq!(fs::read_link(process.join(stream)).unwrap().to_str(), Some("/dev/null"));
        }
        let threads = fs::read_dir(process.join("task")).unwrap().flatten();
        let mut names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
        assert!(names.any(|name| name.starts_with("jemalloc")), "the allocator has no thread");
    }
    kill_process(pid, Signal::TERM).unwrap();
    wait_until("the pidfile to go", || !folder.path("pid").exists());
}

#[test]
fn a_second_daemon_is_refused_and_leaves_the_pidfile_alone() {
    let folder = Folder::default();
    let server = folder.start("--pidfile pid");
    let same_port = format!("{DAEMON} --port {}", server.port());
    assert!(folder.launch(Launch::slabline(), &same_port).refused().contains("cannot listen on"));
    assert!(folder.launch(Launch::slabline(), DAEMON).refused().starts_with("slabline: "));
    assert_eq!(text_of(&folder, "pid"), format!("{}\n", server.id()));
}

#[test]
fn a_late_fault_in_the_data_reaches_the_starter_and_the_logfile() {
    let folder = with_long_log("*1\r\n$6\r\nNOSUCH\r\n");
    let _daemon = Daemon(&folder);
    let output = folder.launch(Launch::slabline(), DAEMON).args(["--logfile", "log"]).refused();
    let cause = output.strip_prefix("slabline: ").unwrap();
    assert!(cause.contains("appendonly.aof, offset") && text_of(&folder, "log").ends_with(cause), "{output}");
    assert!(!folder.path("pid").exists());
}

#[test]
fn a_pidfile_that_cannot_be_written_or_is_gone_is_no_failure() {
    let folder = Folder::default();
    let server = folder.start("--pidfile missing/pid");
    assert!(server.output().contains("Cannot write pidfile"));
    server.shut_down("");
    let server = folder.start("--pidfile pid");
    fs::remove_file(folder.path("pid")).unwrap();
    server.shut_down("");
}

#[test]
fn systemd_is_asked_for_time_until_the_server_is_ready_and_again_when_it_stops() {
    for setting in ["systemd", "auto"] {
        let folder = with_long_log("");
        let _daemon = Daemon(&folder);
        let (messages, launch) = Notifications::launch(&folder, &format!("{DAEMON} --supervised {setting}"));
        let mut process = launch.spawn();
        let loading = messages.before("READY=1");
        let asks_for_time = |message: &String| message.contains("EXTEND_TIMEOUT_USEC=");
        assert!(loading[0].starts_with("STATUS=Loading") && loading.iter().all(asks_for_time), "{loading:?}");
        let mut client = connect_to_loaded(&launch);
        assert_eq!(client.info("process_supervised"), "systemd");
        assert_eq!(client.info("process_id"), process.id().to_string(), "it must not fork");

        process.signal(Signal::TERM);
        assert!(messages.before("STOPPING=1").iter().any(asks_for_time));
        assert!(process.wait_for_exit().success());
    }
}

#[test]
fn systemd_hears_nothing_unless_asked_for() {
    let folder = Folder::default();
    let (messages, launch) = Notifications::launch(&folder, "");
    assert_eq!(launch.start().connect().info("process_supervised"), "no");
    messages.0.set_nonblocking(true).unwrap();
    assert!(messages.0.recv(&mut [0]).is_err());
}

#[test]
fn an_absent_service_manager_is_ignored() {
    for (setting, warns) in [("auto", false), ("systemd", true), ("upstart", true)] {
        let server = Launch::slabline().args(["--supervised", setting]).start();
        assert_eq!(server.connect().info("process_supervised"), "no");
        assert_eq!(server.output().contains("Ignoring 'supervised'"), warns, "{setting}");
    }
}

#[test]
fn upstart_sees_the_server_suspend_itself_when_ready() {
    let launch = Launch::slabline().args(["--supervised", "auto"]).env("UPSTART_JOB", "slabline");
    let process = launch.spawn();
    let (pid, options) = (Pid::from_raw(process.id() as _), WaitOptions::UNTRACED | WaitOptions::NOHANG);
    wait_until("the server to be suspended", || {
        waitpid(pid, options).unwrap().is_some_and(|it| it.1.stopped())
    });
    process.signal(Signal::CONT);
    assert_eq!(Client::tcp(launch.port().address()).unwrap().info("process_supervised"), "upstart");
}

#[test]
fn one_line_says_where_it_listens_what_it_loaded_and_how_durable_it_is() {
    let folder = Folder::default();
    for (args, loaded, durability) in [
        ("", "found no data in", "logged before its reply, and synced within a second"),
        ("--appendfsync always", "loaded 1 key from", "synced to disk before its reply"),
        ("--appendonly no", "dump.rdb in", "saved in snapshots only"),
        ("--appendonly no --save", "dump.rdb in", "nothing is saved"),
    ] {
        let server = folder.start(args);
        let (output, address) = (server.output(), server.port().address().to_string());
        let is_whole = |line: &str| [&address, loaded, durability].iter().all(|part| line.contains(part));
        assert!(output.lines().any(is_whole), "{output}");
        server.connect().ok("SET key value");
        server.shut_down("");
    }
}

#[test]
fn the_logfile_can_be_moved_or_emptied_while_in_use() {
    let folder = Folder::default();
    let server = folder.start("--logfile log --enable-debug-command yes");
    let mut client = server.connect();
    fs::rename(folder.path("log"), folder.path("log.1")).unwrap();
    for word in ["moved", "emptied"] {
        client.ok(&format!("DEBUG LOG {word}"));
        let log = text_of(&folder, "log");
        assert!(log.starts_with('2') && log.lines().count() == 1 && log.contains(word), "{log}");
        fs::write(folder.path("log"), "").unwrap();
    }
    assert!(text_of(&folder, "log.1").contains("Ready to accept connections"));
    assert_eq!(server.output(), "");
    assert!(Launch::slabline().args(["--logfile", "missing/log"]).refused().contains("missing/log"));
}

#[test]
fn the_level_and_layout_change_at_once_and_an_event_is_one_line() {
    let folder = Folder::default();
    let server = folder.start("--logfile log --loglevel warning");
    let mut client = server.connect();
    let mut logged = |settings: &str| {
        client.ok(&format!("CONFIG SET {settings}"));
        fs::write(folder.path("log"), "").unwrap();
        client.call(&["EVAL", r#"redis.log(redis.LOG_NOTICE, 'a "b"\nc')"#, "0"]);
        text_of(&folder, "log")
    };
    assert_eq!(logged("log-format legacy"), "");
    let plain = logged("loglevel notice");
    let (time, rest) = plain.split_once(' ').unwrap();
    assert_eq!((time.parse::<jiff::Timestamp>().is_ok(), rest), (true, "INFO  a \"b\" c\n"));

    let logfmt = logged("log-format logfmt");
    assert!(logfmt.starts_with(&format!("pid={} timestamp=\"2", server.id())), "{logfmt}");
    assert!(logfmt.ends_with("Z\" level=notice message=\"a \\\"b\\\"\\nc\"\n"), "{logfmt}");

    let json: serde_json::Value =
        serde_json::from_str(&logged("log-format json log-timestamp-format milliseconds")).unwrap();
    assert_eq!((&json["level"], &json["message"]), (&"notice".into(), &"a \"b\"\nc".into()));
    assert!(json["timestamp"].as_str().unwrap().parse::<u64>().is_ok(), "{json}");
    assert_eq!(logged("loglevel nothing"), "");
}

#[cfg(target_os = "linux")]
#[test]
fn the_oom_score_follows_the_role() {
    let score =
        |id| fs::read_to_string(format!("/proc/{id}/oom_score_adj")).unwrap().trim().parse::<i32>().unwrap();
    // Only a privileged process may go below the score that it inherited.
    let inherited = score(std::process::id());
    let (server, primary) = (
        Launch::slabline().config("oom-score-adj yes\noom-score-adj-values 1 2 3").start(),
        Launch::slabline().start(),
    );
    assert_eq!(score(server.id()), (inherited + 1).min(1000));
    server.follow(primary.port());
    assert_eq!(score(server.id()), (inherited + 2).min(1000));
    server.connect().call(&[
        "CONFIG",
        "SET",
        "oom-score-adj",
        "absolute",
        "oom-score-adj-values",
        "0 2000 0",
    ]);
    assert_eq!(score(server.id()), 1000);
}
