//! What a caller may set on one call.

use alloc::string::String;
use alloc::sync::Arc;
use core::time::Duration;

use super::deadlines::TimeLimits;
use super::demand::Demand;
use super::error::Error;
use super::feedback::NoFeedback;
use super::key_limits::KeyLimits;
use super::setters::{job_setters, queue_setters};
use super::shared::Shared;
use crate::retry::{Hooks, NoHint, NoHook, RetryAll};

/// The options that are plain values.
#[derive(Clone)]
pub(super) struct JobOptions {
    pub(super) demand: Demand,
    pub(super) time_limits: TimeLimits,
    pub(super) key_limits: Option<KeyLimits>,
    /// A charge for a quota that the limiter does not have. `key_limits` may yet follow it.
    pub(super) unknown_quota: Option<Arc<String>>,
}

impl JobOptions {
    #[inline]
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            demand: Demand::default(),
            time_limits: shared.settings.time_limits,
            key_limits: None,
            unknown_quota: None,
        }
    }

    #[inline]
    pub(super) fn with_feedback(mut self, has_feedback: bool) -> Self {
        self.demand.has_feedback = has_feedback;
        self
    }
}

pub(super) struct Options<If, After, On, Fb> {
    pub(super) job: JobOptions,
    pub(super) callbacks: Callbacks<If, After, On, Fb>,
}

pub(super) struct Callbacks<If, After, On, Fb> {
    pub(super) hooks: Hooks<If, After, On>,
    pub(super) feedback: Fb,
}

pub(super) type DefaultIf<E> = RetryAll<Error<E>>;
pub(super) type DefaultAfter<E> = NoHint<Error<E>>;
pub(super) type DefaultOn<E> = NoHook<Error<E>>;

impl<E> Options<DefaultIf<E>, DefaultAfter<E>, DefaultOn<E>, NoFeedback> {
    #[inline]
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            job: JobOptions::new(shared),
            callbacks: Callbacks {
                hooks: Hooks::new(),
                feedback: NoFeedback,
            },
        }
    }
}

impl<If, After, On, Fb> Options<If, After, On, Fb> {
    pub(super) fn with_hooks<A, B, C>(
        self,
        change: impl FnOnce(Hooks<If, After, On>) -> Hooks<A, B, C>,
    ) -> Options<A, B, C, Fb> {
        Options {
            job: self.job,
            callbacks: Callbacks {
                hooks: change(self.callbacks.hooks),
                feedback: self.callbacks.feedback,
            },
        }
    }

    pub(super) fn with_feedback<New>(self, feedback: New) -> Options<If, After, On, New> {
        Options {
            job: self.job.with_feedback(true),
            callbacks: Callbacks {
                hooks: self.callbacks.hooks,
                feedback,
            },
        }
    }
}

/// The options of one item of a map or stream, or of one request to a tower layer. They mean what
/// they do on [`Limiter::run`](super::Limiter::run).
///
/// # Examples
///
/// Give each tenant a key, and put reads first:
///
/// ```
/// use anysem::limiter::RequestOptions;
///
/// struct Query {
///     tenant: String,
///     is_read: bool,
/// }
///
/// fn options_of(query: &Query, options: RequestOptions) -> RequestOptions {
///     options.key(&query.tenant).priority(query.is_read.into())
/// }
/// ```
#[must_use = "return the options from the callback"]
pub struct RequestOptions {
    pub(super) shared: Arc<Shared>,
    pub(super) job: JobOptions,
}

opaque_debug!(RequestOptions);

impl RequestOptions {
    job_setters!();

    fn shared(&self) -> &Shared {
        &self.shared
    }

    fn with_job_options(mut self, change: impl FnOnce(&mut JobOptions)) -> Self {
        change(&mut self.job);
        self
    }
}

/// The `per_item` callback of a map or stream, or `()`. Users cannot name it.
pub trait PerItem<Item> {
    /// Whether there is a callback.
    const IS_SET: bool;

    /// Calls it.
    fn call(&mut self, item: &Item, options: RequestOptions) -> RequestOptions;
}

impl<Item> PerItem<Item> for () {
    const IS_SET: bool = false;

    fn call(&mut self, _: &Item, options: RequestOptions) -> RequestOptions {
        options
    }
}

impl<Item, F: FnMut(&Item, RequestOptions) -> RequestOptions> PerItem<Item> for F {
    const IS_SET: bool = true;

    fn call(&mut self, item: &Item, options: RequestOptions) -> RequestOptions {
        self(item, options)
    }
}
