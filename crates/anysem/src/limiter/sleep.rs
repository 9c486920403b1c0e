//! A job's one sleep, which serves for its waits, its attempts and its back-offs in turn.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use crate::rate::time::{NEVER, Nanos, duration};
use crate::{AnySleep, AnyTimer, Timer};

/// The sleep, and when it ends.
#[derive(Default)]
pub(super) struct Sleep(Option<(AnySleep, Nanos)>);

impl Sleep {
    /// Makes the sleep end at `until` or earlier, so the caller must check the time when it does.
    /// An earlier one is kept because setting a timer is costly, and most jobs have ended by then.
    #[inline]
    pub(super) fn end_by(&mut self, until: Nanos, now: Nanos, timer: &AnyTimer) {
        let will_do = |(_, end): &(_, Nanos)| now < *end && *end <= until;
        if until == NEVER {
            self.clear();
        } else if !self.0.as_ref().is_some_and(will_do) {
            self.0 = Some((timer.sleep(duration(until.saturating_sub(now))), until));
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.0 = None;
    }

    /// Gives the time for which it was set, once that has come.
    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Nanos> {
        let Some((sleep, end)) = &mut self.0 else {
            return Poll::Pending;
        };
        ready!(Pin::new(sleep).poll(cx));
        let end = *end;
        self.clear();
        Poll::Ready(end)
    }
}
