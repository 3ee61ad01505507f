//! Clients that come and go.

use slabline_storage::Store;

use super::{Client, ClientKey, Mode, Peer, Server};

impl Server {
    /// Admits a connection, or gives the error to send before closing it.
    pub fn connect(&mut self, peer: Peer) -> Result<ClientKey, &'static str> {
        let Self { config, clients, stats, .. } = self;
        let refusal = if clients.len() >= config.maxclients {
            Some(TOO_MANY_CLIENTS)
        } else {
            (config.protected_mode && config.users.default_user().takes_any_password() && !peer.is_local)
                .then_some(PROTECTED)
        };
        if let Some(refusal) = refusal {
            stats.rejected_connections += 1;
            return Err(refusal);
        }
        stats.connections_received += 1;
        Ok(clients.add(peer, &config.users, self.now_us / 1000))
    }

    /// Adds a connection that this server has made itself, which no limit refuses.
    pub fn add_connection(&mut self, peer: Peer) -> ClientKey {
        self.clients.add(peer, &self.config.users, self.now_us / 1000)
    }

    /// Keeps a connection just until it can be told why it is refused.
    pub fn connect_to_refuse(&mut self, peer: Peer, refusal: &str) -> ClientKey {
        let key = self.add_connection(peer);
        if let Some(client) = self.clients.get_mut(key) {
            client.session.mode |= Mode::CLOSING;
            client.reply.raw(refusal.as_bytes());
        }
        key
    }

    /// Forgets a client that was checked out.
    pub fn disconnect(&mut self, mut client: Box<Client>, store: &mut Store) {
        self.forget_blocked(&mut client.session, store);
        self.unwatch(&mut client.session, store);
        self.stop_monitoring(&mut client.session);
        self.unsubscribe_all(&mut client.session, store);
        self.forget_tracker(&mut client.session, store);
        self.postponed.retain(|&key| key != client.session.key);
        self.durability.forget_client(client.session.key);
        self.forget_link(client.session.key);
        self.clients.remove(&client);
        let bytes = if client.reply.has_deferred() { usize::MAX } else { client.memory_bytes() };
        store.reclaimer().discard_buffer(client, bytes);
    }
}

pub const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached\r\n";

const PROTECTED: &str = "-DENIED Slabline is running in protected mode: it has no password, so it serves only \
    connections from its own machine. Set a password with 'requirepass', or, on a network that you trust, set \
    'protected-mode no'. Either works in the config file, on the command line, or by CONFIG SET from this machine.\r\n";
