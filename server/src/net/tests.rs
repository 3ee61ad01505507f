//! What takes a client on another machine, played by one on loopback.

use std::net::TcpListener;
use std::thread;

use slabline_test_support::tls::Authority;
use slabline_test_support::{Client, Port};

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
    let EventLoop { mut store, mut server, mut network, .. } = EventLoop::new(config).unwrap();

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
