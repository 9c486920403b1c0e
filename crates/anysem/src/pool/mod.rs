//! [`Pool`], which runs at most so many jobs at a time, and its futures and streams.

mod ledger;
pub(crate) mod run;
mod signal;
mod slot;
pub(crate) mod ticket;

use core::fmt;
#[cfg(not(all(loom, feature = "loom")))]
pub(crate) use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use anysem_core::Semaphore;
#[cfg(all(loom, feature = "loom"))]
pub(crate) use loom::sync::atomic::AtomicUsize;

use crate::lock::Lock;
use ledger::Ledger;
use run::Guarded;
use signal::Signal;
use ticket::Ticket;

pub use run::Run;
pub(crate) use slot::PoolRef;
pub use slot::{Acquire, Slot};

cfg_arc! {
    mod in_slots;
    mod limit_watch;
    mod map;
    pub(crate) mod owned;
    mod spawn;
    mod stream;

    pub use map::{FirstOk, Map, TryMap};
    pub use owned::AcquireOwned;
    pub use spawn::{SharedPool, SpawnMap, SpawnStream};
    pub use stream::{Ordered, Unordered};
}

/// Runs at most so many jobs at a time.
///
/// A pool never refuses a job, so its calls return the job's own output. It owns no threads or
/// tasks: jobs run inside the future that you await. [`run`](Self::run),
/// [`acquire`](Self::acquire) and the controls need no allocator and work from a `static`.
///
/// ```
/// use anysem::Pool;
///
/// static UPLOADS: Pool = Pool::new(3);
///
/// # async fn upload(file: &str) -> usize { file.len() }
/// # anysem_testkit::Executor::new().block_on(async {
/// assert_eq!(UPLOADS.run(upload("a.txt")).await, 5);
/// assert_eq!(UPLOADS.map(["b.txt", "cc.txt"], upload).await, [5, 6]);
/// # });
/// ```
///
/// # Fairness
///
/// All calls on one pool share its limit, and slots go to waiters in the order they were first
/// polled. A map or stream has one item in line at a time, so a long one takes turns with other
/// callers instead of shutting them out.
///
/// # Deadlock
///
/// A job that awaits another job on the same pool holds one slot while it waits for a second. If
/// every running job does that, none ever finishes. Give the inner work a pool of its own.
pub struct Pool {
    /// The line of waiters. Its permits follow `Ledger::issued`.
    slots: Semaphore,
    ledger: Lock<Ledger>,
    /// A copy of `Ledger::claimants`, so that a map can check it between items without the lock.
    /// Only loaded and stored, which every chip can do. `Relaxed`: it publishes nothing else.
    claimants: AtomicUsize,
    became_idle: Signal,
    /// Told of each new limit.
    changed: Signal,
}

impl Pool {
    /// The highest limit.
    pub const MAX_LIMIT: usize = Semaphore::MAX_PERMITS;

    const_unless_loom! {
        /// A pool that runs at most `limit` jobs at a time.
        ///
        /// # Panics
        ///
        /// If `limit` is 0 or above [`MAX_LIMIT`](Self::MAX_LIMIT).
        #[track_caller]
        pub const fn new(limit: usize) -> Self {
            check_limit(limit);
            Self {
                slots: Semaphore::new(limit),
                ledger: Lock::new(Ledger::new(limit)),
                claimants: AtomicUsize::new(0),
                became_idle: Signal::new(),
                changed: Signal::new(),
            }
        }
    }

