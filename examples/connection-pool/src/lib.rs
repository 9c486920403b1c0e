//! A connection pool that works on any executor.
//!
//! `cargo test` runs it on tokio, smol and async-std, and `RUSTFLAGS="--cfg loom" cargo test` has
//! loom try every interleaving of two threads in it.

use anysem_core::{AnyTimer, Semaphore, SemaphorePermit, Timer, timeout};
#[cfg(loom)]
use loom::sync::{Mutex, MutexGuard};
use std::ops::{Deref, DerefMut};
#[cfg(not(loom))]
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{error, fmt};

/// Opens connections.
pub trait Connect {
    /// An open connection.
    type Connection;
    /// Why one could not be opened.
    type Error;

    /// Opens one.
    fn connect(&self) -> impl Future<Output = Result<Self::Connection, Self::Error>> + Send;
}

/// Lends out at most `size` connections, first come, first served, and opens them as needed.
pub struct ConnectionPool<C: Connect> {
    connector: C,
    /// One for each connection that is idle or not yet opened.
    permits: Semaphore,
    /// A blocking mutex, since it is never held across an `.await`.
    idle: Mutex<Vec<C::Connection>>,
    /// An `AnyTimer`, so that the pool needs no type parameter for the runtime.
    time_limit: Option<(AnyTimer, Duration)>,
}

impl<C: Connect> ConnectionPool<C> {
    /// Makes a pool with nothing open yet.
    pub fn new(connector: C, size: usize) -> Self {
        Self {
            connector,
            permits: Semaphore::new(size),
            idle: Mutex::new(Vec::new()),
            time_limit: None,
        }
    }

    /// Makes [`get`](Self::get) give up after `limit`, on the application's choice of timer.
    pub fn time_limit(
        mut self,
        timer: impl Timer<Sleep: Send> + Send + Sync + 'static,
        limit: Duration,
    ) -> Self {
        self.time_limit = Some((AnyTimer::new(timer), limit));
        self
    }

    /// Waits for a connection. Dropping the future, or failing to connect, costs the pool nothing.
    pub async fn get(&self) -> Result<Lent<'_, C>, Error<C::Error>> {
        let Some((timer, limit)) = &self.time_limit else {
            return self.lend().await;
        };
        let lent = timeout(timer, *limit, self.lend()).await;
        lent.map_err(|_| Error::TimedOut)?
    }

    async fn lend(&self) -> Result<Lent<'_, C>, Error<C::Error>> {
        let permit = self.permits.acquire().await.map_err(|_| Error::Closed)?;
        let idle = self.idle().pop();
        let connection = match idle {
            Some(connection) => connection,
            None => self.connector.connect().await.map_err(Error::Connect)?,
        };
        Ok(Lent {
            pool: self,
            connection: Some(connection),
            _permit: permit,
        })
    }

    /// Fails every waiting and later `get`.
    pub fn close(&self) {
        self.permits.close();
    }

    fn idle(&self) -> MutexGuard<'_, Vec<C::Connection>> {
        self.idle.lock().expect("a push or a pop does not panic")
    }
}

/// A connection that goes back to its pool when dropped.
#[must_use]
pub struct Lent<'a, C: Connect> {
    pool: &'a ConnectionPool<C>,
    connection: Option<C::Connection>,
    /// Released after `drop` has run, so that the next in line finds the connection idle.
    _permit: SemaphorePermit<'a>,
}

impl<C: Connect> Lent<'_, C> {
    /// Drops a broken connection, and so makes room for a new one.
    pub fn discard(mut self) {
        self.connection = None;
    }
}

impl<C: Connect> Deref for Lent<'_, C> {
    type Target = C::Connection;

    fn deref(&self) -> &C::Connection {
        self.connection.as_ref().expect("held until dropped")
    }
}

impl<C: Connect> DerefMut for Lent<'_, C> {
    fn deref_mut(&mut self) -> &mut C::Connection {
        self.connection.as_mut().expect("held until dropped")
    }
}

impl<C: Connect> Drop for Lent<'_, C> {
    fn drop(&mut self) {
        self.pool.idle().extend(self.connection.take());
    }
}

/// Why there is no connection.
#[derive(Debug, PartialEq, Eq)]
pub enum Error<E> {
    /// The pool is closed.
    Closed,
    /// None came in time.
    TimedOut,
    /// A new one could not be opened.
    Connect(E),
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("the pool is closed"),
            Self::TimedOut => f.write_str("no connection came in time"),
            Self::Connect(error) => write!(f, "could not connect: {error}"),
        }
    }
}

impl<E: error::Error> error::Error for Error<E> {}
