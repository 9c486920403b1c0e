//! Reading the scheduler's state.

use alloc::string::ToString;
#[cfg(feature = "http")]
use core::time::Duration;

use super::state::Scheduler;
use crate::Rate;
#[cfg(feature = "http")]
use crate::limiter::demand::Demand;
use crate::limiter::demand::{Key, QuotaId};
use crate::limiter::limits::Limits;
use crate::limiter::policy::Lack;
use crate::limiter::stats::{KeyStats, QuotaStats, Stats};
use crate::rate::time::duration;

impl Scheduler {
    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.bounds.limit()
    }

    pub(crate) fn running(&self) -> usize {
        self.bounds.running()
    }

    pub(crate) fn queued(&self) -> usize {
        self.bounds.queued()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.bounds.paused_until > self.clock.now()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.generations.is_closed()
    }

    pub(crate) fn rate(&self, quota: QuotaId) -> Option<Rate> {
        let mut rates = self.bounds.quotas.rates();
        rates.find(|it| it.0 == quota).map(|it| it.1)
    }

    pub(crate) fn stats(&mut self, names: &Limits) -> Stats {
        self.queue.settle();
        let (now, quotas) = (self.clock.now(), &self.bounds.quotas);
        let oldest = self.queue.waiting().next();
        let quota_stats = |((quota, rate), available)| QuotaStats {
            name: names.name_of(quota).unwrap_or_default().to_string(),
            rate,
            available,
        };
        Stats {
            limit: self.limit(),
            running: self.running(),
            queued: self.queued(),
            backing_off: self.queue.backing_off(),
            keys: self.queue.keys(),
            is_paused: self.is_paused(),
            open_breakers: self.queue.open_breakers(),
            oldest_wait: duration(oldest.map_or(0, |id| now - self.queue[id].queued_at)),
            quotas: quotas
                .rates()
                .zip(quotas.available(now))
                .map(quota_stats)
                .collect(),
            totals: self.totals,
        }
    }

    pub(crate) fn key_stats(&self, key: Key) -> KeyStats {
        let key = self.queue.find_key(key);
        key.map_or_else(KeyStats::default, |(bounds, backing_off)| KeyStats {
            running: bounds.running(),
            queued: bounds.queued(),
            backing_off,
            is_breaker_open: bounds.is_breaker_open(),
        })
    }

    /// Why the queue is not moving, in words for `Debug`.
    pub(crate) fn waits_for<'a>(&self, names: &'a Limits) -> Option<(&'static str, &'a str)> {
        let reason = match self.stall.lacks_tokens.first().copied() {
            _ if self.queued() == 0 => return None,
            _ if self.is_paused() => "the end of a pause",
            Some(Lack::Tokens { quota, due, .. }) if due > self.clock.now() => {
                return Some(("the quota ", names.name_of(quota)?));
            }
            _ if self.queue.oldest_offer().is_some() => "a job that was woken to be polled",
            _ if self.stall.lacks_slots => "slots",
            _ if self.queue.has_queued() => "the bounds, pauses or breakers of their keys",
            _ => "their futures to be polled",
        };
        Some((reason, ""))
    }

    /// How long until no pause, quota or rate would hold `demand` back, once the jobs that now wait
    /// have had their tokens. `None` if there is no end in sight.
    ///
    /// It says nothing about slots, because nobody knows when a running job will end.
    #[cfg(feature = "http")]
    pub(crate) fn retry_after(&self, demand: &Demand) -> Option<Duration> {
        let now = self.clock.now();
        let due = self.bounds.due_behind_queue(demand, now);
        let resumes_at = self.bounds.paused_until.max(now);
        let of_key = self.queue.find_key(demand.key);
        let due = due.max(of_key.map_or(0, |it| it.0.due_behind_queue(demand, resumes_at)));
        (due < crate::rate::time::NEVER).then(|| duration(due - now))
    }

    /// Whether a bound of its key or a quota holds `demand` back, as opposed to a pause or a lack
    /// of slots.
    #[cfg(feature = "http")]
    pub(crate) fn is_over_allowance(&self, demand: &Demand) -> bool {
        let now = self.clock.now();
        let is_held_by_key = self.queue.find_key(demand.key).is_some_and(|(key, _)| {
            key.queued() >= key.max_queue().max(1) || key.lack(demand, now).is_some()
        });
        // A light job is also held back by what the next job lacks.
        let next = self.stall.lacks_tokens.iter().copied();
        let mut lacks = next.chain(self.bounds.lack(demand, now)).peekable();
        let is_only_tokens = |lack| {
            matches!(
                lack,
                Lack::Tokens {
                    has_slots: true,
                    ..
                }
            )
        };
        let is_held_by_quota =
            !self.stall.lacks_slots && lacks.peek().is_some() && lacks.all(is_only_tokens);
        !self.is_paused() && (is_held_by_key || is_held_by_quota)
    }
}
