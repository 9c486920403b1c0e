//! A job's one timer, which serves for its waits, its attempts and its back-offs in turn.
//!
//! Setting a runtime's timer costs more than the rest of a start, and one that ends too early costs
//! only a poll. So a timer stays set from the queue into the attempt, and while jobs wait, from one
//! job to the next.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use crate::limiter::timer::{AnyTimer, Sleep};

/// How many timers are kept for later jobs: those that are only a box, and those still set.
const KEPT_UNSET: usize = 2048;
const KEPT_SET: usize = 4;

#[derive(Default)]
pub(in crate::limiter) struct JobTimer {
    sleep: Option<Sleep>,
    /// The deadline that it is set for. An attempt and a back-off use `Duration::MAX`, because they
    /// do not read the clock.
    deadline: Option<Duration>,
    reuse: Reuse,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Reuse {
    #[default]
    Never,
    Allowed,
    /// It comes from another job, which may have run on another runtime.
    Unchecked,
}

impl JobTimer {
    #[inline]
    pub(super) fn has_box(&self) -> bool {
        self.sleep.is_some()
    }

    /// Sets it without reading the clock.
    #[inline]
    pub(super) fn set_after(&mut self, timer: &Arc<dyn AnyTimer>, after: Duration) {
        let sleep = (self.sleep).get_or_insert_with(|| Arc::clone(timer).new_sleep());
        sleep.get_mut().as_mut().set(Some(after));
        (self.deadline, self.reuse) = (Some(Duration::MAX), Reuse::Never);
    }

    pub(super) fn set_until(&mut self, timer: &Arc<dyn AnyTimer>, now: Duration, until: Duration) {
        self.set_after(timer, until - now);
        self.deadline = Some(until);
        self.check_reuse();
    }

    #[inline]
    fn check_reuse(&mut self) -> bool {
        let is_allowed = (self.sleep.as_mut()).is_some_and(|sleep| sleep.get_mut().can_reuse());
        self.reuse = if is_allowed {
            Reuse::Allowed
        } else {
            Reuse::Never
        };
        is_allowed
    }

    /// Whether it can be left as it is by a job that must poll again at `until`.
    #[inline]
    pub(super) fn will_do(&mut self, now: Duration, until: Duration) -> bool {
        self.deadline.is_some_and(|it| now < it && it <= until)
            && (self.reuse != Reuse::Unchecked || self.check_reuse())
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.reuse = Reuse::Never;
        if let (Some(_), Some(sleep)) = (self.deadline.take(), &mut self.sleep) {
            sleep.get_mut().as_mut().set(None);
        }
    }

    /// This job has no more use for it.
    #[inline]
    pub(super) fn clear_unless_reusable(&mut self) {
        if self.reuse == Reuse::Never {
            self.clear();
        }
    }

    /// Ready once the attempt has run for `limit`. That counts from `started_at` if the timer is
    /// still set from the queue, and otherwise from the first call.
    #[inline]
    pub(super) fn poll_attempt_timeout(
        &mut self,
        timer: &Arc<dyn AnyTimer>,
        started_at: Duration,
        limit: Duration,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        match self.deadline {
            None => self.set_after(timer, limit),
            Some(Duration::MAX) => {}
            Some(deadline) => {
                let attempt_deadline = started_at.saturating_add(limit);
                if deadline <= attempt_deadline {
                    ready!(self.poll(cx));
                }
                self.set_after(timer, attempt_deadline.saturating_sub(timer.now()));
            }
        }
        self.poll(cx).map(drop)
    }

    /// Once the sleep is over, clears it and gives its deadline.
    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Duration> {
        let (Some(deadline), Some(sleep)) = (self.deadline, &mut self.sleep) else {
            return Poll::Pending;
        };
        ready!(sleep.get_mut().as_mut().poll(cx));
        self.clear();
        Poll::Ready(deadline)
    }
}

/// The timers that jobs have left. They are lent and taken back under the limiter's lock, so
/// nothing here sets, clears or drops one.
#[derive(Default)]
pub(in crate::limiter) struct SpareTimers {
    unset: Vec<Sleep>,
    set: Vec<(Sleep, Duration)>,
}

impl SpareTimers {
    /// Gives `timer` a box, if it has none.
    #[inline]
    pub(super) fn lend_unset(&mut self, timer: &mut JobTimer) {
        if timer.sleep.is_none() {
            timer.sleep = self.unset.pop();
        }
    }

    /// The same, but one that is still set if there is any. Returns whether there was.
    #[inline]
    pub(super) fn lend_set(&mut self, timer: &mut JobTimer) -> bool {
        if timer.sleep.is_none() {
            if let Some((sleep, deadline)) = self.set.pop() {
                timer.sleep = Some(sleep);
                (timer.deadline, timer.reuse) = (Some(deadline), Reuse::Unchecked);
                return true;
            }
        }
        false
    }

    /// Takes `timer` if it is of use. Returns whether timers are left set that no job will need,
    /// here or in `timer`.
    #[inline]
    pub(in crate::limiter) fn take_back(&mut self, timer: &mut JobTimer, jobs_wait: bool) -> bool {
        match timer.deadline {
            None if self.unset.len() < KEPT_UNSET => {
                if let Some(sleep) = timer.sleep.take() {
                    self.unset.push(sleep);
                }
            }
            None => {}
            Some(deadline) => {
                if !jobs_wait || timer.reuse == Reuse::Never || self.set.len() == KEPT_SET {
                    return true;
                }
                if let Some(sleep) = timer.sleep.take() {
                    self.set.push((sleep, deadline));
                }
                timer.deadline = None;
            }
        }
        !jobs_wait && !self.set.is_empty()
    }
}
