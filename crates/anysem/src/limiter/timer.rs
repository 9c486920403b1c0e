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
pub(super) type Sleep = SyncWrapper<Pin<Box<dyn AnySleep>>>;

pub(super) trait AnySleep: Send {
    /// Starts a new sleep, or with `None` only drops the last.
    fn set(self: Pin<&mut Self>, duration: Option<Duration>);

    /// Never ready unless it is set.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;

    /// Whether it is set, and [`Timer::can_reuse`] holds.
    fn can_reuse(&self) -> bool;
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

impl<T: Timer<Sleep: Send> + Send + Sync> AnySleep for SleepOf<T> {
    fn set(self: Pin<&mut Self>, duration: Option<Duration>) {
        let mut this = self.project();
        (this.sleep).set(duration.map(|duration| this.timer.sleep(duration)));
    }

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = self.project().sleep.as_pin_mut();
        sleep.map_or(Poll::Pending, |sleep| sleep.poll(cx))
    }

    fn can_reuse(&self) -> bool {
        (self.sleep.as_ref()).is_some_and(|sleep| self.timer.can_reuse(sleep))
    }
}
