//! Talking memcached's text protocol. In the text of these tests, `|` stands for the end of a line.

use std::io::{BufRead, Read};
use std::net::SocketAddr;

use crate::{Client, Launch, Port, Server};

pub fn with_line_ends(text: &str) -> Vec<u8> {
    text.replace('|', "\r\n").into()
}

pub fn with_bars(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace("\r\n", "|")
}

/// Slabline's `memcached-port`.
pub struct MemcachedPort(pub Port);

impl MemcachedPort {
    pub fn reserve() -> Self {
        Self(Port::reserve())
    }

    pub fn args(&self) -> String {
        format!("--memcached-port {}", self.0)
    }

    /// Starts Slabline on this port, with further arguments that are split at whitespace.
    #[track_caller]
    pub fn start(&self, args: &str) -> Server {
        Launch::slabline().args(format!("{} {args}", self.args()).split_whitespace()).start()
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        Client::tcp(self.address()).expect("connecting to the memcached port")
    }
}

impl Client {
    /// Sends lines, and asserts that exactly these come next.
    #[track_caller]
    pub fn converse(&mut self, request: &str, reply: &str) {
        self.write(&with_line_ends(request));
        self.expect(&with_line_ends(reply));
    }

    /// Sends lines, and returns all that they are answered with.
    #[track_caller]
    pub fn exchange(&mut self, request: &str) -> String {
        self.write(&with_line_ends(&format!("{request}mn|")));
        let mut reply = Vec::new();
        loop {
            let start = reply.len();
            let len = self.stream.by_ref().read_until(b'\n', &mut reply).expect("reading a line");
            assert!(len > 0, "the connection closed after {}", with_bars(&reply));
            if reply[start..] == *b"MN\r\n" {
                return with_bars(&reply[..start]);
            }
        }
    }
}
