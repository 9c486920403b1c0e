//! The methods that set the options of a call, which all kinds of call share.

/// The options of the wait, for a type with the methods `shared` and `with_job_options`.
macro_rules! queue_setters {
    () => {
        /// Goes ahead of waiting jobs of lower priority. The default is 0.
        pub fn priority(self, priority: i8) -> Self {
            self.with_job_options(|job| job.demand.priority = priority)
        }

        /// Takes this many slots, all at once. The default is 1.
        ///
        /// # Panics
        ///
        /// If `slots` is 0.
        #[track_caller]
        pub fn weight(self, slots: usize) -> Self {
            assert!(slots > 0, "a job's weight must be at least 1");
            self.with_job_options(|job| job.demand.weight = slots)
        }

        /// Spends this many tokens of the limiter's `rate`, and of its key's, on each
        /// attempt. The default is 1. With 0, the job passes those that wait for a rate.
        pub fn cost(self, tokens: u32) -> Self {
            let rate = crate::limiter::demand::QuotaId::RATE;
            self.with_job_options(|job| job.demand.charges.set(rate, tokens))
        }

        /// Spends this many tokens of the [quota](crate::limiter::Builder::quota) `name` on each
        /// attempt. The default is 1. If that is an estimate, report the real cost with
        /// [`Feedback::used`](crate::limiter::Feedback::used). With 0, the job passes those that
        /// wait for that quota.
        ///
        /// It counts against the limiter's quota of that name and the [key's](Self::key_limits),
        /// whichever exist.
        ///
        /// # Panics
        ///
        /// The job's first poll panics if the limiter has no quota of that name and the job has no
        /// `key_limits`.
        pub fn charge(self, name: &str, tokens: u32) -> Self {
            let quota = crate::limiter::demand::QuotaId::of(name);
            let is_known = self.shared().quota_names.name_of(quota).is_some();
            self.with_job_options(|job| {
                job.demand.charges.set(quota, tokens);
                if !is_known && job.key_limits.is_none() {
                    job.unknown_quota = Some(alloc::sync::Arc::new(name.into()));
                }
            })
        }

        /// Says whose job this is: a tenant, a host, or any other value that can be hashed.
        ///
        /// Within a priority, the keys that have waiting jobs divide the limiter by their
        /// [shares](Self::share), and each key's jobs keep their order. Jobs without a key count as
        /// one key. Two keys are the same if they feed a hasher the same bytes, as a `String` and a
        /// `&str` do, and as `1u32` and `1u64` do not.
        pub fn key(self, key: impl core::hash::Hash) -> Self {
            let key = self.shared().key(key);
            self.with_job_options(|job| job.demand.key = key)
        }

        /// Sets the bounds of this job's [`key`](Self::key), also for its jobs that already wait.
        /// What the key has spent still counts. [`KeyLimits`](crate::KeyLimits) has an example.
        ///
        /// The newest job decides, so give every job of the key its limits. One that has none brings
        /// back the builder's `*_per_key` settings.
        pub fn key_limits(self, limits: &crate::limiter::key_limits::KeyLimits) -> Self {
            self.with_job_options(|job| {
                (job.key_limits, job.unknown_quota) = (Some(limits.clone()), None);
                job.demand.has_key_limits = true;
            })
        }

        /// How large a part of the limiter this job's [`key`](Self::key) gets while others wait too.
        /// The default is 1, and a key with 3 gets three times as much as one with 1. Give all jobs
        /// of a key the same share.
        ///
        /// # Panics
        ///
        /// If `share` is 0.
        #[track_caller]
        pub fn share(self, share: u32) -> Self {
            assert!(share > 0, "a key's share must be at least 1");
            self.with_job_options(|job| job.demand.share = share)
        }

        /// Replaces the limiter's [`queue_timeout`](crate::limiter::Builder::queue_timeout) for
        /// this call. With zero the job starts at once or not at all, and with `Duration::MAX` it
        /// waits for as long as it takes.
        pub fn queue_timeout(self, limit: Duration) -> Self {
            self.with_job_options(|job| job.time_limits.queue = crate::rate::time::nanos(limit))
        }

        /// Replaces the limiter's [`deadline`](crate::limiter::Builder::deadline) for this call, or
        /// for each item. `Duration::MAX` turns it off.
        pub fn deadline(self, limit: Duration) -> Self {
            self.with_job_options(|job| job.time_limits.overall = crate::rate::time::nanos(limit))
        }
    };
}