    /// Waits for a slot, runs `job` in it, and returns the job's output.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, or drops the job and frees its slot.
    pub fn run<Fut: Future>(&self, job: Fut) -> Run<'_, Fut> {
        let acquire = Acquire::new(Ticket::unfinished(self));
        Run {
            inner: Guarded::new(acquire, job),
        }
    }

    /// Waits for a slot, which counts as a running job until it is dropped.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and loses no slot.
    pub fn acquire(&self) -> Acquire<'_> {
        Acquire::new(Ticket::new(self))
    }

    /// Takes a slot if one is free, nobody is queued and the pool is not paused.
    ///
    /// A slot that another thread is dropping is free once that `drop` has returned.
    pub fn try_acquire(&self) -> Option<Slot<'_>> {
        Slot::try_new(PoolRef::Borrowed(self))
    }

    /// Changes the limit. Raising it starts waiting jobs at once. Lowering it stops no job: the
    /// next one starts when fewer than `limit` are running.
    ///
    /// # Panics
    ///
    /// If `limit` is 0 (use [`pause`](Self::pause)) or above [`MAX_LIMIT`](Self::MAX_LIMIT).
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        check_limit(limit);
        self.resize(|ledger| ledger.limit = limit);
        self.changed.notify();
    }

    /// Starts no more jobs until [`resume`](Self::resume). Running jobs go on, and waiting jobs
    /// keep their order. Pauses do not nest.
    pub fn pause(&self) {
        self.resize(|ledger| ledger.paused = true);
    }

    /// Ends a [`pause`](Self::pause). Does nothing if there is none.
    pub fn resume(&self) {
        self.update(|ledger| ledger.paused = false);
    }

    /// Whether the pool is paused.
    pub fn is_paused(&self) -> bool {
        self.ledger.with(|ledger| ledger.paused)
    }

    /// The limit, paused or not.
    pub fn limit(&self) -> usize {
        self.ledger.with(|ledger| ledger.limit)
    }

    /// How many slots are in use. It can be above a limit that was just lowered.
    pub fn running(&self) -> usize {
        self.ledger.with(|ledger| ledger.running)
    }

    /// How many jobs wait for a slot. A map or stream counts for one at most.
    pub fn queued(&self) -> usize {
        self.ledger.with(|ledger| ledger.queued)
    }

    /// Waits for a moment when no job is running or queued, and no `run` or map is unfinished.
    ///
    /// A `run` or map is unfinished from the call that makes it until it completes or is dropped,
    /// so one that was spawned and has not been polled yet is waited for. A stream counts only
    /// through its jobs. More work may have arrived by the time this returns.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future affects nothing else.
    pub async fn wait_idle(&self) {
        if let Some(mark) = self.ledger.with(Ledger::watch_for_idle) {
            let was_idle = || self.ledger.with(|ledger| ledger.was_idle_since(mark));
            self.became_idle.until(was_idle).await;
        }
    }

    /// Changes the books, then does what follows from that outside the lock, where wakers may run.
    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut Ledger) -> R) -> R {
        let (result, new_permits, became_idle) = self.ledger.with(|ledger| {
            let result = change(ledger);
            self.claimants.store(ledger.claimants(), Relaxed);
            (result, ledger.issue(), ledger.note_idle())
        });
        if new_permits > 0 {
            self.slots.add_permits(new_permits);
        }
        if became_idle {
            self.became_idle.notify();
        }
        result
    }

    /// Makes a change that may lower the capacity, and withdraws the free permits above it. Those
    /// in use are withdrawn as they come back.
    fn resize(&self, change: impl FnOnce(&mut Ledger)) {
        let excess = self.update(|ledger| {
            change(ledger);
            ledger.issued.saturating_sub(ledger.capacity())
        });
        if excess > 0 {
            let withdrawn = self.slots.forget_permits(excess);
            self.update(|ledger| ledger.issued -= withdrawn);
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("limit", &self.limit())
            .field("running", &self.running())
            .field("queued", &self.queued())
            .field("paused", &self.is_paused())
            .finish()
    }
}

#[track_caller]
pub(crate) const fn check_limit(limit: usize) {
    assert!(limit > 0, "the limit must be at least 1");
    assert!(
        limit <= Pool::MAX_LIMIT,
        "the limit must not be above Pool::MAX_LIMIT"
    );
}
