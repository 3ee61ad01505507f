//! Slabline follows Redis and Valkey, and they follow it, under the differential test's random commands.
//!
//! `SLABLINE_DIFF_SEED` is the first round's seed, and `SLABLINE_REPLICATED_ROUNDS` says how many there are.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use slabline_test_support::data::{Contents, fill, fill_field_deadlines, fill_streams};
use slabline_test_support::{Folder, Launch, Relay, Reply, Server, copy_files, peer_binary, wait_until};

use crate::differential::family::{Grammar, Step};
use crate::differential::number_from_env;
use crate::differential::servers::exchange;

const FAMILIES: &str = "bitmaps,dump,geo,hashes,hyperloglog,keys,lists,scripting,sets,sort,sorted-sets,streams,strings,transactions";
const LIBRARY: &str = "#!lua name=library\nredis.register_function('one', function() return 1 end)";
const STEPS_PER_ROUND: usize = 400;

#[track_caller]
fn start(program: &str) -> Server {
    let launch = if program == "slabline" { Launch::slabline() } else { Launch::peer(program) };
    launch.args(["--repl-diskless-sync-delay", "0", "--repl-backlog-size", "64mb"]).start()
}

#[track_caller]
fn run(server: &Server, steps: &[Step<'_>]) -> Vec<Reply> {
    let (requests, mut replies) = (Vec::from_iter(steps.iter().flat_map(|step| &step.requests)), Vec::new());
    exchange(&mut server.connect(), &requests, &mut replies).expect("talking to a server");
    replies
}

fn round(grammar: &Grammar, seed: u64) -> Vec<Step<'_>> {
    let mut rng = Rng::with_seed(seed);
    [grammar.setup(&mut rng), grammar.steps(STEPS_PER_ROUND, &mut rng)].concat()
}

fn mentions(step: &Step<'_>, word: &[u8]) -> bool {
    step.requests.iter().flat_map(|request| &request.args).any(|arg| arg.eq_ignore_ascii_case(word))
}

/// Leaves out the steps that `server` refuses, as it does those with commands and options that it lacks.
fn keep_known(steps: &mut Vec<Step<'_>>, server: &Server) {
    let mut replies = run(server, steps).into_iter();
    steps.retain(|step| {
        let own = replies.by_ref().take(step.requests.len());
        own.filter(|reply| format!("{reply:?}").contains("-ERR")).count() == 0
    });
}

/// A full sync while writes go on, then rounds that each end in equal data, then a promotion.
fn migrate(from: &str, to: &str) -> Server {
    let (primary, replica, grammar) = (start(from), start(to), Grammar::load(Some(FAMILIES)));
    // Valkey lacks some of Redis's commands, and passes on repeated options that its own replicas refuse.
    let rehearsal = match [from, to] {
        [_, "valkey-server"] => Some(start(to)),
        ["valkey-server", _] => Some(start("redis-server")),
        _ => None,
    };
    let mut client = primary.connect();
    fill(&mut client, "");
    fill_streams(&mut client, "");
    fill_field_deadlines(&mut client, "");
    replica.follow(primary.port());
    while replica.info("master_link_status") != "up" {
        client.pipeline(["INCR count", "RPUSH list:large more"]);
    }
    replica.assert_mirrors(&primary);
    fill_field_deadlines(&mut client, "later:");
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    let (library, value) = (client.run("FUNCTION DUMP"), client.run("DUMP hash"));
    client.ok("FUNCTION FLUSH");
    client.call(&[&b"FUNCTION"[..], b"RESTORE", library.bytes()]);
    client.call(&[&b"RESTORE-ASKING"[..], b"restored", b"0", value.bytes()]);
    replica.assert_mirrors(&primary);
    assert_eq!(replica.connect().run("FUNCTION LIST").items().len(), 1);

    // A peer does not tell its replicas of every new stream consumer, so one of its own shows what they can know.
    let control = (from != "slabline").then(|| start(from));
    if let Some(control) = &control {
        control.follow(primary.port());
        // A round's FLUSHALL would abort a peer's full sync.
        control.catch_up_with(&primary);
    }
    for seed in (number_from_env("SLABLINE_DIFF_SEED", 1)..)
        .take(number_from_env("SLABLINE_REPLICATED_ROUNDS", 60) as _)
    {
        println!("SLABLINE_DIFF_SEED={seed}");
        let mut steps = round(&grammar, seed);
        rehearsal.iter().for_each(|server| keep_known(&mut steps, server));
        // Redis can change a damaged sketch in a command that fails, and then tells its replicas nothing.
        steps.retain(|step| from == "slabline" || !mentions(step, b"damaged"));
        // These can put a group's count of reads past its stream's length, where every replica caps it.
        steps.retain(|step| {
            from == "redis-server" || !(mentions(step, b"ENTRIESREAD") || mentions(step, b"ENTRIESADDED"))
        });
        // Limits decide the bytes of a HyperLogLog, so all need the same.
        let settings = steps.iter().filter(|step| mentions(step, b"CONFIG"));
        let (settings, replicas) =
            (Vec::from_iter(settings.cloned()), || [&replica].into_iter().chain(&control));
        replicas().for_each(|server| _ = run(server, &settings));
        run(&primary, &steps);
        client.ok("SET not empty");
        replicas().for_each(|server| server.catch_up_with(&primary));
        let [expected, or_else] = [&primary, control.as_ref().unwrap_or(&primary)]
            .map(|server| Contents::of(&mut server.connect()));
        expected.assert_either_held_by(&or_else, &mut replica.connect());
    }
    assert_eq!(primary.syncs(), (1 + control.iter().count(), 0));
    assert!(to == "slabline" || replica.info("unexpected_error_replies") == "0");
    drop(control);
    client.ok("FLUSHALL");

    // The old primary follows in its turn, with no full sync.
    client.ok(&format!("FAILOVER TO 127.0.0.1 {}", replica.port()));
    replica.wait_for_info("role:master");
    replica.connect().run("INCR afterwards");
    primary.assert_mirrors(&replica);
    assert_eq!(replica.syncs(), (0, 1));
    primary
}

