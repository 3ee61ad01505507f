//! Redis's own Sentinel watches Slabline, and fails it over.

use std::process::{Command, Stdio};
use std::thread;

use slabline_test_support::{
    Client, Launch, Port, Process, Reply, Server, Signal, peer_binary, slabline_binary, wait_for, wait_until,
};

/// Waits until a Sentinel knows of both other Sentinels, and of both replicas' links.
#[track_caller]
fn wait_until_informed(mut sentinel: Client) {
    wait_until("a Sentinel to know everybody", || {
        let replicas = sentinel.run("SENTINEL REPLICAS main");
        let linked = replicas.items().iter().filter(|it| it.field("master-link-status").text() == "ok");
        linked.count() == 2 && sentinel.run("SENTINEL SENTINELS main").items().len() == 2
    });
}

/// Writes until the server dies, and returns how many writes both replicas confirmed.
fn write_until_killed(mut client: Client) -> i64 {
    let mut confirmed = 0;
    loop {
        let request = format!("RPUSH writes {confirmed}\r\nWAIT 2 0\r\n");
        match client
            .try_write(request.as_bytes())
            .and_then(|()| client.try_read())
            .and_then(|_| client.try_read())
        {
            Ok(count) => assert_eq!(count, Reply::Int(2)),
            Err(_) => return confirmed,
        }
        confirmed += 1;
    }
}

#[test]
fn no_confirmed_write_is_lost_with_the_primary_which_then_rejoins() {
    let mut primary = Launch::slabline().config("").start();
    let follows = format!("replicaof 127.0.0.1 {}\n", primary.port());
    let replicas = [(); 2].map(|()| Launch::slabline().config(&follows).start());
    replicas.iter().for_each(|replica| replica.catch_up_with(&primary));
    let config = format!(
        "sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main 2000\n\
         sentinel failover-timeout main 5000\n",
        primary.port()
    );
    let sentinels = [(); 3].map(|()| Launch::peer("redis-sentinel").config(&config).start());
    sentinels.iter().for_each(|sentinel| wait_until_informed(sentinel.connect()));

    let (client, mut watcher) = (primary.connect(), primary.connect());
    let writer = thread::spawn(|| write_until_killed(client));
    wait_until("some writes", || watcher.run("LLEN writes").int() > 200);
    primary.signal(Signal::KILL);
    primary.wait_for_exit();
    let confirmed = writer.join().unwrap();

    let promoted: &Server = wait_for("a failover", || {
        let port = sentinels[0].connect().run("SENTINEL GET-MASTER-ADDR-BY-NAME main").items()[1].text();
        replicas.iter().find(|replica| replica.port().to_string() == port)
    });
    let mut client = promoted.connect();
    let kept = client.run(&format!("LRANGE writes 0 {}", confirmed - 1));
    assert_eq!(kept, Reply::Array((0..confirmed).map(|number| Reply::bulk(number.to_string())).collect()));
    client.ok("SET afterwards 1");

    let (old, sibling) = (primary.restart(), replicas.iter().find(|it| it.id() != promoted.id()).unwrap());
    for server in [sibling, &old] {
        // Sentinel closes all clients of a server that it reconfigures.
        let line = format!("replicaof 127.0.0.1 {}", promoted.port());
        let has_line =
            || std::fs::read_to_string(server.folder().join("redis.conf")).unwrap().contains(&line);
        wait_until("Sentinel to reconfigure a server", has_line);
        server.assert_mirrors(promoted);
    }
}

/// Lets the script stop what it has started, even if the test fails.
struct Example(Process);

impl Drop for Example {
    fn drop(&mut self) {
        if self.0.exit_status().is_none() {
            self.0.signal(Signal::TERM);
            self.0.wait_for_exit();
        }
    }
}

#[test]
fn the_example_starts_three_servers_and_three_sentinels_and_stops_them() {
    let [servers, sentinels] = [(); 2].map(|()| [(); 3].map(|()| Port::reserve()));
    let listed = |ports: &[Port; 3]| ports.each_ref().map(Port::to_string).join(" ");
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/failover"));
    command.env("SLABLINE", slabline_binary()).env("SENTINEL", peer_binary("redis-sentinel"));
    command.env("PORTS", listed(&servers)).env("SENTINEL_PORTS", listed(&sentinels)).stdin(Stdio::null());
    let example = Example(Process::spawn(&mut command));
    wait_until("the example to start", || example.0.output().contains("Ctrl-C stops"));
    sentinels.iter().for_each(|port| wait_until_informed(Client::tcp(port.address()).unwrap()));
    let mut primary = Client::tcp(servers[0].address()).unwrap();
    assert_eq!(primary.pipeline(["SET key value", "WAIT 2 0"])[1], Reply::Int(2));
    drop(example);
    assert!(servers.iter().chain(&sentinels).all(|port| Client::tcp(port.address()).is_err()));
}
