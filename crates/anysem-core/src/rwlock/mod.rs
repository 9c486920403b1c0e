//! A reader-writer lock: a value behind a semaphore, of which a reader takes one permit and a
//! writer takes all.

pub(crate) mod read;
pub(crate) mod write;
cfg_arc! {
    pub(crate) mod owned_read;
    pub(crate) mod owned_write;
}

use core::cell::UnsafeCell;
use core::fmt;

use crate::diagnostics::Kind;
use crate::engine::{Engine, MAX_PERMITS};
use crate::guard::Lockable;
use crate::sync::const_unless_loom;

/// The most readers that may be asked for. It is tokio's, so that its programs do not panic here.
const MAX_READERS: u32 = u32::MAX >> 3;

/// A fair async reader-writer lock: many readers or one writer. Its guards may be held across
/// `.await`, and a panic does not poison it.
///
/// Like [`Semaphore`](crate::Semaphore), it works on any executor, never allocates, and on bare
/// metal may be used from interrupts. It has every method of `tokio::sync::RwLock`, with
/// [a few differences](crate::Semaphore#coming-from-tokio): above all, a free lock never yields.
///
/// # Fairness
///
/// Readers and writers wait in one line, in the order in which they were first polled. A reader
/// that arrives while a writer waits goes behind that writer, so neither side can starve the other.
/// A waiter with a higher [`priority`](crate::ReadLock::priority) goes ahead of both kinds.
///
/// # Deadlock
///
/// A task that holds a read guard must not wait for a second one. If a writer arrives in between,
/// the writer waits for the first guard, and the second read waits for the writer.
///
/// # Example: settings that are often read and seldom changed
///
/// ```
/// # use anysem_core as anysem;
/// use anysem::RwLock;
///
/// static GREETING: RwLock<&str> = RwLock::new("Hello");
///
/// async fn greet(name: &str) -> String {
///     format!("{}, {name}", GREETING.read().await)
/// }
///
/// futures_executor::block_on(async {
///     assert_eq!(greet("world").await, "Hello, world");
///     *GREETING.write().await = "Goodbye";
///     assert_eq!(greet("world").await, "Goodbye, world");
/// });
/// ```
pub struct RwLock<T: ?Sized> {
    /// Never added to or closed.
    engine: Engine,
    /// How many permits there are: at least 1, at most `MAX_PERMITS`.
    pub(crate) permits: usize,
    value: UnsafeCell<T>,
}

// SAFETY: readers share the value, and a writer may move it out. A release publishes the holder's
// accesses to the next.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T: ?Sized> Lockable for RwLock<T> {
    type Value = T;

    #[inline]
    fn engine(&self) -> &Engine {
        &self.engine
    }

    #[inline]
    fn value(&self) -> &UnsafeCell<T> {
        &self.value
    }
}

impl<T> RwLock<T> {
    const_unless_loom! {
        /// Makes an unlocked lock, for as many readers as
        /// [`with_max_readers`](Self::with_max_readers) allows.
        #[cfg_attr(anysem_diagnostics, track_caller)]
        pub const fn new(value: T) -> Self {
            Self::with_max_readers(value, MAX_READERS)
        }
    }

    const_unless_loom! {
        /// Makes an unlocked lock that lets at most `max_readers` read at a time, and never more
        /// than [`Semaphore::MAX_PERMITS`](crate::Semaphore::MAX_PERMITS).
        ///
        /// # Panics
        ///
        /// If `max_readers` is 0, or more than `u32::MAX >> 3`.
        ///
        /// # Example: let two read at a time
        ///
        /// ```
        /// # use anysem_core as anysem;
        /// let index = anysem::RwLock::with_max_readers([1, 2, 3], 2);
        /// let _readers = (index.try_read()?, index.try_read()?);
        /// assert!(index.try_read().is_err());
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        #[track_caller]
        pub const fn with_max_readers(value: T, max_readers: u32) -> Self {
            assert!(max_readers > 0, "a RwLock must allow at least 1 reader");
            assert!(
                max_readers <= MAX_READERS,
                "a RwLock cannot allow more than u32::MAX >> 3 readers"
            );
            let permits = permits_for(max_readers);
            let mut engine = Engine::new(permits);
            engine.resource.set_kind(Kind::RwLock);
            Self { engine, permits, value: UnsafeCell::new(value) }
        }
    }

    const_unless_loom! {
        /// The same as [`new`](Self::new), under tokio's name.
        #[cfg_attr(anysem_diagnostics, track_caller)]
        pub const fn const_new(value: T) -> Self {
            Self::new(value)
        }
    }

    const_unless_loom! {
        /// The same as [`with_max_readers`](Self::with_max_readers), under tokio's name.
        ///
        /// # Panics
        ///
        /// If `max_readers` is 0, or more than `u32::MAX >> 3`.
        #[track_caller]
        pub const fn const_with_max_readers(value: T, max_readers: u32) -> Self {
            Self::with_max_readers(value, max_readers)
        }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

const fn permits_for(max_readers: u32) -> usize {
    // Compared as `u64`, because either type may be the narrower one.
    if max_readers as u64 > MAX_PERMITS as u64 {
        return MAX_PERMITS;
    }
    max_readers as usize
}

impl<T: ?Sized> RwLock<T> {
    /// The value, which needs no lock while the lock is borrowed exclusively.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: Default> Default for RwLock<T> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for RwLock<T> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

/// Never waits. Shows the value if it can be read now, who holds the lock, and who waits.
impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let now = self.engine.snapshot();
        let mut lock = f.debug_struct("RwLock");
        match self.try_read() {
            Ok(guard) => lock.field("value", &guard),
            Err(_) => lock.field("value", &format_args!("<locked>")),
        };
        match self.permits.saturating_sub(now.count.unsigned_abs()) {
            0 => &mut lock,
            held if held < self.permits => lock.field("readers", &held),
            held if held == permits_for(MAX_READERS) => lock.field("writer", &true),
            // The count cannot tell a writer from as many readers as are allowed.
            held => lock.field("writer_or_readers", &held),
        };
        if now.queued > 0 {
            lock.field("queued", &now.queued);
        }
        if let Some(weight) = now.head_weight.filter(|_| self.permits > 1) {
            let head = if weight == 1 { "reader" } else { "writer" };
            lock.field("head", &format_args!("{head}"));
        }
        lock.finish()
    }
}

#[cfg(feature = "defmt")]
impl<T: ?Sized + defmt::Format> defmt::Format for RwLock<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let queued = self.engine.queued();
        match self.try_read() {
            Ok(value) => defmt::write!(
                f,
                "RwLock {{ value: {}, queued: {=usize} }}",
                &*value,
                queued
            ),
            Err(_) => defmt::write!(f, "RwLock {{ value: <locked>, queued: {=usize} }}", queued),
        }
    }
}
