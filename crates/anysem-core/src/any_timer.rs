//! Any timer behind one type.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use sync_wrapper::SyncWrapper;

use crate::Timer;

type BoxedSleep = Pin<Box<dyn Future<Output = ()> + Send>>;

trait ErasedTimer: Send + Sync {
    fn now(&self) -> Duration;
    fn sleep(&self, duration: Duration) -> BoxedSleep;
}

impl<T: Timer<Sleep: Send + 'static> + Send + Sync> ErasedTimer for T {
    fn now(&self) -> Duration {
        Timer::now(self)
    }

    fn sleep(&self, duration: Duration) -> BoxedSleep {
        Box::pin(Timer::sleep(self, duration))
    }
}

/// A [`Timer`] that hides which timer it is, so that a type which keeps one needs no type
/// parameter. Clones share the timer, and each sleep allocates.
///
/// # Examples
///
/// Let the application choose the runtime of a library's client:
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::{AnyTimer, TimedOut, Timer, timeout};
/// use std::time::Duration;
///
/// #[derive(Clone)]
/// struct Client {
///     timer: AnyTimer,
/// }
///
/// impl Client {
///     /// The application passes `anysem_tokio::Tokio`, or another runtime's timer.
///     fn new(timer: impl Timer<Sleep: Send> + Send + Sync + 'static) -> Self {
///         Self { timer: AnyTimer::new(timer) }
///     }
///
///     async fn ping(&self) -> Result<&'static str, TimedOut> {
///         timeout(&self.timer, Duration::from_secs(5), async { "pong" }).await
///     }
/// }
/// ```
#[derive(Clone)]
pub struct AnyTimer(Arc<dyn ErasedTimer>);

impl fmt::Debug for AnyTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyTimer").finish_non_exhaustive()
    }
}

impl AnyTimer {
    /// Hides the type of `timer`.
    pub fn new<T>(timer: T) -> Self
    where
        T: Timer<Sleep: Send + 'static> + Send + Sync + 'static,
    {
        Self(Arc::new(timer))
    }
}

impl Timer for AnyTimer {
    type Sleep = AnySleep;

    #[inline]
    fn now(&self) -> Duration {
        self.0.now()
    }

    #[inline]
    fn sleep(&self, duration: Duration) -> AnySleep {
        AnySleep(SyncWrapper::new(self.0.sleep(duration)))
    }
}

/// A sleep on an [`AnyTimer`]. It is `Send`, `Sync` and `Unpin`.
#[must_use = "futures do nothing unless polled"]
pub struct AnySleep(SyncWrapper<BoxedSleep>);

impl fmt::Debug for AnySleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnySleep").finish_non_exhaustive()
    }
}

impl Future for AnySleep {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.get_mut().as_mut().poll(cx)
    }
}
