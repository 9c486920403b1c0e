//! Reading the scheduler's state.

use alloc::string::ToString;
use alloc::vec::Vec;

use super::state::Scheduler;
use crate::Rate;
use crate::limiter::demand::{Key, QuotaId};
use crate::limiter::limits::Limits;
use crate::limiter::policy::{Allowance, Bounds, Lack};
use crate::limiter::queue::{Id, State};
use crate::limiter::stats::{KeyStats, QuotaStats, Stats};
use crate::rate::time::{Nanos, duration};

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

    fn is_unreachable(&self) -> bool {
        self.fleet.as_ref().is_some_and(|it| it.is_unreachable)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.generations.is_closed()
    }

    pub(crate) fn rate(&self, quota: QuotaId) -> Option<Rate> {
        let mut rates = self.bounds.quotas.rates();
        rates.find(|it| it.0 == quota).map(|it| it.1)
    }

    pub(crate) fn stats(&mut self, names: &Limits) -> Stats {
        self.queue.update_index();
        let (now, oldest) = (self.clock.now(), self.queue.waiting().next());
        Stats {
            limit: self.limit(),
            running: self.running(),
            queued: self.queued(),
            backing_off: self.queue.backing_off(),
            keys: self.queue.keys(),
            is_paused: self.is_paused(),
            is_unreachable: self.is_unreachable(),
            open_breakers: self.queue.open_breakers(),
            oldest_wait: duration(oldest.map_or(0, |id| now - self.queue[id].queued_at)),
            quotas: quota_stats(
                &self.bounds,
                self.fleet.as_ref().map_or(names, |it| it.names()),
                now,
            ),
            totals: self.totals,
        }
    }

    pub(crate) fn key_stats(&mut self, key: Key) -> KeyStats {
        let (now, key) = (self.clock.now(), self.queue.view_key(key, None));
        KeyStats {
            running: key.bounds.running(),
            queued: key.bounds.queued(),
            backing_off: key.backing_off,
            is_breaker_open: key.bounds.is_breaker_open(),
            paused_for: duration(key.bounds.paused_until.saturating_sub(now)),
            quotas: quota_stats(key.bounds, key.limits, now),
        }
    }

    pub(crate) fn has_key_limits(&self, id: Id) -> bool {
        self.queue[id].demand().has_key_limits
    }

    /// For a job that waits.
    pub(crate) fn is_held_by_key(&self, id: Id) -> bool {
        let (job, of_key) = (&self.queue[id], self.queue.key_bounds(id));
        !matches!(job.state(), State::Asked | State::Offered)
            && of_key.lack(job.demand(), self.clock.now()).is_some()
    }

    /// Why the queue is not moving, in words for `Debug`.
    pub(crate) fn waits_for<'a>(&self, names: &'a Limits) -> Option<(&'static str, &'a str)> {
        let reason = match self.stall.lacks_tokens.first().copied() {
            _ if self.queued() == 0 => return None,
            _ if self.is_paused() => "the end of a pause",
            _ if self.is_unreachable() => "its fleet's store, which cannot be reached",
            _ if self.queue.asked() > 0 => "an answer from its fleet's store",
            Some(Lack::Tokens { quota, due, .. }) if due > self.clock.now() => {
                return Some(("the quota ", names.name_of(quota)?));
            }
            _ if self.queue.oldest_offer().is_some() => "a job that was woken to be polled",
            _ if self.stall.lacks_slots => "slots",
            _ if self.bounds.is_spaced(self.clock.now()) => "the adaptive limit's next start",
            _ if self.queue.has_queued() => "the bounds, pauses or breakers of their keys",
            _ => "their futures to be polled",
        };
        Some((reason, ""))
    }
}

fn quota_stats(bounds: &Bounds, names: &Limits, now: Nanos) -> Vec<QuotaStats> {
    let stats = |left: Allowance| QuotaStats {
        name: names.name_of(left.quota).unwrap_or_default().to_string(),
        rate: left.rate,
        available: left.tokens,
        more_in: duration(left.more_in),
    };
    bounds.left(now).map(stats).collect()
}
