//! The current runtime's clock, paused or not.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anysem::Timer;
use pin_project_lite::pin_project;
use tokio::runtime::{Handle, Id};
use tokio::task::{self, coop::unconstrained};

use crate::Tokio;

/// tokio cuts a longer sleep down to this, and a paused clock gets there in no time.
const LONGEST_SLEEP: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

impl Timer for Tokio {
    type Sleep = Sleep;

    #[inline]
    fn now(&self) -> Duration {
        static FIRST_CALL: LazyLock<Instant> = LazyLock::new(Instant::now);
        let (first_call, now) = (*FIRST_CALL, tokio::time::Instant::now().into_std());
        // A clock that was paused before the first call reads earlier than it, so count from
        // long before.
        match now.checked_duration_since(first_call) {
            Some(since) => LONGEST_SLEEP + since,
            None => LONGEST_SLEEP - (first_call - now),
        }
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        Sleep {
            timer: (duration <= LONGEST_SLEEP).then(|| tokio::time::sleep(duration)),
            runtime: current_runtime(),
            task: task::try_id(),
            waker: None,
        }
    }

    /// A sleep belongs to the runtime on which it was made. One that shuts down ends its sleeps,
    /// and may leave its id to another.
    #[inline]
    fn can_reuse(&self, sleep: &Sleep) -> bool {
        let is_running = sleep.timer.as_ref().is_some_and(|it| !it.is_elapsed());
        // Asking for the runtime updates a count that all its threads share.
        let is_same_task = sleep.task.is_some() && sleep.task == task::try_id();
        is_running && (is_same_task || sleep.runtime == current_runtime())
    }
}

#[inline]
fn current_runtime() -> Option<Id> {
    Handle::try_current().ok().map(|runtime| runtime.id())
}

pin_project! {
    /// A sleep on tokio's timer.
    #[must_use = "futures do nothing unless polled"]
    pub struct Sleep {
        #[pin]
        timer: Option<tokio::time::Sleep>,
        runtime: Option<Id>,
        // One that has made or polled it on that runtime.
        task: Option<task::Id>,
        // The one that `timer` will wake.
        waker: Option<Waker>,
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let Some(mut timer) = this.timer.as_pin_mut() else {
            return Poll::Pending;
        };
        // tokio wakes only at the deadline, so until then it need not hear of the same waker again.
        let is_known = (this.waker.as_ref()).is_some_and(|it| it.will_wake(cx.waker()));
        if is_known && !timer.is_elapsed() {
            return Poll::Pending;
        }
        // Only a sleep that has had another waker can have changed hands.
        if this.waker.is_some() {
            let (task, runtime) = (task::try_id(), current_runtime());
            // A blocking task can go from one runtime to another, which `can_reuse` does not see.
            if task.is_some() && task == *this.task && runtime.is_some() && runtime != *this.runtime
            {
                timer.set(tokio::time::sleep_until(timer.deadline()));
                *this.runtime = runtime;
            }
            *this.task = task.filter(|_| runtime == *this.runtime);
        }
        // Unconstrained, or a job that uses up the task's budget in every poll would keep its own
        // timeout from firing.
        let poll = pin!(unconstrained(timer)).poll(cx);
        *this.waker = poll.is_pending().then(|| cx.waker().clone());
        poll
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").finish_non_exhaustive()
    }
}
