//! `CLIENT PAUSE`: for a while, commands wait unread and the data stands still.

use slabline_storage::Store;

use super::{Context, Engine, Gates, Server};
use crate::table::Command;
use crate::table::flags::{MAY_WRITE, PUBLISHES, WRITE};

impl Context<'_> {
    /// Closes `gate` for a time. A pause that is under way gets neither shorter nor looser.
    pub fn pause(&mut self, gate: Gates, duration_ms: i64) {
        let end_us = self.server.now_us.saturating_add(duration_ms.saturating_mul(1000));
        self.server.pause_end_us = self.server.pause_end_us.max(Some(end_us));
        self.server.gates |= gate;
        self.server.update_pause(self.store);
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
        self.gates.contains(Gates::WRITES_PAUSED)
    }

    /// Replication pauses writes too, and a replica leaves it to its primary to remove keys.
    pub fn update_pause(&mut self, store: &mut Store) {
        let is_paused = self.pause_end_us.is_some() || self.replication.pauses_writes();
        let mut opening = Gates::empty();
        opening.set(Gates::WRITES_PAUSED, !is_paused);
        opening.set(Gates::ALL_PAUSED, self.pause_end_us.is_none());
        if self.gates.intersects(opening) {
            self.open_gates(opening);
        }
        self.gates.set(Gates::WRITES_PAUSED, is_paused);
        store.keep_all_keys(is_paused || self.replication.is_replica());
        self.tasks.look_for_work();
    }
}

impl Engine<'_> {
    /// Waiters whose keys became ready in the pause are served after the running command, or in this turn.
    pub fn unpause(&mut self) {
        if self.server.pause_end_us.take().is_some() {
            self.server.update_pause(self.store);
        }
    }

    #[inline]
    pub(super) fn end_overdue_pause(&mut self) {
        if self.server.pause_end_us.is_some_and(|end_us| end_us <= self.server.now_us) {
            self.unpause();
        }
    }
}