#[test]
fn slabline_follows_redis_through_every_write_command() {
    let redis = migrate("redis-server", "slabline");
    let writes = |server: &Server| {
        let names = server.connect().run("COMMAND LIST FILTERBY ACLCAT write");
        BTreeSet::from_iter(names.items().iter().map(Reply::text))
    };
    let (ours, theirs, calls) =
        (writes(&start("slabline")), writes(&redis), redis.connect().run("INFO commandstats").text());
    let unseen = ours.intersection(&theirs).filter(|name| !calls.contains(&format!("cmdstat_{name}:")));
    assert_eq!(Vec::from_iter(unseen), [""; 0]);
}

#[test]
fn slabline_follows_valkey() {
    migrate("valkey-server", "slabline");
}

#[test]
fn redis_follows_slabline() {
    migrate("slabline", "redis-server");
}

#[test]
fn valkey_follows_slabline() {
    migrate("slabline", "valkey-server");
}

#[test]
fn slabline_follows_itself() {
    migrate("slabline", "slabline");
}

#[test]
fn a_snapshot_comes_from_a_peers_disk_too() {
    for peer in ["redis-server", "valkey-server"] {
        let primary = Launch::peer(peer).args(["--repl-diskless-sync", "no"]).start();
        fill(&mut primary.connect(), "");
        let replica = primary.start_replica("");
        assert_eq!(primary.connect().pipeline(["INCR count", "WAIT 1 0"])[1], Reply::Int(1));
        replica.assert_mirrors(&primary);
    }
}

#[test]
fn links_that_are_cut_at_random_bytes_go_on_without_a_full_sync() {
    const CUTS: usize = 16;
    let (grammar, mut rng) =
        (Grammar::load(Some("hashes,lists,scripting,strings,transactions")), Rng::with_seed(1));
    for [from, to] in [["slabline"; 2], ["redis-server", "slabline"], ["slabline", "redis-server"]] {
        let (primary, replica) = (start(from), start(to));
        let (relay, mut client) = (Relay::to(&primary), primary.connect());
        replica.follow(relay.port());
        replica.catch_up_with(&primary);
        relay.close();
        primary.wait_for_info("connected_slaves:0");
        // Redis asks for a full sync if its link breaks while it flushes.
        let mut steps = grammar.steps(STEPS_PER_ROUND, &mut rng);
        steps.retain(|step| !mentions(step, b"FLUSHDB") && !mentions(step, b"FLUSHALL"));
        for some in steps.chunks(10) {
            run(&primary, some);
            // These show a part that is applied twice or not at all.
            client.pipeline(["MULTI", "INCR count", "SELECT 11", "RPUSH counts 1", "EXEC", "SELECT 12"]);
        }
        // Past the greeting, which would only cost time.
        let span = client.stat("master_repl_offset") / CUTS;
        relay.open((0..CUTS).map(|_| rng.usize(200..span)));
        replica.assert_mirrors(&primary);
        assert_eq!(primary.syncs(), (1, CUTS + 1), "{from} to {to}");
    }
}

/// Starts Redis on a copy of a server's AOF.
fn redis_from_aof(server: &Server, folder: &Folder, args: &str) -> Server {
    copy_files(server.folder(), &folder.path(""));
    folder.launch(Launch::peer("redis-server"), &format!("--appendonly yes {args}")).start()
}

