use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::directive::{Directive, Slot, Status, Traits};
use super::syntax::Syntax;
use super::*;

/// A temporary folder, whose path is `$DIR` in files and messages.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.0.path().canonicalize().unwrap().display())
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text.replace("$DIR", &self.path(""))).unwrap();
    }

    fn read(&self) -> String {
        fs::read_to_string(self.path("/redis.conf")).unwrap().replace(&self.path(""), "$DIR")
    }

    fn start(&self, options: &[&str]) -> Result<Config, String> {
        let file = self.path("/redis.conf");
        start(&[&[&file[..]], options].concat()).map_err(|error| error.replace(&self.path(""), "$DIR"))
    }

    fn load(&self, text: &str) -> Result<Config, String> {
        self.write("/redis.conf", text);
        self.start(&[])
    }
}

fn invoke(args: &[&str]) -> Result<Invocation, ConfigError> {
    Invocation::parse(args.iter().map(OsString::from))
}

fn start(args: &[&str]) -> Result<Config, String> {
    match invoke(args).map_err(|error| error.to_string())? {
        Invocation::Serve(config) => Ok(*config),
        _ => panic!("{args:?} does not serve"),
    }
}

fn load(text: &str) -> Result<Config, String> {
    Folder::new().load(text)
}

fn value(config: &Config, name: &str) -> String {
    String::from_utf8(config.get(&[name.as_bytes()]).remove(0).1).unwrap()
}

fn all_values(config: &Config) -> Vec<String> {
    Directive::all().map(|directive| directive.line(config)).collect()
}

fn set(config: &Config, pairs: &[(&str, &str)]) -> Result<Config, String> {
    let pairs: Vec<_> = pairs.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect();
    config.with_changes(&pairs, true)
}

#[test]
fn the_table_is_consistent() {
    let mut names = BTreeSet::new();
    for (name, _) in Directive::spellings() {
        assert!(names.insert(name) && name == name.to_lowercase(), "{name}");
    }
    for directive in Directive::all() {
        let default = directive.get(&Config::default());
        assert_eq!(directive.syntax.normalize(&default), Ok(default), "{}", directive.names);
        // The notices find the inert directives among those without a field.
        assert!(directive.status != Status::Inert || matches!(directive.slot, Slot::Kept(_)));
    }
}

#[test]
fn the_example_with_every_directive_enabled_gives_the_defaults() {
    let example = include_str!("../../../redis.conf.example");
    let is_directive = |line: &&str| line.starts_with(char::is_lowercase) && !line.starts_with("include");
    let lines: Vec<_> =
        example.lines().filter_map(|line| line.strip_prefix('#')).filter(is_directive).collect();
    assert_eq!(lines.len(), Directive::all().count() - 1);
    assert_eq!(all_values(&load(&lines.join("\n")).unwrap()), all_values(&Config::default()));
}

#[test]
fn reads_files_as_people_save_them() {
    let text = "\u{feff}PORT\t7000 \r\n  # it's a comment\r\n\r\nMaxMemory 1GB\rmaxmemory-policy 'ALLKEYS-lfu'\n\
                requirepass \"a b\\x00#\"\nunixsocketperm 0770\nbind * -::* LocalHost\nmaxmemory-clients 25%\n\
                client-output-buffer-limit normal 1k 2kb 3\nclient-output-buffer-limit pubsub 0 0 0";
    let config = load(text).unwrap();
    assert_eq!((config.port, config.maxmemory, config.policy_name()), (7000, 1 << 30, "allkeys-lfu"));
    assert_eq!((&config.requirepass[..], config.unixsocketperm), (&b"a b\0#"[..], 0o770));
    assert_eq!(value(&config, "bind"), "* -::* 127.0.0.1");
    assert_eq!(config.bind[1], BindAddress { ip: Ipv6Addr::UNSPECIFIED.into(), optional: true });
    assert_eq!(config.client_memory_budget(), Some(1 << 28));
    assert_eq!(
        value(&config, "client-output-buffer-limit"),
        "normal 1000 2048 3 slave 268435456 67108864 60 pubsub 0 0 0"
    );
}

#[test]
fn a_bare_save_line_clears_the_save_points() {
    assert_eq!(value(&Folder::new().load("save 1 1\nsave").unwrap(), "save"), "");
}

