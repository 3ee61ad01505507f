//! What takes a client on another machine, played by one on loopback, or a disk that hangs.

use std::net::TcpListener;
use std::thread;

use slabline_persistence::disk::{LocalDisk, SimDisk};
use slabline_test_support::tls::Authority;
use slabline_test_support::{Client, Port, Reply, wait_until};

use super::transport::Transport;
use super::*;
use crate::engine::{Peer, Service};

#[test]
fn protected_mode_refuses_a_tls_client_inside_tls_and_runs_nothing() {
    let (folder, authority, port) = (tempfile::tempdir().unwrap(), Authority::new(), Port::reserve());
    let identity = authority.issue();
    let mut config = Config::default();
    (config.dir, config.appendonly, config.save) = (folder.path().into(), false, Vec::new());
    (config.port, config.tls.port) = (0, port.number());
    config.bind.truncate(1);
    let file = folder.path().join("all.pem");
    std::fs::write(&file, [&*identity.certificate, &identity.key, &authority.certificate].concat()).unwrap();
    [&mut config.tls.cert_file, &mut config.tls.key_file, &mut config.tls.ca_cert_file]
        .into_iter()
        .for_each(|path| *path = Some(file.clone()));
    let EventLoop { mut store, mut server, mut network, .. } =
        EventLoop::new(config, Arc::new(LocalDisk)).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, settings) = (listener.local_addr().unwrap(), authority.client(Some(&identity)));
    let client = thread::spawn(move || {
        let mut client = Client::tls(address, settings).unwrap();
        _ = client.try_write(b"SET k v\r\n");
        client.read_to_close()
    });
    let socket = Socket::from(listener.accept().unwrap().0);
    socket.set_nonblocking(true).unwrap();
    // As the listeners do. Closing with input unread would drop a reply that was held back.
    socket.set_tcp_nodelay(true).unwrap();
    let session = server.listeners.as_ref().unwrap().tls.acceptor.as_ref().unwrap().accept();
    let peer = Peer { service: Service::Tls, is_local: false, ..Peer::default() };
    network.admit(Transport::new(socket, Some(session.unwrap().into())), peer, &mut server);
    while !client.is_finished() {
        network.poll(Some(Duration::from_millis(1)), &mut store, &mut server).unwrap();
        network.serve_ready(&mut store, &mut server);
        network.serve_handshakes(&mut store, &mut server);
    }
    assert!(client.join().unwrap().starts_with(b"-DENIED "));
    assert_eq!((store.summary(0).keys, server.clients.len()), (0, 0));
}

#[test]
fn a_write_that_hangs_holds_back_its_own_reply_and_no_reader() {
    let (disk, port, mut config) = (SimDisk::new(1, "/data"), Port::reserve(), Config::default());
    (config.dir, config.port, config.save, config.appendonly) =
        ("/data".into(), port.number(), Vec::new(), true);
    config.bind.truncate(1);
    let supervisor = Supervisor::attach(&config).unwrap();
    let event_loop = EventLoop::new(config, disk.shared()).unwrap();
    let running = thread::spawn(move || event_loop.run(supervisor).is_ok());
    let [mut writer, mut reader] =
        [(); 2].map(|()| Client::tcp(([127, 0, 0, 1], port.number()).into()).unwrap());
    wait_until("the load to end", || !reader.run("DBSIZE").is_error());
    for round in 1..=10 {
        // Writes that come this often are made by the loop itself, unless it still rests from the last that hung.
        (0..500).for_each(|_| writer.ok("SET often 1"));
        disk.hold_writes(true);
        writer.send(&["INCR", "round"]);
        wait_until("the write to be seen", || reader.run("GET round") == Reply::bulk(round.to_string()));
        assert_ne!(reader.info("aof_buffer_length"), "0");
        disk.hold_writes(false);
        assert_eq!(writer.read().int(), round);
    }
    writer.send(&["SHUTDOWN"]);
    assert!(running.join().unwrap());
}
