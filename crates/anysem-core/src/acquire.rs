//! The acquire future: it queues, finishes, and cleans up wherever it is dropped.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use crate::diagnostics::Trace;
use crate::engine::{Engine, State, Waiter, WakeHandle};
use crate::permit::{Handle, Permit};
use crate::unwind::Finally;
use crate::{AcquireError, Semaphore, SemaphorePermit};

/// The one future behind every public acquire and lock.
pub(crate) struct Acquiring<H: Handle> {
    /// `None` once finished: the permit has the handle, and the waiter holds nothing.
    handle: Option<H>,
    waiter: Waiter,
    trace: Trace,
}

impl<H: Handle> Acquiring<H> {
    /// `weight` is at most `MAX_PERMITS`.
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(crate) fn new(handle: H, weight: usize, priority: i8) -> Self {
        Self {
            handle: Some(handle),
            waiter: Waiter::new(weight, priority),
            trace: Trace::here(),
        }
    }

    #[inline]
    pub(crate) fn with_priority(mut self, priority: i8) -> Self {
        self.waiter.set_priority(priority);
        self
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.handle.is_none()
    }

    #[inline]
    pub(crate) fn poll(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Permit<H>, AcquireError>> {
        self.advance(Some(cx.waker()), |engine, waiter, trace| {
            let waker = trace.waiting(
                &engine.resource,
                waiter.weight(),
                waiter.priority(),
                cx.waker(),
            );
            // SAFETY: `advance` passes this future's engine and pinned waiter, and `drop` keeps I4.
            unsafe { register(engine, waiter, &waker) }
        })
    }

    #[cfg(feature = "std")]
    pub(crate) fn block(self) -> Result<Permit<H>, AcquireError> {
        match self.block_with(Waiter::park_until_settled) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("the waiter is settled"),
        }
    }

    /// Queues this thread and calls `park`. If that returns early, cancels and returns `Pending`.
    #[cfg(feature = "std")]
    pub(crate) fn block_with(
        self,
        park: impl FnOnce(&Waiter),
    ) -> Poll<Result<Permit<H>, AcquireError>> {
        core::pin::pin!(self).advance(None, |engine, waiter, trace| {
            trace.blocking(&engine.resource, waiter.weight(), waiter.priority());
            // SAFETY: a future that could still be moved is new. It is pinned now, and `drop`
            // keeps I4.
            unsafe { engine.enqueue(waiter, WakeHandle::this_thread()) };
            park(waiter);
            outcome(engine, waiter)
        })
    }

    /// Takes permits that are free at the first try or were granted. Leaves the rest to `wait`.
    #[inline(always)]
    fn advance(
        self: Pin<&mut Self>,
        waker: Option<&Waker>,
        wait: impl FnOnce(&Engine, &Waiter, &mut Trace) -> Poll<Result<(), AcquireError>>,
    ) -> Poll<Result<Permit<H>, AcquireError>> {
        // SAFETY: nothing is moved but the handle and the trace, and the waiter is only borrowed as shared.
        let Self {
            ref mut handle,
            ref waiter,
            ref mut trace,
        } = *unsafe { self.get_unchecked_mut() };
        let engine = handle.as_ref().expect(FINISHED).engine();
        let (result, queued) = match waiter.state() {
            State::NEW if engine.word.try_take(waiter.weight()).is_ok() => (Ok(()), false),
            State::GRANTED => (outcome_once_settled(engine), true),
            _ => (ready!(wait(engine, waiter, trace)), true),
        };
        let (handle, trace) = (handle.take().expect(FINISHED), trace.take());
        if result.is_err() {
            // SAFETY: this is the waiter's future and engine, and `drop` will find no handle.
            unsafe { cancel(handle.engine(), waiter) };
        }
        Poll::Ready(
            result.map(|()| Permit::new(handle, waiter.weight(), queued).traced(trace, waker)),
        )
    }

    pub(crate) fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("permits", &self.waiter.weight())
            .field("priority", &self.waiter.priority())
            .finish_non_exhaustive()
    }
}

pub(crate) const FINISHED: &str = "an acquire was polled after it had finished";

/// Makes sure that `waker` is woken when `waiter` is settled, and returns its outcome so far.
///
/// # Safety
///
/// The caller is the waiter's unfinished future, always passes the same engine, and keeps I4.
#[inline(never)]
pub(crate) unsafe fn register(
    engine: &Engine,
    waiter: &Waiter,
    waker: &Waker,
) -> Poll<Result<(), AcquireError>> {
    // SAFETY: a waiter that is not new was enqueued, with a task's waker, by an earlier call.
    unsafe {
        match waiter.state() {
            State::NEW => engine.enqueue(waiter, waker.clone().into()),
            State::WAITING if !waiter.will_wake(waker) => replace_waker(engine, waiter, waker),
            _ => {}
        }
    }
    outcome(engine, waiter)
}

