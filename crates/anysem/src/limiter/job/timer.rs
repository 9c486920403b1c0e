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
    /// The task that it will wake.
    task: TaskHint,
}

/// Mostly tells tasks apart. A wrong guess only costs time.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct TaskHint(u32);

impl TaskHint {
    #[inline]
    pub(super) fn of(cx: &Context<'_>) -> Self {
        Self(cx.waker().data().addr() as u32)
    }
}

/// One that is still set.
struct Spare {
    sleep: Sleep,
    deadline: Duration,
    task: TaskHint,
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

    #[inline]
    pub(super) fn deadline(&self) -> Option<Duration> {
        self.deadline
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
        self.task = TaskHint::of(cx);
        ready!(sleep.get_mut().as_mut().poll(cx));
        self.clear();
        Poll::Ready(deadline)
    }
}

/// The timers that jobs have left. They are lent and taken back under the limiter's lock, so
/// nothing here sets, clears or drops one.
#[derive(Default)]
#[repr(C)]
pub(in crate::limiter) struct SpareTimers {
    set: [Option<Spare>; KEPT_SET],
    unset: Vec<Sleep>,
}

impl SpareTimers {
    /// Gives `timer` a box, if it has none.
    #[inline]
    pub(super) fn lend_unset(&mut self, timer: &mut JobTimer) {
        if timer.sleep.is_none() {
            timer.sleep = self.unset.pop();
        }
    }

    /// The same, but one that is still set if there is any, and best one that `task` left.
    /// Returns whether there was.
    #[inline]
    pub(super) fn lend_set(&mut self, timer: &mut JobTimer, task: TaskHint) -> bool {
        if timer.sleep.is_some() {
            return false;
        }
        let is_own = |spare: &Option<Spare>| spare.as_ref().is_some_and(|it| it.task == task);
        let own = self.set.iter().position(is_own).unwrap_or(0);
        let Some(spare) = self.set[own..].iter_mut().find_map(Option::take) else {
            return false;
        };
        (timer.sleep, timer.deadline) = (Some(spare.sleep), Some(spare.deadline));
        (timer.reuse, timer.task) = (Reuse::Unchecked, spare.task);
        true
    }

    /// Takes `timer` if it is of use. Returns whether timers are left set that no job will need,
    /// here or in `timer`.
    #[inline(always)]
    pub(in crate::limiter) fn take_back(&mut self, timer: &mut JobTimer, jobs_wait: bool) -> bool {
        match timer.deadline {
            None if self.unset.len() < KEPT_UNSET => {
                if let Some(sleep) = timer.sleep.take() {
                    self.unset.push(sleep);
                }
            }
            None => {}
            Some(deadline) => {
                let is_of_use = jobs_wait && timer.reuse != Reuse::Never;
                let Some(room) = self.set.iter_mut().find(|it| is_of_use && it.is_none()) else {
                    return true;
                };
                *room = (timer.sleep.take()).map(|sleep| Spare {
                    sleep,
                    deadline,
                    task: timer.task,
                });
                timer.deadline = None;
            }
        }
        !jobs_wait && self.set.iter().any(Option::is_some)
    }
}
