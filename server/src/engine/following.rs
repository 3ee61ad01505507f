//! The primary's turn on a replica. Its commands go through the same batches and dispatcher as any client's,
//! but get no replies, see nothing as expired, and are counted by the byte.

use slabline_protocol::Limits;

use super::batch::{Next, Requests};
use super::turn::{TURN_US, Turn};
use super::{Client, ClientKey, Engine, Mode, Progress};

const LIMITS: Limits = Limits::new(usize::MAX / 2);

impl Engine<'_> {
    #[inline(never)]
    pub(super) fn take_primary_turn(&mut self, key: ClientKey) {
        let Some(mut client) = self.server.clients.check_out(key) else { return };
        let mut turn = None;
        client.session.progress = match self.server.db_for_primary() {
            _ if client.session.is_closing() => Progress::Starved,
            None => self.hear_primary(&mut client),
            Some(_) if client.input.is_empty() || !client.input.has_request(&LIMITS) => {
                client.input.progress()
            }
            Some(db) => {
                client.session.db = db;
                let begun = Turn::begin(&mut client.session, &mut client.input, LIMITS, true);
                self.apply_stream(&mut client, turn.insert(begun));
                Progress::Yielded
            }
        };
        self.server.clients.check_in(client);
        turn.into_iter().for_each(|turn| self.end_client_turn(turn));
    }

    fn apply_stream(&mut self, client: &mut Client, turn: &Turn) {
        let (input, mut position) = (turn.bytes(), turn.input.start);
        let (table, mut requests) = (self.server.replay_table.clone(), Requests::default());
        let mut cx = self.context(client, turn.shared.as_ref());
        cx.last_tick = cx.server.stopwatch.now();
        let (turn_end, ran_before) = (cx.server.stopwatch.after_us(TURN_US), cx.session.commands_run);
        cx.store.pause_expiry(true);
        let partial = loop {
            requests.truncate(0);
            let (start, batch) = (position, requests.parse(input, position, &LIMITS, &table, cx.store));
            requests.prefetch(cx.store);
            let replies = cx.reply.mark();
            let goes_on = requests.run(batch.requests, &mut cx, &mut position, turn_end);
            super::long_reply::discard_since(cx.reply, replies, cx.store);
            let failure = match batch.next {
                _ if cx.session.mode.intersects(Mode::HALTED) || cx.session.replay_error.is_some() => {
                    let (name, error) =
                        (cx.session.last_command.map_or("", |it| it.name), cx.session.replay_error.take());
                    Some(format!(
                        "{name} {}",
                        error.as_ref().map_or(&b"ended the link"[..], |it| it.text()).escape_ascii()
                    ))
                }
                Next::Malformed(_) | Next::Quoted { .. } if goes_on => Some("it is malformed".into()),
                _ => None,
            };
            if let Some(cause) = failure {
                cx.session.mode |= Mode::KILLED;
                cx.server.halt_upstream(cause.trim_start(), cx.store);
                break None;
            }
            let is_open = cx.session.mode.contains(Mode::MULTI);
            let open_from = if is_open { requests.start_of_last("multi", start..position) } else { position };
            cx.server.note_applied(input, turn.shared.as_ref(), start..position, open_from, cx.session.db);
            match batch.next {
                Next::Partial(partial) if goes_on => break Some(partial),
                _ if !goes_on || position == input.len() => break None,
                _ => {}
            }
        };
        cx.store.pause_expiry(false);
        turn.reached.set((position, partial));
        turn.ran_count.set(cx.session.commands_run - ran_before);
        // Acknowledgements wait for the log in their own way.
        cx.session.awaited_offset = 0;
        let saved_bytes = cx.store.saved_items().pinned_bytes();
        cx.server.durability.must_throttle(saved_bytes, cx.store);
        cx.server.tasks.note_commands(cx.store);
    }
}
