//! `FUNCTION DUMP` payloads pass between Slabline and its peers.

use slabline_test_support::{Launch, Reply, Server};

#[test]
fn each_restores_the_dump_of_the_other() {
    let (ours, long) = (Server::start(""), "compressible ".repeat(50));
    let source = format!("#!lua name=l\nredis.register_function('f', function() return '{long}' end)");
    for peer in ["redis-server", "valkey-server"].map(|name| Launch::peer(name).start()) {
        for (from, to) in [(&ours, &peer), (&peer, &ours)] {
            let (mut from, mut to) = (from.connect(), to.connect());
            assert_eq!(from.call(&["FUNCTION", "LOAD", "REPLACE", &source]), Reply::bulk("l"));
            to.ok("FUNCTION FLUSH");
            let payload = from.run("FUNCTION DUMP");
            assert_eq!(to.call(&[b"FUNCTION", &b"RESTORE"[..], payload.bytes()]), Reply::status("OK"));
            assert_eq!(to.run("FCALL f 0"), Reply::bulk(&long));
        }
    }
}
