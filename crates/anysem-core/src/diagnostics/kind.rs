//! The kinds of things that can be waited for.

/// What a resource is called in a report.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the type of that name")]
pub enum Kind {
    Semaphore,
    Mutex,
    RwLock,
    Pool,
    KeyedPool,
    /// The limit of one key of a `KeyedPool`.
    Key,
    Limiter,
    RateLimiter,
    /// A part of another of anysem's types. It is not recorded.
    Internal,
}
