//! The scheduler behind its lock.

use alloc::sync::Arc;
use core::fmt;
use core::hash::Hash;
use core::task::Waker;

use anysem_core::diagnostics::{Kind, Resource};
use siphasher::sip128::SipHasher13;

use super::deadlines::TimeLimits;
use super::demand::Key;
use super::feedback::{Feedback, Report};
use super::limits::Limits;
use super::scheduler::{Config, MoreEffects, Scheduler};
use crate::events;
use crate::lock::Lock;
use crate::notify::Notify;
use crate::{AnyTimer, Finally, Timer};

/// The policies that jobs apply by themselves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) time_limits: TimeLimits,
    /// Set if there is a retry policy.
    pub(super) retries: Option<u32>,
    pub(super) has_breaker: bool,
    pub(super) is_shared: bool,
    #[cfg(feature = "http")]
    pub(super) is_adaptive: bool,
}

pub(crate) struct Shared {
    scheduler: Lock<Scheduler>,
    pub(super) timer: AnyTimer,
    pub(super) settings: Settings,
    /// The limits as they were built, so that a quota's name can be checked without the lock.
    pub(super) quota_names: Arc<Limits>,
    key_secret: SipHasher13,
    pub(super) became_idle: Notify,
    pub(super) limit_rose: Notify,
    pub(super) resource: Resource,
}

impl Shared {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(timer: AnyTimer, config: Config, settings: Settings) -> Self {
        let secret = || crate::retry::entropy(|| timer.now());
        let quota_names = Arc::new(config.limits.clone());
        let scheduler = Scheduler::new(timer.clone(), config);
        Self {
            resource: Resource::new(Kind::Limiter, scheduler.limit()),
            scheduler: Lock::new(scheduler),
            key_secret: SipHasher13::new_with_keys(secret(), secret()),
            timer,
            settings,
            quota_names,
            became_idle: Notify::new(),
            limit_rose: Notify::new(),
        }
    }

    pub(super) fn key(&self, key: impl Hash) -> Key {
        if self.settings.is_shared {
            let secret = self.with(|scheduler| scheduler.fleet_secret());
            return Key::of(key, SipHasher13::new_with_key(&secret.to_le_bytes()));
        }
        Key::of(key, self.key_secret)
    }

    pub(super) fn feedback(&self, has_key_limits: bool, report: Report) -> Feedback {
        Feedback::new(
            (!has_key_limits).then(|| Arc::clone(&self.quota_names)),
            report,
        )
    }

    #[track_caller]
    pub(super) fn expect_retry_policy(&self, option: &str) {
        assert!(
            self.settings.retries.is_some(),
            "`{option}` does nothing on a limiter without retries: give its builder `.retry(..)`"
        );
    }

    /// Only locks. For work that neither depends on the time nor lets any job start.
    #[inline]
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut Scheduler) -> R) -> R {
        self.scheduler.with(work)
    }

    /// Locks, changes, dispatches, unlocks and wakes.
    ///
    /// A waker may panic, so `change` must itself store whatever its caller has to clean up.
    #[inline]
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Scheduler) -> R) -> R {
        let (mut to_wake, mut more) = (None, None);
        let output = self.scheduler.with(|scheduler| {
            scheduler.begin_change();
            let output = change(scheduler);
            scheduler.dispatch();
            let effects = scheduler.take_effects();
            (to_wake, more) = (effects.to_wake, effects.more);
            if more.is_some() {
                self.resource.set_total(scheduler.limit());
            }
            output
        });
        match (to_wake, more) {
            (first, Some(more)) => self.announce(first, *more),
            (Some(waker), None) => waker.wake(),
            (None, None) => {}
        }
        output
    }

    /// Carries out the rarer effects of a change, after the lock has been released.
    fn announce(&self, first: Option<Waker>, mut more: MoreEffects) {
        let (old, new) = more.old_and_new_limit.unwrap_or_default();
        if old != new {
            events::limit_changed(old, new);
        }
        if let Some(is_open) = more.breaker_became_open {
            events::breaker_changed(is_open);
        }
        let to_wake = core::mem::take(&mut more.to_wake);
        let _even_if_a_waker_panics = Finally(|| {
            if new > old {
                self.limit_rose.notify_all();
            }
            if more.became_idle {
                self.became_idle.notify_all();
            }
        });
        crate::wake::wake_all(first.into_iter().chain(to_wake));
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // It does not read the clock, which may work only inside a runtime.
        let names = &self.quota_names;
        let (stats, waits_for, is_closed) =
            self.with(|it| (it.stats(names), it.waits_for(names), it.is_closed()));
        let mut fields = f.debug_struct("Limiter");
        fields
            .field("limit", &stats.limit)
            .field("running", &stats.running)
            .field("queued", &stats.queued);
        if let Some((reason, quota)) = waits_for {
            fields.field("waiting_for", &format_args!("{reason}{quota}"));
        }
        fields
            .field("backing_off", &stats.backing_off)
            .field("paused", &stats.is_paused)
            .field("closed", &is_closed)
            .field("quotas", &stats.quotas)
            .field("settings", &self.settings)
            .finish()
    }
}
