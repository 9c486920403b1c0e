//! What a caller may set on one call, and the methods that set it.

use super::Error;
use crate::retry::{Hooks, NoHint, NoHook, RetryAll};

/// What each attempt asks of the limiter.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) priority: i8,
    pub(super) weight: usize,
    pub(super) cost: u32,
}

impl Terms {
    pub(super) const DEFAULT: Self = Self {
        priority: 0,
        weight: 1,
        cost: 1,
    };
}

pub(super) struct Options<If, After, On> {
    pub(super) terms: Terms,
    pub(super) hooks: Hooks<If, After, On>,
}

pub(super) type DefaultIf<E> = RetryAll<Error<E>>;
pub(super) type DefaultAfter<E> = NoHint<Error<E>>;
pub(super) type DefaultOn<E> = NoHook<Error<E>>;

impl<E> Options<DefaultIf<E>, DefaultAfter<E>, DefaultOn<E>> {
    pub(super) fn new() -> Self {
        Self {
            terms: Terms::DEFAULT,
            hooks: Hooks::new(),
        }
    }
}

impl<If, After, On> Options<If, After, On> {
    pub(super) fn with_terms(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(&mut self.terms);
        self
    }

    pub(super) fn with_hooks<A, B, C>(
        self,
        change: impl FnOnce(Hooks<If, After, On>) -> Hooks<A, B, C>,
    ) -> Options<A, B, C> {
        Options {
            terms: self.terms,
            hooks: change(self.hooks),
        }
    }
}

/// `priority`, `weight` and `cost`, for a type with a `with_terms` method.
macro_rules! term_setters {
    () => {
        /// Goes ahead of waiting jobs of lower priority. The default is 0.
        pub fn priority(self, priority: i8) -> Self {
            self.with_terms(|terms| terms.priority = priority)
        }

        /// Takes this many slots, all at once. The default is 1.
        ///
        /// # Panics
        ///
        /// If `slots` is 0.
        #[track_caller]
        pub fn weight(self, slots: usize) -> Self {
            assert!(slots > 0, "a job's weight must be at least 1");
            self.with_terms(|terms| terms.weight = slots)
        }

        /// Spends this many of the rate's tokens on each attempt. The default is 1, and 0 never
        /// waits for the rate.
        pub fn cost(self, tokens: u32) -> Self {
            self.with_terms(|terms| terms.cost = tokens)
        }
    };
}

/// All the options, for a type with a `with_options` method whose last parameters are the hooks.
macro_rules! option_setters {
    ($name:ident<$($parameter:ident),+>) => {
        impl<$($parameter,)+ If, After, On> $name<$($parameter,)+ If, After, On> {
            term_setters!();

            fn with_terms(self, change: impl FnOnce(&mut $crate::limiter::options::Terms)) -> Self {
                self.with_options(|options| options.with_terms(change))
            }

            /// Retries only the errors for which `is_transient` is true. By default the job's own
            /// errors and timeouts all are. It is never asked about a refusal.
            ///
            /// Like the other two callbacks, it is called only if the limiter has a
            /// [`retry`](crate::limiter::Builder::retry) policy.
            pub fn retry_if<New>(self, is_transient: New) -> $name<$($parameter,)+ New, After, On>
            where
                New: FnMut(&Error<E>) -> bool,
            {
                self.with_options(|options| options.with_hooks(|hooks| hooks.retry_if(is_transient)))
            }

            /// Reads from an error how long the server asked to be left alone.
            ///
            /// The wait is then the longer of that and the policy's own. If the server asks for
            /// more than [`Retry::max_delay`](crate::Retry::max_delay), its error is returned.
            pub fn retry_after<New>(self, hint: New) -> $name<$($parameter,)+ If, New, On>
            where
                New: FnMut(&Error<E>) -> Option<Duration>,
            {
                self.with_options(|options| options.with_hooks(|hooks| hooks.retry_after(hint)))
            }

            /// Calls `notify` before each back-off, with the error, the number of the attempt that
            /// failed and the length of the wait.
            pub fn on_retry<New>(self, notify: New) -> $name<$($parameter,)+ If, After, New>
            where
                New: FnMut(&Error<E>, u32, Duration),
            {
                self.with_options(|options| options.with_hooks(|hooks| hooks.on_retry(notify)))
            }
        }

        opaque_debug!($name<$($parameter,)+ If, After, On>);
    };
}

pub(super) use {option_setters, term_setters};
