//! What a caller tells the limiter about an attempt.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use super::demand::{Charges, QuotaId};
use super::error::Error;
use super::limits::Limits;
use crate::rate::time::{Nanos, nanos};

/// Tells a [`Limiter`](super::Limiter) what an attempt really cost, and whether the server was
/// overloaded. It takes effect when the attempt's slots are freed.
///
/// The `feedback` option of a call, such as [`Run::feedback`](super::Run::feedback), hands one to
/// its callback. So does [`Slot::feedback`](crate::Slot::feedback).
///
/// # Examples
///
/// Charge an estimate, then settle for the real cost:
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
///     api.run(|_| async { Ok::<u32, String>(900) })
///         .charge("tokens", 4_000)
///         .feedback(|outcome, feedback| {
///             if let Ok(tokens) = outcome {
///                 feedback.used("tokens", *tokens);
///             }
///         })
///         .await
///         .unwrap();
///     assert_eq!(api.stats().available("tokens"), Some(59_100));
/// }
/// ```
#[derive(Debug)]
pub struct Feedback {
    /// `None` if any name will do, since one plan may lack a quota that another has.
    quota_names: Option<Arc<Limits>>,
    pub(super) report: Report,
}

impl Feedback {
    pub(super) fn new(quota_names: Option<Arc<Limits>>, report: Report) -> Self {
        Self {
            quota_names,
            report,
        }
    }

    #[track_caller]
    fn id_of(&self, name: &str) -> QuotaId {
        match &self.quota_names {
            Some(names) => names.id_of(name),
            None => QuotaId::of(name),
        }
    }

    /// The attempt really used `tokens` of the quota `name`. If it was charged more, the rest is
    /// refunded. If less, the rest is owed, and later jobs wait for it. Without this call the charge
    /// stands, and after several calls the last one counts.
    ///
    /// # Panics
    ///
    /// If the limiter has no quota of that name and the job has no `key_limits`.
    #[track_caller]
    pub fn used(&mut self, name: &str, tokens: u32) {
        self.report.used.set(self.id_of(name), tokens);
    }

    /// The server has said that `tokens` of the quota `name` are left until it resets, in `reset_in`.
    /// Until then at most that many more are spent, less what has started since this attempt did.
    /// It never allows more than the quota does. If the job's key has a quota of that name, the count
    /// is of that one.
    ///
    /// # Examples
    ///
    /// Follow the count of a server whose quota other programs use too:
    ///
    /// ```
    /// use anysem::{Limiter, Rate};
    /// use anysem_tokio::Tokio;
    /// use std::time::Duration;
    ///
    /// struct Reply { left: u32, reset_in: Duration }
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).quota("requests", Rate::per_minute(500).unpaced()).build();
    ///     let _ = api
    ///         .run(|_| async { Ok::<_, String>(Reply { left: 7, reset_in: Duration::from_secs(20) }) })
    ///         .feedback(|outcome, feedback| {
    ///             if let Ok(reply) = outcome {
    ///                 feedback.remaining("requests", reply.left, reply.reset_in);
    ///             }
    ///         })
    ///         .await;
    ///     assert_eq!(api.stats().available("requests"), Some(7));
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// If the limiter has no quota of that name and the job has no `key_limits`.
    #[track_caller]
    pub fn remaining(&mut self, name: &str, tokens: u32, reset_in: Duration) {
        let quota = self.id_of(name);
        self.report.remaining.push(Remaining {
            quota,
            tokens,
            resets_in: nanos(reset_in),
        });
    }

    /// The server has said to come back after `wait`, as with Retry-After. The job's key is paused
    /// for that long, and jobs without a key count as one key. It also counts as
    /// [`overloaded`](Self::overloaded), and the job's retry spends no retry budget.
    ///
    /// A wait above [`Retry::max_retry_after`](crate::Retry::max_retry_after) ends the job with its
    /// error, and pauses the key only for that bound.
    ///
    /// # Examples
    ///
    /// Obey a ban:
    ///
    /// ```
    /// use anysem::{Error, Limiter, Retry, Timer};
    /// use anysem_tokio::Tokio;
    /// use std::time::Duration;
    ///
    /// #[derive(Debug)]
    /// struct Busy(Duration);
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).retry(Retry::new()).build();
    ///     let (began, ban) = (Tokio.now(), Duration::from_secs(20));
    ///     api.run(async |attempt| if attempt == 0 { Err(Busy(ban)) } else { Ok(()) })
    ///         .feedback(|outcome, feedback| {
    ///             if let Err(Error::Job(Busy(wait))) = outcome {
    ///                 feedback.throttled(*wait);
    ///             }
    ///         })
    ///         .await
    ///         .unwrap();
    ///     assert_eq!(Tokio.now() - began, ban);
    /// }
    /// ```
    pub fn throttled(&mut self, wait: Duration) {
        self.report.throttled = Some(wait);
        self.overloaded();
    }

    /// The server pushed back, so an [adaptive limit](super::Builder::adaptive_limit) should fall.
    /// A timeout counts as this by default. A few that come whatever the load do not lower it.
    pub fn overloaded(&mut self) {
        self.report.load = Some(Load::Overloaded);
    }

    /// This attempt says nothing about the server's load, so an
    /// [adaptive limit](super::Builder::adaptive_limit) or a [`Breaker`](super::Breaker) should not
    /// judge by it. A cancelled attempt counts as this by default. What the attempt
    /// [`used`](Self::used) still counts.
    pub fn ignore(&mut self) {
        self.report.load = Some(Load::Ignored);
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Load {
    Overloaded,
    Ignored,
    /// Its deadline left it too little time. That is as if its caller had hung up.
    Hurried,
}

#[derive(Debug)]
pub(crate) struct Remaining {
    pub(super) quota: QuotaId,
    pub(super) tokens: u32,
    pub(super) resets_in: Nanos,
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    /// Only those that were set count.
    pub(super) used: Charges,
    pub(super) load: Option<Load>,
    pub(super) throttled: Option<Duration>,
    pub(super) remaining: Vec<Remaining>,
    /// `retry_if` would not retry the error.
    pub(super) is_permanent: bool,
    /// How long the reply's body waited to be read, which says nothing about the server.
    pub(super) reader_wait: Nanos,
}

impl Report {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.used.is_default() && self.load.is_none() && self.remaining.is_empty()
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.used.merge(&later.used);
        self.load = later.load.or(self.load);
        self.throttled = later.throttled.or(self.throttled);
        self.remaining.extend(later.remaining);
    }
}

/// The `feedback` callback of a call, or [`NoFeedback`]. Users cannot name either.
pub trait OnAttempt<T, E> {
    /// Whether there is a callback.
    const IS_SET: bool;

    /// Calls it.
    fn call(&mut self, outcome: &Result<T, Error<E>>, feedback: &mut Feedback);
}

/// The `feedback` of a call that has set none.
#[derive(Clone, Copy, Debug)]
pub struct NoFeedback;

impl<T, E> OnAttempt<T, E> for NoFeedback {
    const IS_SET: bool = false;

    fn call(&mut self, _: &Result<T, Error<E>>, _: &mut Feedback) {}
}

impl<T, E, F: FnMut(&Result<T, Error<E>>, &mut Feedback)> OnAttempt<T, E> for F {
    const IS_SET: bool = true;

    fn call(&mut self, outcome: &Result<T, Error<E>>, feedback: &mut Feedback) {
        self(outcome, feedback);
    }
}
