//! The current runtime's clock, paused or not.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anysem_core::Timer;
use pin_project_lite::pin_project;
use tokio::task::coop::unconstrained;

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
        }
    }
}

pin_project! {
    /// A sleep on tokio's timer.
    #[must_use = "futures do nothing unless polled"]
    pub struct Sleep {
        #[pin]
        timer: Option<tokio::time::Sleep>,
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Some(timer) = self.project().timer.as_pin_mut() else {
            return Poll::Pending;
        };
        // Unconstrained, or a job that uses up the task's budget in every poll would keep its own
        // timeout from firing.
        pin!(unconstrained(timer)).poll(cx)
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").finish_non_exhaustive()
    }
}
