//! Taking new connections into the loop, or refusing them.

use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Token};
use socket2::Socket;

use super::Network;
use super::connection::Connection;
use super::listeners::Accepted;
use super::transport::Transport;
use crate::engine::{ClientKey, Peer, Server, Service, TOO_MANY_CLIENTS};
use crate::memcached::reword_refusal;
use crate::system::retrying;

const ACCEPTS_PER_TURN: usize = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

impl Network {
    pub(super) fn accept(&mut self, server: &mut Server) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Some(listeners) = server.listeners.as_mut().filter(|_| self.accept_in.is_some()) else {
                return;
            };
            self.accept_in = Some(Duration::ZERO);
            match listeners.accept(&server.config) {
                Accepted::Client(transport, peer) => self.admit(transport, peer, server),
                Accepted::Surplus(socket) => {
                    server.stats.rejected_connections += 1;
                    refuse(&socket, TOO_MANY_CLIENTS);
                }
                Accepted::Failed(error) => {
                    log::debug!("Cannot accept a connection: {error}");
                    self.accept_in = Some(ACCEPT_RETRY);
                    return;
                }
                Accepted::Nobody => self.accept_in = None,
            }
        }
    }

    pub(super) fn admit(&mut self, transport: Transport, peer: Peer, server: &mut Server) {
        let over_tls = (peer.service == Service::Tls).then(|| peer.clone());
        let is_memcached = peer.service == Service::Memcached;
        let key = match (server.connect(peer), over_tls) {
            (Ok(key), _) => key,
            (Err(refusal), _) if is_memcached => return refuse(&transport.socket, &reword_refusal(refusal)),
            (Err(refusal), None) => return refuse(&transport.socket, refusal),
            (Err(TOO_MANY_CLIENTS), Some(_)) => return,
            (Err(refusal), Some(peer)) => server.connect_to_refuse(peer, refusal),
        };
        self.watch(key, transport, server);
    }

    pub(super) fn watch(&mut self, key: ClientKey, transport: Transport, server: &mut Server) {
        let interest = Interest::READABLE | Interest::WRITABLE;
        if let Err(error) =
            self.poll.registry().register(&mut SourceFd(&transport.socket.as_raw_fd()), Token(key), interest)
        {
            log::warn!("Cannot watch a new connection: {error}");
            server.clients.kill(key);
        }
        self.connections.resize_with(self.connections.len().max(key + 1), || None);
        self.connections[key] = Some(Connection::new(transport));
    }
}

/// A new socket's buffer is empty, so this cannot block; and if it fails the client has gone already.
fn refuse(socket: &Socket, error: &str) {
    _ = retrying(|| socket.send(error.as_bytes()));
}
