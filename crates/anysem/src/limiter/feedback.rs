//! What a caller tells the limiter about an attempt.

use smallvec::SmallVec;

use super::Error;
use super::demand::{Charges, QuotaNames};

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
    quota_names: QuotaNames,
    pub(super) report: Report,
}

impl Feedback {
    pub(super) fn new(quota_names: QuotaNames) -> Self {
        Self {
            quota_names,
            report: Report::default(),
        }
    }

    /// One that goes nowhere, for the slot of a pool.
    pub(crate) fn without_quotas() -> Self {
        Self::new(QuotaNames::default())
    }

    /// The attempt really used `tokens` of the quota `name`. If it was charged more, the rest is
    /// refunded. If less, the rest is owed, and later jobs wait for it. Without this call the charge
    /// stands, and after several calls the last one counts.
    ///
    /// # Panics
    ///
    /// If the limiter has no quota of that name.
    #[track_caller]
    pub fn used(&mut self, name: &str, tokens: u32) {
        self.report
            .set_used(self.quota_names.number_of(name), tokens);
    }

    /// The server pushed back, so an [adaptive limit](super::Builder::adaptive_limit) should fall.
    /// A timeout counts as this by default.
    pub fn overloaded(&mut self) {
        self.report.load = Some(Load::Overloaded);
    }

    /// This attempt says nothing about the server's load, so an
    /// [adaptive limit](super::Builder::adaptive_limit) should not judge by it. A cancelled attempt
    /// counts as this by default. What the attempt [`used`](Self::used) still counts.
    pub fn ignore(&mut self) {
        self.report.load = Some(Load::Ignored);
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Load {
    Overloaded,
    Ignored,
}

#[derive(Debug, Default)]
pub(super) struct Report {
    /// Each with the number of its quota.
    used: SmallVec<[(u32, u32); 2]>,
    pub(super) load: Option<Load>,
}

impl Report {
    pub(super) fn set_used(&mut self, quota: usize, tokens: u32) {
        self.used.retain(|(other, _)| *other as usize != quota);
        self.used.push((quota as u32, tokens));
    }

    pub(super) fn merge(&mut self, later: Self) {
        for (quota, tokens) in later.used {
            self.set_used(quota as usize, tokens);
        }
        self.load = later.load.or(self.load);
    }

    /// What the attempt used of every quota, or `None` if its charges simply stand.
    #[inline]
    pub(super) fn used(&self, charged: &Charges) -> Option<Charges> {
        (!self.used.is_empty()).then(|| {
            let mut used = charged.clone();
            for &(quota, tokens) in &self.used {
                used.set(quota as usize, tokens);
            }
            used
        })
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
