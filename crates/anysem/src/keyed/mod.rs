//! [`KeyedPool`], a limit for each host, tenant or other key, and its futures.

mod table;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::hash::Hash;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use anysem_core::diagnostics::Kind;
use pin_project_lite::pin_project;

use crate::pool::registration::JobGuard;
use crate::pool::registration::Registration;
use crate::pool::run::Guarded;
use crate::pool::{AcquireOwned, check_limit};
use crate::{Pool, Slot};
use table::{KeyState, KeyTable};

/// Runs at most so many jobs at a time for each key, and optionally so many in all.
///
/// A key takes memory only while it has a job, so keys may come from outside and need no
/// clean-up. Clones share everything, and the futures borrow nothing, so they can be spawned.
///
/// # Fairness
///
/// A job waits in the queue for its key first, and only then for the overall limit. So a key with a
/// long backlog holds no more overall slots or places in the queue than its own limit.
///
/// # Debug output
///
/// If jobs wait for their keys, `Debug` counts those keys and jobs, and shows the [`Pool`] of the key
/// with the longest queue. Keys are not printed. In `overall`, jobs that wait for the overall limit
/// are `queued`, and `unfinished` counts every job that has not ended.
///
/// # Crawl with two requests a host, and twenty in all
///
/// ```
/// use anysem::KeyedPool;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() {
///     let hosts = KeyedPool::new(2).overall_limit(20);
///     for (host, path) in [("a.example", "/"), ("a.example", "/news"), ("b.example", "/")] {
///         tokio::spawn(hosts.run(host, async move { println!("fetching {host}{path}") }));
///     }
///     hosts.overall().wait_idle().await;
///     assert_eq!(hosts.active_keys(), 0);
/// }
/// ```
pub struct KeyedPool<K> {
    table: Arc<KeyTable<K>>,
    overall: Arc<Pool>,
}

impl<K> KeyedPool<K> {
    /// Lets each key run `limit_per_key` jobs at a time, with no overall limit.
    ///
    /// # Panics
    ///
    /// If `limit_per_key` is 0 or above [`Pool::MAX_LIMIT`].
    #[track_caller]
    pub fn new(limit_per_key: usize) -> Self {
        check_limit(limit_per_key);
        let mut overall = Pool::new(Pool::MAX_LIMIT);
        overall.resource.set_kind(Kind::KeyedPool);
        Self {
            table: Arc::new(KeyTable::new(limit_per_key)),
            overall: Arc::new(overall),
        }
    }

    /// Also limits the jobs of all keys together.
    ///
    /// # Panics
    ///
    /// If `limit` is 0 or above [`Pool::MAX_LIMIT`].
    #[must_use]
    #[track_caller]
    pub fn overall_limit(self, limit: usize) -> Self {
        self.overall.set_limit(limit);
        self
    }

    /// The pool that every job passes through after its key's. Use it to change the overall
    /// limit, pause, count the running jobs, or wait until no key has a job.
    ///
    /// # Pause every key at once
    ///
    /// ```
    /// let hosts = anysem::KeyedPool::new(2).overall_limit(20);
    /// hosts.overall().pause();
    /// assert!(hosts.try_acquire("a.example").is_none());
    /// hosts.overall().resume();
    /// assert!(hosts.try_acquire("a.example").is_some());
    /// ```
    pub fn overall(&self) -> &Pool {
        &self.overall
    }

    /// How many keys have a job that is unfinished.
    pub fn active_keys(&self) -> usize {
        self.table.len()
    }
}

impl<K: Hash + Eq> KeyedPool<K> {
    /// Waits for a slot for `key`, runs `job` in it, and returns the job's output.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, or drops the job and frees its slot.
    ///
    /// # Run one job at a time for each account
    ///
    /// ```
    /// use anysem::KeyedPool;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let accounts = KeyedPool::new(1);
    ///     let balance = accounts.run("alice", async { 100 - 30 }).await;
    ///     assert_eq!(balance, 70);
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn run<Fut: Future>(&self, key: K, job: Fut) -> Run<K, Fut> {
        Run {
            inner: Guarded::new(self.acquire(key), job),
        }
    }

    /// Waits for a slot for `key`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, and loses no slot.
    ///
    /// # Hold a key over several steps
    ///
    /// ```
    /// use anysem::KeyedPool;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let files = KeyedPool::new(1);
    ///     let slot = files.acquire("notes.txt").await;
    ///     assert!(files.try_acquire("notes.txt").is_none());
    ///     drop(slot);
    ///     assert!(files.try_acquire("notes.txt").is_some());
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire(&self, key: K) -> Acquire<K> {
        let key_guard = self.key_guard(key);
        Acquire(Some(Waiting {
            for_overall: Arc::clone(&self.overall).acquire_owned(),
            for_key: Arc::clone(&key_guard.state.pool).acquire_owned(),
            key_slot: None,
            key_guard,
        }))
    }

