//! `CLIENT PAUSE`: for a while, commands wait unread and the data stands still.

use super::{Context, Engine, Gates, Server};
use crate::table::Command;
use crate::table::flags::{MAY_WRITE, PUBLISHES, WRITE};

impl Context<'_> {
    /// Closes `gate` for a time. A pause that is under way gets neither shorter nor looser.
    pub fn pause(&mut self, gate: Gates, duration_ms: i64) {
        let end_us = self.server.now_us.saturating_add(duration_ms.saturating_mul(1000));
        self.server.pause_end_us = self.server.pause_end_us.max(Some(end_us));
        self.server.gates |= gate;
        self.store.keep_all_keys(true);
    }

    /// Whether a pause of writes must hold this request, or for `EXEC`, any that is queued.
    pub(super) fn could_write(&mut self, command: &Command, request: &[&[u8]]) -> bool {
        let (scripting, mut could) = (&mut self.server.scripting, false);
        let mut check = |command: &Command, request: &[&[u8]]| {
            could |= command.is(WRITE | PUBLISHES)
                || (command.is(MAY_WRITE) && !scripting.promises_no_writes(command.name, request));
        };
        if command.name == "exec" {
            self.session.transaction.for_each(|command, request, _| check(command, request));
        }
        check(command, request);
        could
    }
}

impl Server {
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.pause_end_us.is_some()
    }
}

impl Engine<'_> {
    /// Waiters whose keys became ready in the pause are served after the running command, or in this turn.
    pub fn unpause(&mut self) {
        if self.server.pause_end_us.take().is_some() {
            self.store.keep_all_keys(false);
            self.server.open_gates(Gates::WRITES_PAUSED | Gates::ALL_PAUSED);
            self.server.tasks.look_for_work();
        }
    }

    #[inline]
    pub(super) fn end_overdue_pause(&mut self) {
        if self.server.pause_end_us.is_some_and(|end_us| end_us <= self.server.now_us) {
            self.unpause();
        }
    }
}
