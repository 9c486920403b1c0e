//! [`Pool`], which runs at most so many jobs at a time, and its futures and streams.

mod acquire;
mod debug;
mod demand;
pub(crate) mod registration;
pub(crate) mod run;
mod slot;
mod state;

use anysem_core::Semaphore;
use anysem_core::diagnostics::{Kind, Resource};

use crate::Finally;
use crate::lock::Lock;
use crate::notify::Notify;
use demand::Demand;
use state::PoolState;

pub use acquire::Acquire;
pub use run::Run;
pub use slot::Slot;

cfg_arc! {
    mod launcher;
    mod map;
    mod owned;
    mod spawn;
    mod stream;

    pub(crate) use slot::Lender;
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
/// # Fairness
///
/// All calls on one pool share its limit, and slots go to waiters in the order they were first
/// polled. A map or stream has one item in the queue at a time, so a long one takes turns with other
/// callers instead of shutting them out.
///
/// Waiting jobs keep their order through a pause or a lower limit. Jobs that had been woken together
/// and had not started yet stay ahead of the rest, in the order in which they are next polled.
///
/// # Panics
///
/// A job's panic passes to whoever awaits the job, map or stream. A waker's panic passes to the call
/// that woke it, after the other waiters have been woken. No slot is lost either way. Without `std`, a
/// second panic in the same call aborts.
///
/// # Deadlock
///
/// A job that awaits another job on the same pool holds one slot while it waits for a second. If
/// every running job does that, none ever finishes. Give the inner work a pool of its own.
///
/// # Debug output
///
/// Beside `limit`, `running`, `queued` and `paused`, `Debug` shows these when they are not zero:
///
/// | Field | Counts |
/// | --- | --- |
/// | `over_limit` | Running jobs above a limit that was lowered |
/// | `granted_unpolled` | Queued jobs that have been given a slot, and not been polled since |
/// | `unfinished` | Maps, and `run`s that have not been polled yet. They keep the pool from being idle. |
///
/// # Limit the uploads of a whole program
///
/// ```
/// use anysem::Pool;
///
/// static UPLOADS: Pool = Pool::new(3);
///
/// async fn upload(file: &str) -> usize {
///     file.len()
/// }
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     assert_eq!(UPLOADS.run(upload("a.txt")).await, 5);
///     assert_eq!(UPLOADS.map(["b.txt", "cc.txt"], upload).await, [5, 6]);
/// }
/// ```
pub struct Pool {
    /// The queue of waiters. Its permits follow `PoolState::permits`.
    slots: Semaphore,
    state: Lock<PoolState>,
    demand: Demand,
    became_idle: Notify,
    limit_changed: Notify,
    pub(crate) resource: Resource,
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
                slots: Semaphore::new(limit).internal(),
                state: Lock::new(PoolState::new(limit)),
                demand: Demand::new(),
                became_idle: Notify::new(),
                limit_changed: Notify::new(),
                resource: Resource::new(Kind::Pool, limit),
            }
        }
    }

    /// Changes the limit. Raising it starts waiting jobs at once. Lowering it stops no job: the
    /// next one starts when fewer than `limit` are running.
    ///
    /// # Panics
    ///
    /// If `limit` is 0 (use [`pause`](Self::pause)) or above [`MAX_LIMIT`](Self::MAX_LIMIT).
    ///
    /// # Slow down when the server struggles
    ///
    /// ```
    /// let pool = anysem::Pool::new(2);
    /// let (first, second) = (pool.try_acquire(), pool.try_acquire());
    /// pool.set_limit(1);
    /// drop(first);
    /// assert!(pool.try_acquire().is_none()); // one job still runs
    /// drop(second);
    /// assert!(pool.try_acquire().is_some());
    /// ```
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        check_limit(limit);
        let _even_if_a_waker_panics = Finally(|| self.limit_changed.notify_all());
        self.resource.set_total(limit);
        self.resize(|state| state.limit = limit);
    }

    /// Starts no more jobs until [`resume`](Self::resume). Running jobs go on, and waiting jobs
    /// keep their order. Pauses do not nest.
    ///
    /// # Hold jobs back during maintenance
    ///
    /// ```
    /// let pool = anysem::Pool::new(2);
    /// pool.pause();
    /// assert!(pool.try_acquire().is_none());
    /// pool.resume();
    /// assert!(pool.try_acquire().is_some());
    /// ```
    pub fn pause(&self) {
        self.resource.set_paused(true);
        self.resize(|state| state.paused = true);
    }

    /// Ends a [`pause`](Self::pause). Does nothing if there is none.
    pub fn resume(&self) {
        self.resource.set_paused(false);
        self.update(|state| state.paused = false);
    }

    /// Whether the pool is paused.
    pub fn is_paused(&self) -> bool {
        self.state.with(|state| state.paused)
    }

    /// The limit, paused or not.
    pub fn limit(&self) -> usize {
        self.state.with(|state| state.limit)
    }

    /// How many slots are in use. It can be above a limit that was just lowered.
    pub fn running(&self) -> usize {
        self.state.with(|state| state.running)
    }

    /// How many jobs wait for a slot. A map or stream counts for one at most.
    pub fn queued(&self) -> usize {
        self.state.with(|state| state.queued)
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
    ///
    /// # Finish all jobs before exiting
    ///
    /// ```
    /// use anysem::Pool;
    ///
    /// static POOL: Pool = Pool::new(2);
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     for file in ["a.txt", "b.txt", "c.txt"] {
    ///         tokio::spawn(POOL.run(async move { println!("saving {file}") }));
    ///     }
    ///     POOL.wait_idle().await;
    ///     assert_eq!((POOL.running(), POOL.queued()), (0, 0));
    /// }
    /// ```
    pub async fn wait_idle(&self) {
        if let Some(mark) = self.state.with(PoolState::watch_for_idle) {
            let was_idle = || self.state.with(|state| state.idleness.was_idle_since(mark));
            self.became_idle.wait_until(was_idle).await;
        }
    }

    /// Changes the state, then does what follows from that outside the lock, where wakers may run.
    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut PoolState) -> R) -> R {
        let (result, new_permits, became_idle) = self.state.with(|state| {
            let result = change(state);
            self.demand.set(state.demand());
            (result, state.replenish(), state.note_idle())
        });
        let _even_if_a_waker_panics = Finally(|| {
            if became_idle {
                self.became_idle.notify_all();
            }
        });
        if new_permits > 0 {
            self.slots.add_permits(new_permits);
        }
        result
    }

    /// Makes a change that may lower the capacity, and withdraws the free permits above it. Those
    /// in use are withdrawn as they come back.
    fn resize(&self, change: impl FnOnce(&mut PoolState)) {
        let excess = self.update(|state| {
            change(state);
            state.permits.saturating_sub(state.capacity())
        });
        if excess > 0 {
            let withdrawn = self.slots.forget_permits(excess);
            self.update(|state| state.permits -= withdrawn);
        }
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
