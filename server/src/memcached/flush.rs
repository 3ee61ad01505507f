//! `flush_all`, now or later.

use super::item::time_ms;
use super::text::{answer, operands, parse_expiry};
use crate::args::Args;
use crate::engine::{Client, Context, Engine, Gates};
use crate::error::Outcome;
use crate::table::TABLE;

/// How soon a flush that is due is tried again, while nothing may be written.
const RETRY_MS: i64 = 100;

/// Takes the place of any that is still waiting.
pub fn flush_all(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let delay = operands(cx, &args).first().map_or(Ok(0), |word| parse_expiry(word))?;
    let now_ms = cx.store.now_ms();
    cx.server.flush_due_ms = time_ms(delay, now_ms).filter(|&due_ms| due_ms > now_ms);
    if cx.server.flush_due_ms.is_none() {
        cx.server.flush_db(cx.session.db, cx.store);
        cx.log(&[b"FLUSHDB"]);
    }
    cx.server.stats.memcached.cmd_flush += 1;
    answer(cx, b"OK\r\n")
}

impl Engine<'_> {
    #[inline]
    pub fn flush_if_due(&mut self) {
        if self.server.flush_due_ms.is_some_and(|due_ms| due_ms <= self.server.now_ms()) {
            self.run_delayed_flush();
        }
    }

    #[cold]
    fn run_delayed_flush(&mut self) {
        let must_wait = self.server.is_paused()
            || self.server.gates.intersects(Gates::LOADING | Gates::WRITES_REFUSED | Gates::LACKS_REPLICAS);
        self.server.flush_due_ms = must_wait.then(|| self.server.now_ms() + RETRY_MS);
        if !must_wait {
            let mut nobody = Client::default();
            (nobody.session.key, nobody.session.peer.address) = (usize::MAX, "flush_all".into());
            self.context(&mut nobody, None).dispatch(TABLE.find(b"flushdb"), &[b"FLUSHDB"], &[]);
        }
    }
}