/// # Safety
///
/// As for `register`, and the waiter has been enqueued.
#[cold]
unsafe fn replace_waker(engine: &Engine, waiter: &Waiter, waker: &Waker) {
    // A waker need not compare equal to its own clone. Comparing clones spares it the list.
    let clone = waker.clone();
    // SAFETY: passed on to the caller.
    unsafe {
        if !waiter.will_wake(&clone) {
            engine.update_waiter(waiter, Some(&mut WakeHandle::from(clone)));
        }
    }
}

#[inline]
fn outcome(engine: &Engine, waiter: &Waiter) -> Poll<Result<(), AcquireError>> {
    if waiter.state() == State::WAITING {
        return Poll::Pending;
    }
    Poll::Ready(outcome_once_settled(engine))
}

#[inline]
fn outcome_once_settled(engine: &Engine) -> Result<(), AcquireError> {
    // Only `close` dismisses a waiter. It fails a granted one too.
    if engine.word.is_closed() {
        return Err(AcquireError(()));
    }
    Ok(())
}

impl<H: Handle> Drop for Acquiring<H> {
    #[inline]
    fn drop(&mut self) {
        if let Some(handle) = &self.handle {
            // SAFETY: this is the waiter's future and engine, and its last use of them.
            unsafe { cancel(handle.engine(), &self.waiter) };
        }
    }
}

/// Takes `waiter` out of the queue, or gives back what it was granted.
///
/// # Safety
///
/// The caller is the waiter's unfinished future, passes its engine, and calls this once.
#[inline(never)]
pub(crate) unsafe fn cancel(engine: &Engine, waiter: &Waiter) {
    // The grant may beat the removal, and then the removal may run a waker that panics.
    let _clean_up = Finally(|| match waiter.state() {
        State::GRANTED => engine.add(waiter.weight()),
        // SAFETY: a waiter that is still waiting by now has been removed.
        State::WAITING => drop(unsafe { waiter.take_wake_handle() }),
        _ => {}
    });
    if waiter.state() == State::WAITING {
        // SAFETY: a waiting waiter was enqueued, and only this call removes it.
        unsafe { engine.update_waiter(waiter, None) };
    }
}

/// Makes a future of a public wrapper around [`Acquiring`], whose result `$finish` converts.
macro_rules! acquire_future {
    ([$($generics:tt)*] $name:ident $(<$($argument:tt),*>)? => $output:ty, $finish:expr) => {
        impl<$($generics)*> Future for $name $(<$($argument),*>)? {
            type Output = $output;

            #[inline(always)]
            fn poll(
                self: core::pin::Pin<&mut Self>,
                cx: &mut core::task::Context<'_>,
            ) -> core::task::Poll<$output> {
                // SAFETY: the wrapper never moves its field, and has no `Drop` or `Unpin` of its own.
                unsafe { self.map_unchecked_mut(|this| &mut this.0) }.poll(cx).map($finish)
            }
        }

        impl<$($generics)*> futures_core::FusedFuture for $name $(<$($argument),*>)? {
            fn is_terminated(&self) -> bool {
                self.0.is_finished()
            }
        }

        impl<$($generics)*> core::fmt::Debug for $name $(<$($argument),*>)? {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.0.debug(stringify!($name), f)
            }
        }
    };
}
pub(crate) use acquire_future;

/// An [`acquire_future`] of a lock, which can be given a priority.
macro_rules! lock_future {
    ([$($generics:tt)*] $name:ident<$($argument:tt),*> => $output:ty, $finish:expr) => {
        crate::acquire::acquire_future!([$($generics)*] $name<$($argument),*> => $output, $finish);

        impl<$($generics)*> $name<$($argument),*> {
            /// Sets the priority to wait at, which is 0 by default. Higher goes first, but nobody
            /// takes the lock from its holder. [`Lock`](crate::Lock) has an example.
            ///
            /// # Fairness
            ///
            /// Priority is strict: a steady stream of higher waiters starves the lower ones.
            #[inline]
            pub fn priority(self, priority: i8) -> Self {
                Self(self.0.with_priority(priority))
            }
        }
    };
}
pub(crate) use lock_future;

/// The future of [`Semaphore::acquire`] and its kin. It joins the queue when first polled.
///
/// # Example: start to wait now, and finish later
///
/// ```
/// # use anysem_core as anysem;
/// use std::pin::pin;
/// use std::task::{Context, Waker};
///
/// let turn = anysem::Semaphore::new(0);
/// let mut acquire = pin!(turn.acquire());
/// assert!(acquire.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
/// assert_eq!(turn.queued(), 1);
///
/// turn.add_permits(1);
/// assert!(futures_executor::block_on(acquire).is_ok());
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct Acquire<'a>(pub(crate) Acquiring<&'a Semaphore>);

acquire_future!(
    ['a] Acquire<'a> => Result<SemaphorePermit<'a>, AcquireError>,
    |result| result.map(SemaphorePermit)
);
