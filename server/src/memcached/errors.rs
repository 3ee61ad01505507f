//! Errors, in memcached's words.

use slabline_protocol::ProtocolError;
use slabline_protocol::memcached::UNKNOWN;

use crate::engine::{Context, Mode, TOO_MANY_CLIENTS};
use crate::error::Error;
use crate::table::flags::NO_REPLY;

/// What a connection is told in place of `refusal`, which is in RESP.
pub fn reword_refusal(refusal: &str) -> String {
    if refusal == TOO_MANY_CLIENTS {
        "ERROR Too many open connections\r\n".into()
    } else {
        format!("SERVER_ERROR {}", refusal.trim_start_matches('-'))
    }
}

impl Context<'_> {
    /// Under `noreply` nothing is sent, since the client would take it for the next request's reply.
    #[cold]
    pub fn fail_in_memcached(&mut self, error: &Error) {
        let is_silent =
            error.text().is_empty() || self.session.last_command.is_some_and(|command| command.is(NO_REPLY));
        let (lead, text): (&[u8], &[u8]) = match error.code() {
            b"ERROR" | b"CLIENT_ERROR" | b"SERVER_ERROR" => (b"", error.text()),
            b"OOM" => (b"SERVER_ERROR ", b"out of memory storing object"),
            b"NOAUTH" => (b"CLIENT_ERROR ", b"unauthenticated"),
            b"NOPERM" => (b"CLIENT_ERROR ", error.text()),
            _ => (b"SERVER_ERROR ", error.text()),
        };
        let code = if error.text().is_empty() { UNKNOWN.as_bytes() } else { error.code() };
        self.server.stats.count_error(code);
        if !is_silent {
            let on_one_line =
                text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte });
            self.reply.raw(lead);
            self.reply.block(&on_one_line.collect::<Vec<_>>());
        }
    }

    /// For a request that has no row. Its last argument is the error, which is empty under `noreply`.
    #[cold]
    pub fn refusal_of_memcached_request(&self, request: &[&[u8]]) -> Error {
        match request[request.len() - 1] {
            [_, ..] if self.session.needs_password(&self.server.config) => Error::NOT_AUTHENTICATED,
            line => Error::new(line),
        }
    }

    /// Ends a connection whose input cannot be framed.
    #[cold]
    pub fn hang_up_in_memcached(&mut self, error: ProtocolError) {
        let count = &mut self.server.stats.memcached.protocol_errors;
        *count += 1;
        // A client that is refused tends to come straight back.
        let level =
            if *count <= 16 || count.is_power_of_two() { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "Closing memcached client {}: {error}", self.session.peer.address);
        self.session.last_command = None;
        self.fail_in_memcached(&Error::new(format!("CLIENT_ERROR {error}")));
        self.session.mode |= Mode::CLOSING;
    }
}