#[test]
fn a_bad_line_is_named_with_its_cause_and_without_its_password() {
    for (line, problem) in [
        ("maxmemroy 1gb", "unknown directive 'maxmemroy'; did you mean 'maxmemory'?"),
        ("frobnicate yes", "unknown directive 'frobnicate'"),
        ("port 70000", "port: argument must be between 0 and 65535 inclusive"),
        ("port", "port: wrong number of arguments"),
        ("port 1 # one", "port: wrong number of arguments (a comment needs a line of its own)"),
        ("maxmemory mb", "maxmemory: argument must be a memory value"),
        ("maxmemory 99999999999gb", "maxmemory: argument must be a memory value"),
        ("bind 10.1", "bind: '10.1' is not an IP address or a known host"),
        ("dir $DIR/missing", "dir: No such file or directory"),
        ("dir $DIR/redis.conf", "dir: Not a directory"),
        ("include $DIR/missing", "include: $DIR/missing: No such file or directory"),
        ("include $DIR/./*.conf", "include: $DIR/./redis.conf: this file includes itself"),
        ("requirepass hunter 2", "requirepass: wrong number of arguments"),
        ("requirepass \"hunter2", "unbalanced quotes"),
        ("requirepas hunter2", "unknown directive 'requirepas'; did you mean 'requirepass'?"),
        ("requirepass=hunter2", "requirepass: a plain space must separate a directive from its value"),
        ("requirepassh2", "unknown directive; did you mean 'requirepass'?"),
        ("hunter2", "unknown directive"),
    ] {
        let error = load(&format!("# first\n{line}\n")).err().unwrap().replace("/./", "/");
        assert_eq!(error, format!("$DIR/redis.conf, line 2: {problem}").replace("/./", "/"));
    }
}

#[test]
fn utf16_is_named_as_the_cause() {
    let folder = Folder::new();
    for text in [&b"\xff\xfe#\0\n\0"[..], b"\xfe\xff\0#\0\n", b"#\0\n\0"] {
        fs::write(folder.path("/redis.conf"), text).unwrap();
        assert_eq!(
            folder.start(&[]).err().unwrap(),
            "$DIR/redis.conf: this looks like UTF-16; save it as UTF-8"
        );
    }
}

#[test]
fn features_that_are_unsafe_to_ignore_are_refused() {
    #[rustfmt::skip]
    let lines = [
        "tls-cluster yes", "cluster-enabled yes", "loadmodule x.so", "import-mode yes",
    ];
    for line in lines {
        assert!(load(line).err().unwrap().ends_with("not safe to ignore"), "{line}");
    }
    let config = load("tls-port 0\nreplicaof no one\ncluster-enabled no").unwrap();
    assert!(set(&config, &[("tls-cluster", "yes")]).err().unwrap().ends_with("not safe to ignore"));
}

#[test]
fn the_default_budget_for_clients_fits_the_memory() {
    let budget_mb = |memory_mb: usize| Config::default().default_client_memory_budget(memory_mb << 20) >> 20;
    assert_eq!([256, 2048, 6144, 65_536].map(budget_mb), [128, 1024, 2048, 16_384]);
}

#[test]
fn commands_that_only_the_peers_have_may_be_named() {
    let user = "user app on +@all -hotkeys -CLUSTER|slot-stats +xnack -@array -json.set alldbs";
    let config = load(&format!("rename-command HOTKEYS \"\"\n{user}")).unwrap();
    let line = String::from_utf8(config.users.get(b"app").unwrap().line()).unwrap();
    assert!(line.ends_with("+@all -hotkeys -cluster|slot-stats +xnack -@array -json.set"), "{line}");
    for slip in ["user app -flushal", "user app -@aray", "user app -hotkeys|x", "rename-command flushal x"] {
        assert!(load(slip).is_err(), "{slip}");
    }
}

#[test]
fn the_number_of_databases_is_bounded() {
    assert_eq!(load("databases 65536").unwrap().databases, 65_536);
    let error = load("databases 65537").err().unwrap();
    assert!(error.ends_with("databases: argument must be between 1 and 65536 inclusive"), "{error}");
}

#[test]
fn notices_name_what_has_no_effect() {
    assert_eq!(Config::default().notices(), []);
    let notices = load("port 1\nhz 10\nio-threads 4\ndaemonize no\ncluster-port 1").unwrap().notices();
    let names: Vec<_> =
        notices.iter().map(|(level, text)| (*level, text.split_once(": ").unwrap().1)).collect();
    assert_eq!(names, [(log::Level::Info, "hz, io-threads"), (log::Level::Warn, "cluster-port")]);
}

