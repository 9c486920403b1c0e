//! The two things anysem may ask of a runtime.

use core::time::Duration;

/// A runtime's clock.
///
/// The adapter crates implement it for `Tokio`, `Smol`, `AsyncStd` and `Embassy`. A reference to a
/// timer is a timer too, and so is an `Arc` of one.
///
/// # Write a function that works on any runtime
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::Timer;
/// use std::time::Duration;
///
/// async fn wait_until(timer: impl Timer, is_ready: impl Fn() -> bool) -> Duration {
///     let began = timer.now();
///     while !is_ready() {
///         timer.sleep(Duration::from_millis(10)).await;
///     }
///     timer.now() - began
/// }
/// ```
pub trait Timer {
    /// The future of [`sleep`](Self::sleep).
    type Sleep: Future<Output = ()>;

    /// The time since some fixed moment. It never goes back.
    fn now(&self) -> Duration;

    /// Finishes once `duration` has passed since this call, never sooner.
    ///
    /// A duration too long for the clock, such as [`Duration::MAX`], never finishes and does not
    /// panic.
    fn sleep(&self, duration: Duration) -> Self::Sleep;
}

/// A runtime's way to start a task.
///
/// The adapter crates implement it for `Tokio`, `Smol` and `AsyncStd`.
///
/// # Run two halves in parallel on any runtime
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::Spawn;
///
/// async fn sum_in_halves(runtime: impl Spawn) -> u32 {
///     let low = runtime.spawn(async { (1..=50).sum::<u32>() });
///     let high = runtime.spawn(async { (51..=100).sum::<u32>() });
///     low.await + high.await
/// }
/// ```
pub trait Spawn {
    /// The handle of a task. Awaiting it gives the task's output or resumes the task's panic.
    /// Dropping it aborts the task.
    type Task<T: Send + 'static>: Future<Output = T> + Send + Unpin + 'static;

    /// Starts `future` as a task, which runs whether or not its handle is polled.
    fn spawn<F>(&self, future: F) -> Self::Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static;
}

impl<T: Timer + ?Sized> Timer for &T {
    type Sleep = T::Sleep;

    fn now(&self) -> Duration {
        T::now(self)
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        T::sleep(self, duration)
    }
}

cfg_arc! {
    impl<T: Timer + ?Sized> Timer for alloc::sync::Arc<T> {
        type Sleep = T::Sleep;

        fn now(&self) -> Duration {
            T::now(self)
        }

        fn sleep(&self, duration: Duration) -> Self::Sleep {
            T::sleep(self, duration)
        }
    }
}

impl<R: Spawn + ?Sized> Spawn for &R {
    type Task<T: Send + 'static> = R::Task<T>;

    fn spawn<F>(&self, future: F) -> Self::Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        R::spawn(self, future)
    }
}
