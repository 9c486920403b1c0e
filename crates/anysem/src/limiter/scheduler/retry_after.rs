//! What to tell a job that was refused: what holds it back, and when to come again.

use core::time::Duration;

use super::key::KeyState;
use super::{KEYLESS, Scheduler};
use crate::limiter::demand::{Demand, Key};

impl Scheduler {
    /// How long until no pause, quota or rate would hold `demand` back, once the jobs that now wait
    /// have had their tokens. `None` if there is no end in sight.
    ///
    /// It says nothing about slots, because nobody knows when a running job will end.
    pub(crate) fn retry_after(&self, demand: &Demand) -> Option<Duration> {
        let resumes_at = self.paused_until.unwrap_or(self.now);
        let for_quotas = self.quotas.meters.iter().map(|(quota, meter)| {
            let ahead = self.quotas.wanted(*quota).queued;
            meter.time_to_serve(ahead, demand.charges.get(*quota), resumes_at)
        });
        let for_key = self.key_state(demand.key).and_then(|key| {
            let meter = key.meter.as_ref()?;
            Some(meter.time_to_serve(key.queued_cost, demand.cost(), resumes_at))
        });
        let due = resumes_at.saturating_add(for_quotas.chain(for_key).max().unwrap_or_default());
        (!self.is_paused && due < Duration::MAX).then(|| due - self.now)
    }

    /// Whether a bound of its key or a quota holds `demand` back, as opposed to a pause or a lack
    /// of slots.
    pub(crate) fn is_over_allowance(&self, demand: &Demand) -> bool {
        let is_held_by_key = self.key_state(demand.key).is_some_and(|key| {
            self.queued_with(key) >= self.bounds.max_queue_per_key.max(1)
                || !key.has_slots(demand.weight, self.bounds.limit_per_key)
                || key.due(demand.cost()) > self.now
                || !key.has_tokens_beside_offers(demand.cost(), self.now)
        });
        // A light job is also held back by what the next job lacks.
        let (own, next) = (self.shortage_of(demand), self.shortage);
        let is_held_by_quota = (own.is_any() || next.is_any()) && !(own.slots || next.slots);
        !self.is_paused() && (is_held_by_key || is_held_by_quota)
    }

    fn key_state(&self, key: Key) -> Option<&KeyState> {
        let id = match key {
            Key::NONE => KEYLESS,
            _ => *self.index.by_key.get(&key)?,
        };
        Some(&self.keys[id])
    }
}
