//! Lets the loop make a call that nearly always returns at once, without the risk that clients wait when it does not.
//!
//! The loop lets go of its state for the length of such a call. A second thread looks in every few milliseconds,
//! and if it finds the same call still running, it takes the state and is the loop until the call returns. So one
//! thread at a time owns the data, as ever. The second thread sleeps while calls are rare, and none is made then.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// A call that hangs holds clients up for one to two of these.
const LOOK_INTERVAL: Duration = Duration::from_millis(4);
const IDLE_LOOKS: u32 = 3;

/// Calls that are further apart than this save less than watching them costs.
const FREQUENT: Duration = Duration::from_millis(1);

/// As much as a main thread has, which scripts count on.
const STACK_BYTES: usize = 8 << 20;

/// The count of steps while nobody watches. Otherwise it is odd during a call, and even between calls.
const UNWATCHED: u64 = 0;

struct Shared<T> {
    state: Mutex<T>,
    steps: AtomicU64,
    is_over: AtomicBool,
}

/// The state, as the main thread holds it.
pub struct Lead<'a, T> {
    shared: &'a Shared<T>,
    state: Option<MutexGuard<'a, T>>,
    standby: Option<Thread>,
    interrupt: &'a dyn Fn(),
    last_wish: Instant,
}

/// Runs `lead` on this thread. `turn` is one turn of the loop, which `interrupt` must make return soon, and which
/// says whether there can be another.
pub fn with_standby<T: Send, R>(
    state: T,
    turn: impl Fn(&mut T) -> bool + Sync,
    interrupt: &dyn Fn(),
    lead: impl FnOnce(&mut Lead<'_, T>) -> R,
) -> (T, R) {
    let shared = Shared { state: Mutex::new(state), steps: UNWATCHED.into(), is_over: false.into() };
    let outcome = thread::scope(|scope| {
        let builder = thread::Builder::new().name("standby".into()).stack_size(STACK_BYTES);
        // Without the thread, no call is ever watched.
        let standby =
            builder.spawn_scoped(scope, || shared.stand_by(&turn)).ok().map(|it| it.thread().clone());
        lead(&mut Lead {
            shared: &shared,
            state: Some(shared.lock()),
            standby,
            interrupt,
            last_wish: Instant::now(),
        })
    });
    (shared.state.into_inner().unwrap_or_else(PoisonError::into_inner), outcome)
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stand_by(&self, turn: &impl Fn(&mut T) -> bool) {
        let (mut seen, mut idle_looks) = (UNWATCHED, 0);
        while !self.is_over.load(SeqCst) {
            let steps = self.steps.load(SeqCst);
            idle_looks = if std::mem::replace(&mut seen, steps) == steps { idle_looks + 1 } else { 0 };
            if steps == UNWATCHED {
                thread::park();
                continue;
            }
            if steps % 2 == 1 && idle_looks > 0 {
                if let Ok(mut state) = self.state.try_lock() {
                    while self.steps.load(SeqCst) == steps && turn(&mut state) {}
                }
            } else if idle_looks >= IDLE_LOOKS {
                _ = self.steps.compare_exchange(steps, UNWATCHED, SeqCst, SeqCst);
            }
            thread::park_timeout(LOOK_INTERVAL);
        }
    }
}

impl<T> Lead<'_, T> {
    /// Makes a call that does not need the state, if it would be watched. `None` if not.
    #[inline]
    pub fn risk<R>(&mut self, call: impl FnOnce() -> R) -> Option<R> {
        let steps = &self.shared.steps;
        if steps.fetch_update(SeqCst, SeqCst, |steps| (steps != UNWATCHED).then_some(steps + 1)).is_err() {
            let (standby, now) = (self.standby.as_ref()?, Instant::now());
            if now - std::mem::replace(&mut self.last_wish, now) < FREQUENT {
                steps.store(2, SeqCst);
                standby.unpark();
            }
            return None;
        }
        self.state = None;
        let outcome = call();
        steps.fetch_add(1, SeqCst);
        self.state = Some(self.shared.state.try_lock().unwrap_or_else(|_| {
            (self.interrupt)();
            self.shared.lock()
        }));
        Some(outcome)
    }
}

impl<T> Drop for Lead<'_, T> {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
        if let Some(standby) = &self.standby {
            standby.unpark();
        }
    }
}

impl<T> Deref for Lead<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.state.as_ref().expect("it is let go only during a call")
    }
}

impl<T> DerefMut for Lead<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.state.as_mut().expect("it is let go only during a call")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn the_standby_takes_turns_while_a_call_hangs_and_only_then() {
        let (served, is_served) = mpsc::channel();
        let (interrupt, is_interrupted) = mpsc::channel();
        let turn = |(turns, is_interrupted): &mut (u32, mpsc::Receiver<()>)| {
            *turns += 1;
            served.send(()).is_ok() && is_interrupted.recv().is_ok()
        };
        with_standby((0, is_interrupted), turn, &|| _ = interrupt.send(()), |lead| {
            for round in 1..=3 {
                while lead.risk(|| is_served.recv().unwrap()).is_none() {}
                thread::sleep(LOOK_INTERVAL * IDLE_LOOKS * 2);
                assert_eq!(lead.0, round);
            }
        });
    }
}
