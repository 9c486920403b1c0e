//! A semaphore whose arrivals may overtake the queue a bounded number of times.
//!
//! Its permits are in a word of its own (`state.rs`). Its queue is the fair engine with a count of
//! zero, whose waiters `serve` settles. A waiter is *served* permits as on a fair semaphore, or is
//! *offered* them: it is woken, but they stay free for arrivals until it runs and claims them.
//!
//! ```text
//!   None ── just the head's permits are free ──> Open ── its waiter claims them ──> None
//!                                                ^ │ └── B1 ends it ──> Kept ── claimed ──> None
//!                            they are free again │ v its waiter finds them gone
//!                                               Missed ── more are free: served ──> None
//! ```
//!
//! # Invariants
//!
//! - **B1.** There is at most one offer. It stays open only while overtakes remain and no more than
//!   its own permits are free, so a waiter that is not polled holds up no others. Nobody behind it
//!   is served until it is claimed, kept or withdrawn.
//! - **B2.** An arrival that finds a waiter counts an overtake in the same step in which it takes
//!   permits. Only taking the first waiter's permits out of the word resets the count, so one that
//!   is cancelled leaves its count to the next.
//! - **B3.** Whoever has added permits, ended an offer unclaimed or used the queue goes on to
//!   `release`, which serves whoever is due. If another thread holds the list, that one must.

mod acquire;
mod permit;
mod state;
mod wait;

use core::fmt;

pub use acquire::BargingAcquire;
pub use permit::BargingPermit;

use crate::TryAcquireError;
use crate::diagnostics::{Kind, Resource};
use crate::engine::Engine;
use crate::semaphore::widen;
use crate::sync::const_unless_loom;
use crate::unwind::on_unwind;
use acquire::{Barging, try_acquire};
use state::{Head, State, Word};

cfg_arc! {
    mod owned;

    pub use owned::{BargingAcquireOwned, OwnedBargingPermit};
}

/// An async semaphore that trades a bounded amount of fairness for throughput.
///
/// A [`Semaphore`](crate::Semaphore) hands a released permit to the first waiter, and the permit
/// lies idle until that task runs. Here a task that is already running may take it instead, but
/// the first waiter is overtaken at most `max_overtakes` times. That pays when many tasks each hold
/// a permit very briefly. It works on any executor and never allocates.
///
/// # Example: guard a busy resource
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use anysem::BargingSemaphore;
///
/// static PARSERS: BargingSemaphore = BargingSemaphore::new(4, 16);
///
/// let permit = PARSERS.acquire().await?;
/// assert_eq!(PARSERS.available_permits(), 3);
/// drop(permit);
/// # Ok::<(), anysem_core::AcquireError>(()) }).unwrap();
/// ```
///
/// # Fairness
///
/// Waiters are served in the order in which they queued. An arrival, which is a `try_acquire` or
/// the first poll of an acquire, may take free permits ahead of them. That counts as one overtake
/// whatever its weight. After `max_overtakes` of them, arrivals queue until the first waiter has
/// been served, whether or not it is being polled. So at most `(k + 1) * max_overtakes` arrivals
/// pass a waiter that has `k` others ahead of it, and with a bound of 0 none does.
///
/// A waiter that is neither polled nor dropped holds up its own permits and no more, as on
/// `Semaphore`.
///
/// # Waiting for other threads
///
/// The queue is `Semaphore`'s, so [the same](crate::Semaphore#waiting-for-other-threads) holds.
pub struct BargingSemaphore {
    state: State,
    queue: Engine,
}

impl BargingSemaphore {
    /// The most permits that can be free or requested: 2⁴⁷ − 1 on a 64-bit target, 2²³ − 1 on a
    /// 32-bit one, and 2,047 on a 16-bit one.
    pub const MAX_PERMITS: usize = state::MAX_PERMITS;

    const_unless_loom! {
        /// Makes a semaphore with `permits` free, whose first waiter is overtaken at most
        /// `max_overtakes` times. 16 is a good start, and 0 is fair.
        ///
        /// A bound above 32,767 acts as 32,767. On a 32-bit target that ceiling is 127, and on a
        /// 16-bit one 7.
        ///
        /// # Panics
        ///
        /// If `permits` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
        #[track_caller]
        pub const fn new(permits: usize, max_overtakes: usize) -> Self {
            Self {
                state: State::new(permits, max_overtakes),
                queue: Engine::with_resource(0, Resource::new(Kind::Semaphore, permits)),
            }
        }
    }

