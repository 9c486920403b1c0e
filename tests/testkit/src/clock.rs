use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use anysem::Timer;
use parking_lot::Mutex;

/// A virtual clock that starts at zero and moves only when told to. Clones share their time.
#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<Mutex<State>>);

/// A deadline, then a serial number so that equal deadlines fire in the order they were made.
type Alarm = (Duration, u64);

#[derive(Debug, Default)]
struct State {
    now: Duration,
    tick: Duration,
    sleeps_made: u64,
    alarms: BTreeMap<Alarm, Waker>,
}

impl Clock {
    /// A clock whose sleeps end exactly on time.
    pub fn new() -> Self {
        Self::default()
    }

    /// A coarse clock: a sleep ends at the first multiple of `tick` at or after its deadline.
    pub fn with_tick(tick: Duration) -> Self {
        let clock = Self::new();
        clock.0.lock().tick = tick;
        clock
    }

    /// Jumps forward and wakes the sleeps that are due, earliest first.
    pub fn advance(&self, by: Duration) {
        let due = {
            let mut state = self.0.lock();
            state.now += by;
            let first_not_due = (state.now, u64::MAX);
            let later = state.alarms.split_off(&first_not_due);
            std::mem::replace(&mut state.alarms, later)
        };
        due.into_values().for_each(Waker::wake);
    }

    /// Jumps to the end of the earliest polled sleep. Returns `false` if there is none.
    pub fn advance_to_next(&self) -> bool {
        (self.next_deadline())
            .inspect(|deadline| self.advance(*deadline - self.now()))
            .is_some()
    }

    /// When the earliest polled sleep ends.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.0.lock().alarms.keys().next().map(|alarm| alarm.0)
    }

    /// Runs `future` as a busy executor would: each poll comes `lateness()` after its wake.
    pub fn polling_late<F: Future, L: FnMut() -> Duration>(
        &self,
        mut lateness: L,
        future: F,
    ) -> impl Future<Output = F::Output> + use<F, L> {
        let (clock, mut future, mut delay) = (self.clone(), Box::pin(future), None);
        poll_fn(move |cx| {
            ready!(Pin::new(delay.get_or_insert_with(|| clock.sleep(lateness()))).poll(cx));
            delay = None;
            future.as_mut().poll(cx)
        })
    }

    /// How many times [`Timer::sleep`] has been called.
    pub fn sleeps_made(&self) -> u64 {
        self.0.lock().sleeps_made
    }
}

impl Timer for Clock {
    type Sleep = Sleep;

    fn now(&self) -> Duration {
        self.0.lock().now
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        let mut state = self.0.lock();
        state.sleeps_made += 1;
        let tick = state.tick.as_nanos().max(1);
        let deadline = (state.now.as_nanos() + duration.as_nanos()).next_multiple_of(tick);
        Sleep {
            clock: self.clone(),
            alarm: u64::try_from(deadline)
                .ok()
                .map(|nanos| (Duration::from_nanos(nanos), state.sleeps_made)),
        }
    }
}

/// A sleep on a [`Clock`].
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Sleep {
    clock: Clock,
    /// `None` if the deadline is too far off for the clock.
    alarm: Option<Alarm>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Some(alarm @ (deadline, _)) = self.alarm else {
            return Poll::Pending;
        };
        if deadline <= self.clock.now() {
            return Poll::Ready(());
        }
        // Bound to a name so that it is dropped after the lock: a waker may own other sleeps.
        let _replaced = self.clock.0.lock().alarms.insert(alarm, cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(alarm) = self.alarm {
            let _removed = self.clock.0.lock().alarms.remove(&alarm);
        }
    }
}