#[test]
fn redis_takes_renamed_commands_and_passes_over_key_rules() {
    const RENAMES: &str = "--rename-command FLUSHDB WIPE --rename-command DEL DROP --rename-command ECHO SAY";
    for renames in [RENAMES, &RENAMES[..RENAMES.rfind(" --").unwrap()]] {
        let primary = Server::start(renames);
        let mut client = primary.connect();
        client.pipeline(["SET wiped 1", "KEYRULE SET early: evict no"]);
        client.rewrite_log();
        let replica = Launch::peer("redis-server").args(renames.split(' ')).start();
        replica.follow(primary.port());
        replica.catch_up_with(&primary);
        client.pipeline(["WIPE", "KEYRULE SET late: jitter 1", "MSET kept 1 dropped 1", "DROP dropped"]);
        client.ok("SET expired 1 PX 1");
        primary.wait_for_info("expired_keys:1");
        client.ok("SET kept 2");
        replica.assert_mirrors(&primary);
        assert_eq!(
            [replica.info("unexpected_error_replies"), replica.info("db0")[..7].into()],
            ["0", "keys=1,"]
        );
        let folder = Folder::default();
        Contents::of(&mut client).assert_held_by(&mut redis_from_aof(&primary, &folder, renames).connect());
    }
}

#[test]
fn stored_results_do_not_depend_on_the_order_of_ties() {
    let (primary, replica) = (start("slabline"), start("redis-server"));
    replica.follow(primary.port());
    replica.catch_up_with(&primary);
    let mut client = primary.connect();
    for number in 0..1500 {
        let (weight, east) = (number % 3, f64::from(number % 7 - 3) / 100.0);
        client.pipeline([
            format!("SADD set m{number}"),
            format!("RPUSH list m{number}"),
            format!("SET weight:m{number} {weight}"),
            format!("GEOADD places {east} 0 m{number}"),
        ]);
    }
    let replies = client.pipeline([
        "SORT set BY weight:* ALPHA STORE a",
        "SORT list BY weight:* ALPHA DESC LIMIT 5 40 STORE b",
        "GEOSEARCHSTORE c places FROMLONLAT 0 0 BYRADIUS 9 km COUNT 300 ANY",
        "GEOSEARCHSTORE d places FROMLONLAT 0 0 BYRADIUS 9 km ASC COUNT 300 STOREDIST",
    ]);
    assert_eq!(replies, [1500, 40, 300, 300].map(Reply::Int));
    replica.assert_mirrors(&primary);
}

/// Without its second channel, Redis 8 introduces itself just as 7.0 does.
#[test]
fn a_redis_of_unknown_age_gets_rdb_10_or_keeps_its_data() {
    let primary = start("slabline");
    let mut client = primary.connect();
    [fill, fill_streams, fill_field_deadlines].iter().for_each(|fill| fill(&mut client, ""));
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    let replica = Launch::peer("redis-server").args(["--repl-rdb-channel", "no"]).start();
    replica.connect().ok("SET old 1");
    replica.follow(primary.port());
    wait_until("two refusals", || primary.output().matches("Refusing a full sync").count() > 1);
    assert_eq!((replica.connect().run("GET old"), primary.syncs()), (Reply::bulk("1"), (0, 0)));
    client.run("DEL timed timed:large");
    replica.assert_mirrors(&primary);
    assert!(fs::read(replica.folder().join("dump.rdb")).unwrap().starts_with(b"REDIS0010"));
    assert_eq!(replica.connect().run("FUNCTION LIST").items().len(), 1);
}

#[test]
fn redis_cli_takes_a_backup() {
    let (server, folder) = (Server::start(""), Folder::default());
    let mut client = server.connect();
    [fill, fill_field_deadlines, fill_streams].iter().for_each(|fill| fill(&mut client, ""));
    client.call(&["FUNCTION", "LOAD", LIBRARY]);
    for option in ["--functions-rdb", "--rdb"] {
        let args = format!("-h 127.0.0.1 -p {} {option} dump.rdb", server.port());
        let (code, output) = folder.run(peer_binary("redis-cli"), &args);
        assert_eq!(code, Some(0), "{output}");
        let redis =
            Launch::peer("redis-server").file("dump.rdb", fs::read(folder.path("dump.rdb")).unwrap()).start();
        assert_eq!(redis.connect().run("FCALL one 0"), Reply::Int(1));
        if option == "--rdb" {
            Contents::of(&mut client).assert_held_by(&mut redis.connect());
        } else {
            assert_eq!(redis.connect().run("DBSIZE"), Reply::Int(0));
        }
    }
    server.wait_for_info("connected_slaves:0");
    assert_eq!(server.info("repl_backlog_active"), "0");
}