/// The same with the option of the attempt.
macro_rules! job_setters {
    () => {
        queue_setters!();

        /// Replaces the limiter's [`attempt_timeout`](crate::limiter::Builder::attempt_timeout) for
        /// this call. `Duration::MAX` turns it off.
        pub fn attempt_timeout(self, limit: Duration) -> Self {
            self.with_job_options(|job| job.time_limits.attempt = crate::rate::time::nanos(limit))
        }
    };
}

/// All the options, for a type that also has a `with_options` method and whose last parameters are
/// the callbacks.
macro_rules! option_setters {
    ($name:ident<$($parameter:ident),+> $(, $last:ident)?) => {
        impl<$($parameter,)+ If, After, On, Fb $(, $last)?> $name<$($parameter,)+ If, After, On, Fb $(, $last)?> {
            job_setters!();

            /// Calls `give` after every attempt, the last and those that time out included, with its
            /// outcome and a [`Feedback`] to fill in.
            ///
            /// The attempt's slots go to nobody else until `give` returns, so a
            /// [`pause_for`](Limiter::pause_for) in it holds back the very next job. It is not
            /// called for a refusal, or for an attempt that is dropped.
            pub fn feedback<New, Value>(self, give: New) -> $name<$($parameter,)+ If, After, On, New $(, $last)?>
            where
                Fut: Future<Output = Result<Value, E>>,
                New: FnMut(&Result<Value, Error<E>>, &mut Feedback),
            {
                self.with_options(|options| options.with_feedback(give))
            }

            /// Retries only the errors for which `is_transient` is true. By default the job's own
            /// errors and timeouts all are. It is never asked about a refusal.
            ///
            /// # Panics
            ///
            /// If the limiter has neither a [`retry`](crate::limiter::Builder::retry) policy nor a
            /// [`breaker`](crate::limiter::Builder::breaker), since it would never be asked.
            #[track_caller]
            pub fn retry_if<New>(self, is_transient: New) -> $name<$($parameter,)+ New, After, On, Fb $(, $last)?>
            where
                New: FnMut(&Error<E>) -> bool,
            {
                if !self.shared().settings.has_breaker {
                    self.shared().expect_retry_policy("retry_if");
                }
                self.with_options(|options| options.with_hooks(|hooks| hooks.retry_if(is_transient)))
            }

            /// Reads from an error how long the server asked to be left alone.
            ///
            /// The wait is then the longer of that and the policy's own. If the server asks for
            /// more than [`Retry::max_retry_after`](crate::Retry::max_retry_after), its error is
            /// returned. This holds back one job; [`Feedback::throttled`] holds back its whole key.
            ///
            /// # Panics
            ///
            /// If the limiter has no [`retry`](crate::limiter::Builder::retry) policy.
            #[track_caller]
            pub fn retry_after<New>(self, hint: New) -> $name<$($parameter,)+ If, New, On, Fb $(, $last)?>
            where
                New: FnMut(&Error<E>) -> Option<Duration>,
            {
                self.shared().expect_retry_policy("retry_after");
                self.with_options(|options| options.with_hooks(|hooks| hooks.retry_after(hint)))
            }

            /// Calls `notify` before each back-off, with the error, the number of the attempt that
            /// failed and the length of the wait.
            ///
            /// # Panics
            ///
            /// If the limiter has no [`retry`](crate::limiter::Builder::retry) policy.
            #[track_caller]
            pub fn on_retry<New>(self, notify: New) -> $name<$($parameter,)+ If, After, New, Fb $(, $last)?>
            where
                New: FnMut(&Error<E>, u32, Duration),
            {
                self.shared().expect_retry_policy("on_retry");
                self.with_options(|options| options.with_hooks(|hooks| hooks.on_retry(notify)))
            }
        }

        opaque_debug!($name<$($parameter,)+ If, After, On, Fb $(, $last)?>);
    };
}

pub(super) use {job_setters, option_setters, queue_setters};
