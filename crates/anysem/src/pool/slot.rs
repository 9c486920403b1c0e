//! The guard of a slot.

use core::ops::Deref;
use core::task::Waker;

use anysem_core::diagnostics::Trace;

use super::Pool;
use super::registration::{JobGuard, Registration};

cfg_arc! {
    use alloc::sync::Arc;
    use core::any::Any;
    use core::num::NonZeroU32;

    type ArcPool = Arc<Pool>;

    /// Something other than a pool that gives out slots.
    pub(crate) trait Lender: core::fmt::Debug + Send + Sync {
        fn take_back(&self, id: NonZeroU32);
        fn as_any(&self) -> &dyn Any;
    }

    struct Loan {
        lender: Arc<dyn Lender>,
        id: NonZeroU32,
        _trace: Trace,
    }

    impl Drop for Loan {
        fn drop(&mut self) {
            self.lender.take_back(self.id);
        }
    }

    impl core::fmt::Debug for Loan {
        fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
            self.lender.fmt(f)
        }
    }
}

cfg_not_arc! {
    type Loan = NeedsArc;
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
    Lent(Loan),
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
    impl PoolRef<'_> {
        /// Finishes once the limit differs from `seen`.
        pub(super) async fn limit_change(self, seen: usize) {
            self.limit_changed.wait_until(|| self.limit() != seen).await;
        }
    }

    impl Slot<'_> {
        pub(crate) fn lent(lender: Arc<dyn Lender>, id: NonZeroU32, trace: Trace) -> Self {
            Self(Source::Lent(Loan { lender, id, _trace: trace }))
        }

        /// `None` for the slot of a pool.
        pub(crate) fn lender(&self) -> Option<(&dyn Any, NonZeroU32)> {
            match &self.0 {
                Source::Pool(_) => None,
                Source::Lent(loan) => Some((loan.lender.as_any(), loan.id)),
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
            Source::Lent(_) => poll(),
        }
    }
}

impl core::fmt::Debug for Slot<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let source: &dyn core::fmt::Debug = match &self.0 {
            Source::Pool(registration) => &**registration.pool(),
            Source::Lent(loan) => loan,
        };
        f.debug_tuple("Slot").field(source).finish()
    }
}
