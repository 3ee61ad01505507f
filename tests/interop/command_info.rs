//! Cluster clients, proxies and ACL rules act on `COMMAND INFO`, so ours must be Redis's.

use slabline_test_support::{Launch, Reply, Server};

const FACTS: [&str; 7] = ["name", "arity", "flags", "first key", "last key", "key step", "ACL categories"];

/// How the commands begin that a Redis without modules lacks.
const NOT_IN_REDIS: &[&str] = &["topkeys", "bf.", "cl.throttle", "lease.", "keyrule"];

fn in_order(fact: &Reply) -> Vec<&Reply> {
    let mut items = fact.as_items().map_or_else(|| vec![fact], |items| items.iter().collect());
    items.sort();
    items
}

/// They decide whether a user needs to read a key, to write it, or both.
fn key_flags(description: &[Reply]) -> Vec<Vec<&Reply>> {
    description[8].items().iter().map(|spec| in_order(spec.field("flags"))).collect()
}

#[test]
fn every_command_has_the_arity_flags_keys_and_categories_of_redis() {
    let (slabline, redis) = (Server::start(""), Launch::peer("redis-server").start());
    let (mut ours, mut theirs) = (slabline.connect(), redis.connect());
    let names: Vec<_> = ours.run("COMMAND LIST").items().iter().map(Reply::text).collect();
    for expected in ["get", "config|get"] {
        assert!(names.iter().any(|name| name == expected), "COMMAND LIST lacks {expected}");
    }

    let mut differences = Vec::new();
    for name in names.iter().filter(|name| !NOT_IN_REDIS.iter().any(|prefix| name.starts_with(prefix))) {
        let replies = [&mut ours, &mut theirs].map(|client| client.run(&format!("COMMAND INFO {name}")));
        let [Some(ours), Some(theirs)] = replies.each_ref().map(|reply| reply.items()[0].as_items()) else {
            differences.push(format!("{name}: only one server describes it"));
            continue;
        };
        assert_eq!(ours.len(), theirs.len(), "fields of {name}");
        let (our_flags, their_flags) = (key_flags(ours), key_flags(theirs));
        if our_flags != their_flags {
            differences.push(format!("{name}: key flags: {our_flags:?}, Redis has {their_flags:?}"));
        }
        for ((fact, ours), theirs) in FACTS.iter().zip(ours).zip(theirs) {
            if in_order(ours) != in_order(theirs) {
                differences.push(format!("{name}: {fact}: {ours:?}, Redis has {theirs:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_command_and_subcommand_of_redis_7_4_is_there() {
    let (slabline, redis) = (Server::start(""), Launch::peer("redis-server").start());
    let (ours, mut theirs) = (slabline.connect().run("COMMAND LIST"), redis.connect());
    let mut names: Vec<_> = theirs.run("COMMAND LIST").items().iter().map(Reply::text).collect();
    names.retain(|name| {
        let since = theirs.run(&format!("COMMAND DOCS {name}")).field(name).field("since").text();
        since.split('.').next().unwrap().parse::<u32>().unwrap() < 8
    });
    assert!(names.len() > 350, "Redis lists only {names:?}");
    names.retain(|name| !ours.items().contains(&Reply::bulk(name)));
    assert!(names.is_empty(), "{names:?} are missing");
}

#[test]
fn acl_rules_may_name_every_command_and_category_of_the_peers() {
    let slabline = Server::start("");
    let mut ours = slabline.connect();
    for peer in ["redis-server", "valkey-server"].map(|name| Launch::peer(name).start()) {
        for (listing, mark) in [("COMMAND LIST", ""), ("ACL CAT", "@")] {
            for name in peer.connect().run(listing).items().iter().map(Reply::text) {
                ours.ok(&format!("ACL SETUSER app +{mark}{name} -{mark}{name}"));
            }
        }
        ours.ok(&peer.connect().run("ACL LIST").items()[0].text().replacen("user", "ACL SETUSER", 1));
    }
}