#[test]
fn includes_and_relative_paths_start_from_dir() {
    let folder = Folder::new();
    fs::create_dir(folder.path("/conf.d")).unwrap();
    folder.write("/conf.d/2.conf", "port 2\nsave 2 2");
    folder.write("/conf.d/1.conf", "port 1\ntimeout 1\nsave 1 1");
    folder.write("/conf.d/.swap.conf", "broken");
    let config = folder.load("dir $DIR\ninclude c*/*.conf\ninclude none/*\nlogfile log\ndir conf.d").unwrap();
    assert_eq!((config.port, config.timeout_secs, &value(&config, "save")[..]), (2, 1, "1 1 2 2"));
    assert_eq!(config.logfile, Some(folder.path("/conf.d/log").into()));
    assert_eq!(config.file, Some(folder.path("/redis.conf").into()));
}

#[test]
fn options_follow_the_conventions_of_redis() {
    let folder = Folder::new();
    folder.write("/redis.conf", "port 1\ntimeout 1\nsave 1 1");
    for (options, name, expected) in [
        (&["--port", "2"][..], "port", "2"),
        (&["--port", "2"], "timeout", "1"),
        (&["--port 3"], "port", "3"),
        (&["--requirepass=a b=c"], "requirepass", "a b=c"),
        (&["--requirepass", "--help"], "requirepass", "--help"),
        (&["--requirepass", "-"], "requirepass", "-"),
        (&["--bind", "127.0.0.2", "-::1", "--port", "2"], "bind", "127.0.0.2 -::1"),
        (&["--bind", "127.0.0.2  -::1"], "bind", "127.0.0.2 -::1"),
        (&["--save", "2 2"], "save", "1 1 2 2"),
        (&["--save", "", "--save", "2", "2"], "save", "2 2"),
        (&["--save", "--port", "2"], "save", ""),
        (&["--save"], "save", ""),
    ] {
        assert_eq!(value(&folder.start(options).unwrap(), name), expected, "{options:?}");
    }
    assert!(matches!(invoke(&["--port", "1", "--help"]), Ok(Invocation::Help)));
    assert!(matches!(invoke(&["-v"]), Ok(Invocation::Version)));
    assert_eq!(start(&["--port"]).err().unwrap(), "option --port: port: wrong number of arguments");
    assert!(!start(&["--requirepass:hunter2"]).err().unwrap().contains("hunter2"));
    for args in [&["a.conf", "b.conf"][..], &["-p", "1"], &["--"]] {
        assert!(start(args).err().unwrap().starts_with("command line: "), "{args:?}");
    }
}

#[test]
fn get_lists_each_matching_name_once() {
    let names = |patterns: &[&[u8]]| {
        syntax::join(Config::default().get(patterns).iter().map(|(name, _)| name.escape_ascii()))
    };
    assert_eq!(names(&[b"TimeOut", b"timeout", b"timeou*"]), "TimeOut");
    assert_eq!(names(&[b"HASH-MAX-*-VALUE"]), "hash-max-listpack-value hash-max-ziplist-value");
    assert_eq!(names(&[b"key-load-delay"]), "key-load-delay");
    assert_eq!(names(&[b"key-load-*", b"include", b"time\\out"]), "");
    assert!(is_sensitive(b"RequirePass") && is_sensitive(b"primaryauth") && !is_sensitive(b"port"));
}

#[test]
fn set_fails_with_the_texts_of_redis() {
    let config = Config::default();
    for (pairs, name, reason) in [
        (&[("timeout", "x"), ("DATABASES", "1")][..], "DATABASES", "can't set immutable config"),
        (&[("dir", "/")], "dir", "can't set protected config"),
        (&[("timeout", "1"), ("Timeout", "2")], "Timeout", "duplicate parameter"),
        (&[("port", "1"), ("TIMEOUT", "+1")], "timeout", "argument couldn't be parsed into an integer"),
        (&[("protected-mode", "1")], "protected-mode", "argument must be 'yes' or 'no'"),
        (
            &[("appendfsync", "")],
            "appendfsync",
            "argument(s) must be one of the following: everysec, always, no",
        ),
        (&[("save", "1 1 1")], "save", "Invalid save parameters"),
        (
            &[("maxmemory-clients", "101%")],
            "maxmemory-clients",
            "percentage argument must be less or equal to 100",
        ),
    ] {
        assert_eq!(set(&config, pairs).err().unwrap(), set_failure(name, reason));
    }
    assert_eq!(
        set(&config, &[("a\r\nb", "1")]).err().unwrap(),
        "ERR Unknown option or number of arguments for CONFIG SET - 'a  b'"
    );
    let local_only = load("enable-protected-configs local").unwrap();
    assert_eq!(value(&set(&local_only, &[("dir", "/")]).unwrap(), "dir"), "/");
    assert!(local_only.with_changes(&[(b"dir", b"/")], false).is_err());
}

