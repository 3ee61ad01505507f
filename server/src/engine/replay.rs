//! Runs commands that come from the log, through the same batches and dispatcher as any client's.

use slabline_protocol::Limits;

use super::batch::{Next, Requests};
use super::{Client, Engine, Mode};
use crate::error::Error;

/// The log's side of the conversation: its database, and a transaction that spans chunks.
pub struct Replayer(Box<Client>);

impl Default for Replayer {
    fn default() -> Self {
        let mut client = Box::<Client>::default();
        (client.session.key, client.session.mode) = (usize::MAX, Mode::REPLAYING);
        Self(client)
    }
}

impl Replayer {
    pub fn begin_file(&mut self) {
        self.0.session.db = 0;
    }

    /// A log must not end in this state: the writes appended to it would be queued, and lost.
    pub fn is_in_transaction(&self) -> bool {
        self.0.session.mode.contains(Mode::MULTI)
    }

    /// Runs whole commands. One that fails ends the replay, since going on would lose its data unseen.
    pub fn run(&mut self, engine: &mut Engine<'_>, commands: &[u8]) -> Result<(), Error> {
        let (mut requests, mut position) = (Requests::default(), 0);
        let table = engine.server.config.commands.for_replay();
        let mut cx = engine.context(&mut self.0, None);
        while position < commands.len() {
            requests.truncate(0);
            let batch = requests.parse(commands, position, &Limits::new(usize::MAX / 2), &table, cx.store);
            if batch.requests.is_empty() && !matches!(batch.next, Next::MoreInput) {
                return Err(Error::fixed("ERR malformed command"));
            }
            requests.prefetch(cx.store);
            let start = cx.reply.mark();
            requests.run(batch.requests, &mut cx, &mut position, u64::MAX);
            super::long_reply::discard_since(cx.reply, start, cx.store);
            if let Some(error) = cx.session.replay_error.take() {
                return Err(error);
            }
            if cx.session.is_closing() {
                return Err(Error::fixed("ERR a command ended the connection"));
            }
        }
        Ok(())
    }
}
