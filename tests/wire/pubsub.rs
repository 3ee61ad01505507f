//! Messages through real sockets.

use slabline_test_support::{Reply, Server, wait_until};

use crate::KB;

#[test]
fn every_subscriber_gets_every_message_in_order() {
    let server = Server::start("");
    let mut subscribers: Vec<_> = (0..20).map(|_| server.connect()).collect();
    for (number, subscriber) in subscribers.iter_mut().enumerate() {
        subscriber.run(["HELLO 2", "HELLO 3"][number % 2]);
        subscriber.run("SUBSCRIBE news");
    }
    let messages: Vec<_> = (0..100).map(|n| format!("{n}{}", "x".repeat(n * 100))).collect();
    let replies = server.connect().pipeline(messages.iter().map(|message| format!("PUBLISH news {message}")));
    assert_eq!(replies, vec![Reply::Int(20); 100]);
    for (number, subscriber) in subscribers.iter_mut().enumerate() {
        for message in &messages {
            let parts = ["message", "news", message].map(Reply::bulk).to_vec();
            assert_eq!(subscriber.read(), [Reply::Array, Reply::Push][number % 2](parts));
        }
    }
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped() {
    for message_bytes in [KB, 100 * KB] {
        let server = Server::start("--client-output-buffer-limit pubsub 1mb 0 0");
        let (mut publisher, mut subscriber) = (server.connect(), server.connect());
        subscriber.run("SUBSCRIBE news");
        let request = format!("PUBLISH news {}", "x".repeat(message_bytes));
        wait_until("the subscriber to be dropped", || {
            publisher.pipeline(vec![&request; 500 * KB / message_bytes]).contains(&Reply::Int(0))
        });
        assert_eq!(publisher.stat("client_output_buffer_limit_disconnections"), 1);
        assert_eq!(publisher.stat("pubsub_clients"), 0);
    }
}

#[test]
fn expiry_reaches_a_subscriber_of_an_idle_server() {
    let server = Server::start("--notify-keyspace-events Ex");
    let mut subscriber = server.connect();
    subscriber.run("SUBSCRIBE __keyevent@0__:expired");
    server.connect().ok("SET session token PX 20");
    assert_eq!(subscriber.read().items()[2], Reply::bulk("session"));
}
