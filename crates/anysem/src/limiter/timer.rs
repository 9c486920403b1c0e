//! Any timer behind one type, so that `Limiter` needs no type parameter.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use pin_project_lite::pin_project;
use sync_wrapper::SyncWrapper;

use crate::Timer;

pub(super) trait AnyTimer: Send + Sync {
    fn now(&self) -> Duration;

    /// One that is not set.
    fn new_sleep(self: Arc<Self>) -> Sleep;
}

/// A box that serves for one sleep after another. It is `Sync`, so that a job's future can be.
pub(super) type Sleep = SyncWrapper<Pin<Box<dyn ReusableSleep>>>;

pub(super) trait ReusableSleep: Send {
    /// Starts a new sleep, or with `None` only drops the last.
    fn set(self: Pin<&mut Self>, duration: Option<Duration>);

    /// Never ready unless it is set.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;
}

impl<T: Timer<Sleep: Send + 'static> + Send + Sync + 'static> AnyTimer for T {
    fn now(&self) -> Duration {
        Timer::now(self)
    }

    fn new_sleep(self: Arc<Self>) -> Sleep {
        SyncWrapper::new(Box::pin(SleepOf {
            sleep: None,
            timer: self,
        }))
    }
}

pin_project! {
    struct SleepOf<T: Timer> {
        #[pin]
        sleep: Option<T::Sleep>,
        timer: Arc<T>,
    }
}

impl<T: Timer<Sleep: Send> + Send + Sync> ReusableSleep for SleepOf<T> {
    fn set(self: Pin<&mut Self>, duration: Option<Duration>) {
        let mut this = self.project();
        (this.sleep).set(duration.map(|duration| this.timer.sleep(duration)));
    }

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = self.project().sleep.as_pin_mut();
        sleep.map_or(Poll::Pending, |sleep| sleep.poll(cx))
    }
}

/// A job's one timer, which serves for its waits, its attempts and its back-offs in turn.
#[derive(Default)]
pub(super) struct JobTimer {
    pub(super) sleep: Option<Sleep>,
    /// The deadline that it is set for. An attempt and a back-off use `Duration::MAX`, because they
    /// do not read the clock.
    deadline: Option<Duration>,
    leftover: Leftover,
}

/// Setting a runtime's timer costs more than the rest of a start. So a sleep that is left over from
/// the queue stays set, and only if it ends during the attempt is one set for the rest of that.
#[derive(Clone, Copy, Default)]
enum Leftover {
    #[default]
    None,
    Kept,
    InUse {
        attempt_deadline: Duration,
    },
}

impl JobTimer {
    #[inline]
    pub(super) fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    #[inline]
    pub(super) fn set(&mut self, timer: &Arc<dyn AnyTimer>, deadline: Duration, after: Duration) {
        let sleep = (self.sleep).get_or_insert_with(|| Arc::clone(timer).new_sleep());
        sleep.get_mut().as_mut().set(Some(after));
        self.deadline = Some(deadline);
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.leftover = Leftover::None;
        if let (Some(_), Some(sleep)) = (self.deadline.take(), &mut self.sleep) {
            sleep.get_mut().as_mut().set(None);
        }
    }

    #[inline]
    pub(super) fn keep_for_attempt(&mut self) {
        if self.deadline.is_some() {
            self.leftover = Leftover::Kept;
        }
    }

    /// Ready once `limit` has passed since the first call for this attempt.
    #[inline]
    pub(super) fn poll_attempt_timeout(
        &mut self,
        timer: &Arc<dyn AnyTimer>,
        limit: Duration,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if let Leftover::Kept = self.leftover {
            let attempt_deadline = timer.now().saturating_add(limit);
            match self.deadline <= Some(attempt_deadline) {
                true => self.leftover = Leftover::InUse { attempt_deadline },
                false => self.clear(),
            }
        }
        let mut left = limit;
        if let Leftover::InUse { attempt_deadline } = self.leftover {
            core::task::ready!(self.poll(cx));
            left = attempt_deadline.saturating_sub(timer.now());
        }
        if self.deadline.is_none() {
            self.set(timer, Duration::MAX, left);
        }
        self.poll(cx).map(drop)
    }

    /// Once the sleep is over, clears it and gives its deadline.
    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Duration> {
        let (Some(deadline), Some(sleep)) = (self.deadline, &mut self.sleep) else {
            return Poll::Pending;
        };
        core::task::ready!(sleep.get_mut().as_mut().poll(cx));
        self.clear();
        Poll::Ready(deadline)
    }
}