#[test]
fn rewrite_touches_only_what_changed() {
    let folder = Folder::new();
    let config = folder
        .load("# Mine\r\nMAXMEMORY  1024MB\r\nport 1\r\n\r\nlua-time-limit 1\r\nport 2\r\n# End")
        .unwrap();
    let changes = [("port", "3"), ("busy-reply-threshold", "4"), ("proto-max-bulk-len", "2097152")];
    let config = set(&config, &changes).unwrap();
    let expected = "# Mine\r\nMAXMEMORY  1024MB\r\nport 3\r\n\r\nbusy-reply-threshold 4\r\n# End\r\n\
                    # Generated by CONFIG REWRITE\r\nproto-max-bulk-len 2mb\r\n";
    for _ in 0..2 {
        config.rewrite().unwrap();
        assert_eq!(folder.read(), expected);
    }
}

#[test]
fn rewrite_keeps_links_and_permissions_and_leaves_no_litter() {
    let folder = Folder::new();
    folder.write("/real.conf", "port 1\n");
    fs::set_permissions(folder.path("/real.conf"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.conf", folder.path("/redis.conf")).unwrap();
    folder.start(&["--port", "2"]).unwrap().rewrite().unwrap();
    assert_eq!(fs::read_to_string(folder.path("/real.conf")).unwrap(), "port 2\n");
    assert_eq!(fs::metadata(folder.path("/real.conf")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn rewrite_restores_a_deleted_file_and_spares_a_broken_one() {
    assert_eq!(Config::default().rewrite().unwrap_err(), "ERR The server is running without a config file");
    let folder = Folder::new();
    let config = folder.load("port 1").unwrap();
    folder.write("/redis.conf", "half an edit");
    assert!(config.rewrite().unwrap_err().contains("redis.conf, line 1: "));
    assert_eq!(folder.read(), "half an edit");
    fs::remove_file(folder.path("/redis.conf")).unwrap();
    config.rewrite().unwrap();
    assert_eq!(folder.start(&[]).unwrap().port, 1);
}

/// Mostly valid values. None is a host name, which would be looked up.
fn random_value(rng: &mut fastrand::Rng, directive: &Directive) -> Vec<u8> {
    #[rustfmt::skip]
    const LISTS: &[&str] = &["", "1 2", "3 4 5 6", "0 1 2", "* -::1", "normal 1kb 2 3", "now save", "50%", "KEA"];
    match directive.syntax {
        Syntax::YesNo => rng.choice(["yes", "NO"]).unwrap().into(),
        Syntax::OneOf(names) => (*rng.choice(names).unwrap()).into(),
        Syntax::Integer(min, max) => rng.i64(min..=max).to_string().into(),
        Syntax::Size(min, max) => (rng.u64(min..=max) << rng.u32(..40)).to_string().into(),
        Syntax::Text if rng.bool() => {
            (0..rng.usize(..6)).map(|_| rng.choice(*b"a \"'\\#\0\r\n\t\x0b\xff").unwrap()).collect()
        }
        _ if directive.name() == "bind" => rng.choice(["", "* -::1", "127.0.0.2"]).unwrap().into(),
        _ => (*rng.choice(LISTS).unwrap()).into(),
    }
}

fn with_random_changes(rng: &mut fastrand::Rng, mut config: Config) -> Config {
    for directive in
        Directive::all().filter(|directive| !directive.has(Traits::IMMUTABLE | Traits::FILE_ONLY))
    {
        let value = match rng.u8(..6) {
            0 => directive.get(&Config::default()),
            1 | 2 => random_value(rng, directive),
            _ => continue,
        };
        config = config.with_changes(&[(directive.name().as_bytes(), &value)], true).unwrap_or(config);
    }
    config
}

#[test]
fn a_rewritten_file_gives_the_same_config_even_around_includes() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3 {
        let folder = Folder::new();
        let random_file = |rng: &mut fastrand::Rng| {
            let mut lines = all_values(&with_random_changes(rng, Config::default()));
            lines.retain(|line| {
                !line.starts_with("include") && (line.starts_with("save") || rng.u8(..4) == 0)
            });
            lines.join("\n")
        };
        folder.write("/other.conf", &random_file(&mut rng));
        let text = format!("{}\ninclude $DIR/other.conf\n{}", random_file(&mut rng), random_file(&mut rng));
        let mut config = folder.load(&text).unwrap();
        for _ in 0..3 {
            config = with_random_changes(&mut rng, config);
            config.rewrite().unwrap();
            assert_eq!(all_values(&folder.start(&[]).unwrap()), all_values(&config));
        }
    }
}