    /// Takes a slot for `key` if that needs no waiting.
    ///
    /// # Refuse a tenant that is at its limit
    ///
    /// ```
    /// let tenants = anysem::KeyedPool::new(1);
    /// let _request = tenants.try_acquire("busy").unwrap();
    /// assert!(tenants.try_acquire("busy").is_none());
    /// assert!(tenants.try_acquire("quiet").is_some());
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire(&self, key: K) -> Option<KeyedSlot<K>> {
        let key_guard = self.key_guard(key);
        let key_slot = Arc::clone(&key_guard.state.pool).try_acquire_owned()?;
        Some(KeyedSlot {
            overall_slot: Arc::clone(&self.overall).try_acquire_owned()?,
            key_slot,
            key_guard,
        })
    }

    fn key_guard(&self, key: K) -> KeyGuard<K> {
        KeyGuard {
            _unfinished: Registration::unfinished(Arc::clone(&self.overall)),
            state: self.table.get_or_insert(key),
        }
    }
}

impl<K> Clone for KeyedPool<K> {
    fn clone(&self) -> Self {
        Self {
            table: Arc::clone(&self.table),
            overall: Arc::clone(&self.overall),
        }
    }
}

impl<K> fmt::Debug for KeyedPool<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let full: Vec<_> = self
            .table
            .pools()
            .filter(|pool| pool.queued() > 0)
            .collect();
        let mut keyed = f.debug_struct("KeyedPool");
        keyed.field("limit_per_key", &self.table.limit_per_key);
        keyed.field("active_keys", &self.active_keys());
        if let Some(busiest) = full.iter().max_by_key(|pool| pool.queued()) {
            let queued: usize = full.iter().map(|pool| pool.queued()).sum();
            keyed.field("keys_with_queue", &full.len());
            keyed.field("queued_for_keys", &queued);
            keyed.field("busiest_key", busiest);
        }
        keyed.field("overall", &self.overall).finish()
    }
}

/// A share of one key's limit and of the overall limit, given back when dropped.
///
/// # Keep a key busy until a thread is done
///
/// ```
/// let exports = anysem::KeyedPool::new(1);
/// let slot = exports.try_acquire("report.csv").unwrap();
/// std::thread::spawn(move || drop(slot)).join().unwrap();
/// assert_eq!(exports.active_keys(), 0);
/// ```
#[must_use = "the slot is freed as soon as it is dropped"]
pub struct KeyedSlot<K> {
    // Freed first, so that those already in the overall queue are woken before this key's next.
    overall_slot: Slot<'static>,
    key_slot: Slot<'static>,
    key_guard: KeyGuard<K>,
}

/// Keeps a job's key alive and the overall pool from being idle, and lets go in that order.
struct KeyGuard<K> {
    state: Arc<KeyState<K>>,
    _unfinished: Registration<Arc<Pool>>,
}

impl<K> JobGuard for KeyedSlot<K> {
    #[inline(always)]
    fn run_job<R>(&self, waker: &Waker, poll: impl FnOnce() -> R) -> R {
        self.overall_slot
            .run_job(waker, || self.key_slot.run_job(waker, poll))
    }
}

impl<K: fmt::Debug> fmt::Debug for KeyedSlot<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedSlot")
            .field(&self.key_guard.state.key)
            .finish()
    }
}

/// The future of [`KeyedPool::acquire`].
#[must_use = "futures do nothing unless polled"]
pub struct Acquire<K>(Option<Waiting<K>>);

opaque_debug!(Acquire<K>);

struct Waiting<K> {
    for_overall: AcquireOwned,
    for_key: AcquireOwned,
    key_slot: Option<Slot<'static>>,
    key_guard: KeyGuard<K>,
}

impl<K> Future for Acquire<K> {
    type Output = KeyedSlot<K>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<KeyedSlot<K>> {
        let waiting = self.0.as_mut().expect("`acquire` polled after it finished");
        if waiting.key_slot.is_none() {
            waiting.key_slot = Some(ready!(waiting.for_key.poll_slot(cx)));
        }
        let overall_slot = ready!(waiting.for_overall.poll_slot(cx));
        let waiting = self.0.take().expect("it was there just now");
        Poll::Ready(KeyedSlot {
            overall_slot,
            key_slot: waiting.key_slot.expect("it came before the overall slot"),
            key_guard: waiting.key_guard,
        })
    }
}

pin_project! {
    /// The future of [`KeyedPool::run`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Run<K, Fut> {
        #[pin]
        inner: Guarded<Acquire<K>, KeyedSlot<K>, Fut>,
    }
}

opaque_debug!(Run<K, Fut>);

impl<K, Fut: Future> Future for Run<K, Fut> {
    type Output = Fut::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        self.project().inner.poll(cx)
    }
}
