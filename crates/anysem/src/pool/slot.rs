//! The guard of a slot.

use core::ops::Deref;
use core::task::Waker;

use anysem_core::diagnostics::Trace;

use super::Pool;
use super::registration::Registration;
use super::run::JobGuard;

cfg_arc! {
    use crate::limiter::LimiterSlot;

    type ArcPool = alloc::sync::Arc<Pool>;
}

cfg_not_arc! {
    type LimiterSlot = NeedsArc;
    type ArcPool = NeedsArc;

    /// Has no values, so the variants that hold it take no space and no code.
    #[derive(Clone, Debug)]
    pub(crate) enum NeedsArc {}

    impl Deref for NeedsArc {
        type Target = Pool;

        fn deref(&self) -> &Pool {
            match *self {}
        }
    }
}

/// Lets borrowed and owned slots be one type.
#[derive(Clone)]
pub(crate) enum PoolRef<'a> {
    Borrowed(&'a Pool),
    #[allow(dead_code, reason = "never made without `Arc`")]
    Shared(ArcPool),
}

impl Deref for PoolRef<'_> {
    type Target = Pool;

    #[inline]
    fn deref(&self) -> &Pool {
        match self {
            Self::Borrowed(pool) => pool,
            Self::Shared(pool) => pool,
        }
    }
}

/// A part of the limit of a [`Pool`] or a `Limiter`, given back when dropped.
///
/// A `Slot<'static>` borrows nothing that can end, so it can move into a spawned task.
///
/// # Examples
///
/// Hold a slot while you work:
///
/// ```
/// let pool = anysem::Pool::new(1);
/// let slot = pool.try_acquire().unwrap();
/// assert!(pool.try_acquire().is_none());
/// drop(slot);
/// assert!(pool.try_acquire().is_some());
/// ```
#[must_use = "the slot is freed as soon as it is dropped"]
pub struct Slot<'a>(Source<'a>);

enum Source<'a> {
    Pool(Registration<PoolRef<'a>>),
    #[allow(dead_code, reason = "never made without `Arc`")]
    Limiter(LimiterSlot),
}

impl<'a> Slot<'a> {
    #[inline]
    pub(super) fn new(registration: Registration<PoolRef<'a>>) -> Self {
        Self(Source::Pool(registration))
    }

    pub(super) fn try_new(pool: PoolRef<'a>, trace: Trace, waker: Option<&Waker>) -> Option<Self> {
        let mut registration = Registration::new(pool, trace);
        registration.try_start().then(|| {
            registration.trace_holding(waker);
            Self::new(registration)
        })
    }
}

cfg_arc! {
    impl Slot<'_> {
        pub(crate) fn of_limiter(slot: LimiterSlot) -> Self {
            Self(Source::Limiter(slot))
        }

        /// Tells the [`Limiter`](crate::Limiter) that this slot came from what the work really cost, or
        /// that the server was overloaded. It takes effect when the slot is dropped. A [`Pool`] has no
        /// quotas, and takes no notice of load.
        ///
        /// # Examples
        ///
        /// Settle for the real cost of a streamed reply:
        ///
        /// ```
        /// use anysem::{Limiter, Rate};
        /// use anysem_tokio::Tokio;
        ///
        /// #[tokio::main(flavor = "current_thread", start_paused = true)]
        /// async fn main() {
        ///     let tokens = Rate::per_minute(60_000).unpaced();
        ///     let api = Limiter::builder(Tokio).quota("tokens", tokens).build();
        ///
        ///     let slot = api.acquire().charge("tokens", 4_000).await.unwrap();
        ///     // Read the reply here.
        ///     slot.feedback(|feedback| feedback.used("tokens", 900));
        ///     drop(slot);
        ///     assert_eq!(api.stats().available("tokens"), Some(59_100));
        /// }
        /// ```
        pub fn feedback(&self, give: impl FnOnce(&mut crate::limiter::Feedback)) {
            match &self.0 {
                Source::Pool(_) => give(&mut crate::limiter::Feedback::without_quotas()),
                Source::Limiter(slot) => slot.feedback(give),
            }
        }
    }
}

impl JobGuard for Slot<'_> {
    #[inline(always)]
    fn run_job<R>(&self, waker: &Waker, poll: impl FnOnce() -> R) -> R {
        if !cfg!(anysem_diagnostics) {
            return poll();
        }
        match &self.0 {
            Source::Pool(registration) => registration.run_job(waker, poll),
            Source::Limiter(_) => poll(),
        }
    }
}

impl core::fmt::Debug for Slot<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let source: &dyn core::fmt::Debug = match &self.0 {
            Source::Pool(registration) => &**registration.pool(),
            Source::Limiter(slot) => slot,
        };
        f.debug_tuple("Slot").field(source).finish()
    }
}
