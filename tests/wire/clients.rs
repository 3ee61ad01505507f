//! Admitting, listing and dropping clients.

use slabline_test_support::{Client, Reply, Server, wait_until};

#[test]
fn clients_beyond_maxclients_are_refused_until_one_leaves() {
    let server = Server::start("");
    let mut admin = server.connect();
    wait_until("the start-up probe to leave", || admin.stat("connected_clients") == 1);
    admin.ok("CONFIG SET maxclients 2");
    let mut second = server.connect();
    second.ping();

    for _ in 0..3 {
        let mut refused = server.connect();
        refused.expect(b"-ERR max number of clients reached\r\n");
        refused.expect_close();
    }
    assert_eq!(admin.stat("rejected_connections"), 3);

    drop(second);
    wait_until("the second client to leave", || admin.stat("connected_clients") == 1);
    server.connect().ping();
}

#[test]
fn timeout_closes_an_idle_client_of_an_idle_server() {
    let server = Server::start("--timeout 1");
    server.connect().expect_close();
}

#[test]
fn timeout_set_at_run_time_spares_a_busy_client() {
    let server = Server::start("");
    let (mut busy, mut idle) = (server.connect(), server.connect());
    idle.ping();
    busy.ok("CONFIG SET timeout 2");
    wait_until("the idle client to be closed", || busy.stat("connected_clients") == 1);
    idle.expect_close();
}

#[test]
fn client_list_describes_each_connection() {
    let server = Server::start("");
    let (mut admin, mut worker) = (server.connect(), server.connect());
    let id = worker.pipeline(["CLIENT ID", "CLIENT SETNAME worker", "HELLO 3", "SELECT 5"])[0].int();
    let row = admin.run(&format!("CLIENT LIST ID {id}")).text();
    let addresses = format!("addr={} laddr={}", worker.local_address(), server.port().address());
    for field in format!("id={id} {addresses} name=worker db=5 resp=3 cmd=select").split(' ') {
        assert!(row.split_whitespace().any(|shown| shown == field), "no {field} in {row}");
    }
}

#[test]
fn client_kill_closes_the_named_client_alone() {
    let server = Server::start("");
    let (mut admin, mut bystander) = (server.connect(), server.connect());
    let mut kill = |filter: fn(&mut Client) -> String| {
        let mut victim = server.connect();
        victim.ping();
        let reply = admin.run(&format!("CLIENT KILL {}", filter(&mut victim)));
        victim.expect_close();
        bystander.ping();
        reply
    };
    assert_eq!(kill(|victim| format!("ID {}", victim.run("CLIENT ID").int())), Reply::Int(1));
    assert_eq!(kill(|victim| format!("ADDR {}", victim.local_address())), Reply::Int(1));
    assert_eq!(kill(|victim| victim.local_address().to_string()), Reply::status("OK"));
}

#[test]
fn client_kill_spares_the_caller_unless_told_otherwise() {
    let server = Server::start("");
    let (mut admin, mut other) = (server.connect(), server.connect());
    other.ping();
    wait_until("the start-up probe to leave", || admin.stat("connected_clients") == 2);
    assert_eq!(admin.run("CLIENT KILL TYPE normal"), Reply::Int(1));
    other.expect_close();

    admin.write(b"CLIENT KILL TYPE normal SKIPME no\r\nSET after 1\r\n");
    admin.expect(b":1\r\n");
    admin.expect_close();
    assert_eq!(server.connect().run("EXISTS after"), Reply::Int(0));
}
