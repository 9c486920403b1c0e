//! The semaphores, behind one interface.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

pub(crate) trait Contender: Sync + Sized + 'static {
    const NAME: &'static str;
    /// Whether waiters are served in order.
    const FAIR: bool = true;

    fn with_permits(permits: usize) -> Self;

    /// The library's own future, unwrapped. Dropping its output gives the permit back.
    fn take(&'static self) -> impl Future<Output: Send> + Send;

    /// A semaphore that tasks can borrow, on cache lines of its own.
    fn leaked(permits: usize) -> &'static Self {
        #[repr(align(128))]
        struct Aligned<T>(T);
        &Box::leak(Box::new(Aligned(Self::with_permits(permits)))).0
    }
}

macro_rules! contender {
    ($name:literal, $type:ty, fair: $fair:literal, $new:expr, $take:expr) => {
        impl Contender for $type {
            const NAME: &'static str = $name;
            const FAIR: bool = $fair;

            fn with_permits(permits: usize) -> Self {
                $new(permits)
            }

            #[inline]
            fn take(&'static self) -> impl Future<Output: Send> + Send {
                $take(self)
            }
        }
    };
}

contender!("anysem", anysem::Semaphore, fair: true, Self::new, Self::acquire);
contender!("tokio", tokio::sync::Semaphore, fair: true, Self::new, Self::acquire);
contender!("async-lock", async_lock::Semaphore, fair: false, Self::new, Self::acquire);
contender!(
    "futures-intrusive", futures_intrusive::sync::Semaphore, fair: true,
    |permits| Self::new(true, permits), |this| Self::acquire(this, 1)
);
contender!(
    "maitake-sync", maitake_sync::Semaphore, fair: true,
    Self::new, |this| Self::acquire(this, 1)
);
contender!(
    "asyncband", asyncband::semaphore::Semaphore, fair: true,
    Self::new, |this| Self::acquire(this, 1)
);
contender!("mutex and queue", crate::baseline::Semaphore, fair: true, Self::new, Self::acquire);
contender!("saa", saa::Semaphore, fair: true, Self::with_permits, saa_acquire);

/// anysem's barging semaphore with a bound of `N`.
pub(crate) struct Barging<const N: usize>(anysem::BargingSemaphore);

macro_rules! barging_contenders {
    ($($name:literal => $bound:literal),*) => {$(
        contender!(
            $name, Barging<$bound>, fair: false,
            |permits| Self(anysem::BargingSemaphore::new(permits, $bound)),
            |this: &'static Self| this.0.acquire()
        );
    )*};
}

barging_contenders!(
    "barging, bound 0" => 0,
    "barging, bound 1" => 1,
    "barging, bound 4" => 4,
    "barging, bound 16" => 16,
    "barging, bound 64" => 64,
    "barging, bound 255" => 255
);

/// saa has no guard of its own.
struct SaaPermit(&'static saa::Semaphore);

impl Drop for SaaPermit {
    #[inline]
    fn drop(&mut self) {
        self.0.release();
    }
}

#[inline]
async fn saa_acquire(semaphore: &'static saa::Semaphore) -> SaaPermit {
    semaphore.acquire_async().await;
    SaaPermit(semaphore)
}

/// Expands to an array of `$expression`, with `$S` as each semaphore that can wait, anysem first.
/// saa is not among them: it spins for long before it queues.
macro_rules! each_contender {
    (|$S:ident| $expression:expr) => {
        each_contender!(|$S| $expression;
            anysem::Semaphore,
            tokio::sync::Semaphore,
            futures_intrusive::sync::Semaphore,
            maitake_sync::Semaphore,
            asyncband::semaphore::Semaphore,
            crate::baseline::Semaphore,
            async_lock::Semaphore
        )
    };
    (|$S:ident| $expression:expr; $($type:ty),*) => {
        [$({
            type $S = $type;
            $expression
        }),*]
    };
}
pub(crate) use each_contender;

/// As `each_contender`, with `$S` as the barging semaphore at each bound, lowest first.
macro_rules! each_bound {
    (|$S:ident| $expression:expr) => {{
        use crate::contender::Barging;
        each_contender!(|$S| $expression;
            Barging<0>, Barging<1>, Barging<4>, Barging<16>, Barging<64>, Barging<255>
        )
    }};
}
pub(crate) use each_bound;

/// Polls with a waker that costs nothing, so that only the semaphore is timed.
#[inline]
pub(crate) fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(
        std::hint::black_box(Waker::noop()),
    ))
}

/// The output of a future that must be ready.
#[inline]
pub(crate) fn ready<F: Future>(future: Pin<&mut F>) -> F::Output {
    match poll(future) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("a free permit was not given"),
    }
}

/// Lets the executor's other tasks run. The same on every executor, unlike their own.
pub(crate) use smol::future::yield_now;