    /// Takes one permit, ahead of the queue if the bound allows, or else waits for it.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, and passes on any permits kept for it.
    ///
    /// # Example: wait for a free parser
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let parsers = anysem::BargingSemaphore::new(4, 16);
    /// let _permit = parsers.acquire().await.unwrap();
    /// assert_eq!(parsers.available_permits(), 3);
    /// # });
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire(&self) -> BargingAcquire<'_> {
        self.acquire_many(1)
    }

    /// Like [`acquire`](Self::acquire), for `n` permits at once.
    ///
    /// A request for none succeeds at once and overtakes nobody. One for more than exist waits
    /// until more are added, and holds up those behind it.
    ///
    /// # Errors
    ///
    /// If the semaphore is closed before the future finishes.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, and passes on any permits kept for it.
    ///
    /// # Example: share a memory budget
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let kilobytes = anysem::BargingSemaphore::new(1024, 16);
    /// let _buffer = kilobytes.acquire_many(64).await.unwrap();
    /// assert_eq!(kilobytes.available_permits(), 960);
    /// # });
    /// ```
    #[inline]
    #[track_caller]
    pub fn acquire_many(&self, n: u32) -> BargingAcquire<'_> {
        BargingAcquire(Barging::new(self, widen(n)))
    }

    /// Takes one permit if it is free now, ahead of the queue if the bound allows.
    ///
    /// # Errors
    ///
    /// If no permit is free, the first waiter may not be overtaken again, or the semaphore is
    /// closed.
    ///
    /// # Example: shed work when busy
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// use anysem::{BargingSemaphore, TryAcquireError};
    ///
    /// let thumbnails = BargingSemaphore::new(1, 16);
    /// let _rendering = thumbnails.try_acquire().unwrap();
    /// assert_eq!(thumbnails.try_acquire().unwrap_err(), TryAcquireError::NoPermits);
    /// ```
    #[inline]
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire(&self) -> Result<BargingPermit<'_>, TryAcquireError> {
        self.try_acquire_many(1)
    }

    /// Like [`try_acquire`](Self::try_acquire), for `n` permits at once.
    ///
    /// # Errors
    ///
    /// If permits are short, the first waiter may not be overtaken again, or the semaphore is
    /// closed.
    ///
    /// # Panics
    ///
    /// If `n` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[inline]
    #[track_caller]
    pub fn try_acquire_many(&self, n: u32) -> Result<BargingPermit<'_>, TryAcquireError> {
        try_acquire(self, widen(n)).map(BargingPermit)
    }

    /// Adds `n` permits, and wakes the waiters that they are enough for.
    ///
    /// # Panics
    ///
    /// If the semaphore would hold more than [`MAX_PERMITS`](Self::MAX_PERMITS). None are added
    /// then.
    #[inline]
    #[track_caller]
    pub fn add_permits(&self, n: usize) {
        self.queue.resource.add(n);
        self.release(n);
    }

    /// How many permits are free. Some may be free while others wait: those that are too few for
    /// the first waiter, or that it has been woken to take.
    #[inline]
    pub fn available_permits(&self) -> usize {
        self.state.available()
    }

    /// How many acquires are waiting: 0 once closed. Exact when no other call is in progress.
    pub fn queued(&self) -> usize {
        let is_awake = self.state.peek().has_open_offer() && !self.is_closed();
        self.queue.queued() + usize::from(is_awake)
    }

    /// Makes every unfinished and future acquire fail with [`AcquireError`](crate::AcquireError),
    /// and wakes the waiters. Permits already handed out stay valid.
    ///
    /// # Example: turn work away at shutdown
    ///
    /// ```
    /// # use anysem_core as anysem;
    /// # futures_executor::block_on(async {
    /// let parsers = anysem::BargingSemaphore::new(4, 16);
    /// parsers.close();
    /// assert!(parsers.acquire().await.is_err());
    /// # });
    /// ```
    pub fn close(&self) {
        self.queue.resource.close();
        self.queue.close();
    }

    /// Whether [`close`](Self::close) has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.queue.word.is_closed()
    }

    #[inline]
    fn is_queued_or_closed(&self) -> bool {
        !self.queue.word.admits(0)
    }

    #[inline]
    fn take_as_arrival(&self, permits: usize) -> Result<(), TryAcquireError> {
        let is_queued = self.is_queued_or_closed();
        if is_queued && self.is_closed() {
            return Err(TryAcquireError::Closed);
        }
        if permits == 0 || self.state.take_as_arrival(permits, is_queued) {
            return Ok(());
        }
        Err(TryAcquireError::NoPermits)
    }

    /// Adds `permits`, which may be none, and serves whoever is due (B3).
    #[inline]
    #[track_caller]
    fn release(&self, permits: usize) {
        match self.state.add(permits) {
            Some(word) if self.may_serve(word) => self.serve(),
            Some(_) => {}
            None => self.queue.overflowed(permits),
        }
    }

    #[inline]
    fn may_serve(&self, word: Word) -> bool {
        self.state.may_serve(word, || self.is_queued_or_closed())
    }

    #[inline(never)]
    fn serve(&self) {
        let serve_head = || {
            self.queue
                .settle_head_by(|head| self.state.serve(head.map(Head::of)))
        };
        while on_unwind(serve_head, || self.serve()) && self.may_serve(self.state.peek()) {}
    }
}

impl fmt::Debug for BargingSemaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BargingSemaphore")
            .field("permits", &self.available_permits())
            .field("queued", &self.queued())
            .field("max_overtakes", &self.state.max_overtakes)
            .field("closed", &self.is_closed())
            .finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for BargingSemaphore {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(
            f,
            "BargingSemaphore {{ permits: {=usize}, queued: {=usize}, closed: {=bool} }}",
            self.available_permits(),
            self.queued(),
            self.is_closed()
        );
    }
}
