//! What a server tells a client about a refusal, and about its quota.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::time::Duration;

use super::state::Scheduler;
use crate::limiter::demand::Demand;
use crate::limiter::limits::Limits;
use crate::limiter::policy::{Allowance, Bounds, Lack};
use crate::rate::time::{NEVER, duration};

/// How things stand for another request like the last.
pub(crate) struct Standing {
    /// A quota or a bound of its key holds it back, as opposed to the state of the server.
    pub(crate) is_over_allowance: bool,
    /// How long until no pause or quota would hold it back, once the jobs that now wait have had
    /// their tokens. `None` if there is no end in sight. Nobody knows when a slot will be free.
    pub(crate) retry_after: Option<Duration>,
    /// Among the quotas that say nothing about other keys.
    pub(crate) tightest: Option<Allowance>,
}

impl Scheduler {
    pub(crate) fn standing(
        &mut self,
        demand: &Demand,
        key_limits: Option<&Arc<Limits>>,
    ) -> Standing {
        let (now, own, is_paused) = (self.clock.now(), &self.bounds, self.is_paused());
        let of_key = self.queue.view_key(demand.key, key_limits).bounds;

        let denials = |bounds: &Bounds| {
            let recent = bounds.fleet_view().filter(|it| now < it.forgotten_at());
            Vec::from_iter(
                recent
                    .into_iter()
                    .flat_map(|it| it.holds(&demand.charges))
                    .copied(),
            )
            .into_iter()
        };
        let is_held_by_key = of_key.queued() >= of_key.max_queue().max(1)
            || of_key.lack(demand, now).is_some()
            || denials(of_key).next().is_some();
        // A light job is also held back by what the next job lacks.
        let next = self.stall.lacks_tokens.iter().copied();
        let mut lacks = next.chain(own.lack(demand, now)).peekable();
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
        let is_down = is_paused || of_key.is_breaker_open();

        let resumes_at = own.paused_until.max(now);
        let due = own
            .due_behind_queue(demand, now)
            .max(of_key.due_behind_queue(demand, resumes_at));

        let quotas = [Some(of_key), Some(own).filter(|_| !self.has_keys)];
        let left = quotas
            .into_iter()
            .flatten()
            .flat_map(|it| it.left_for(demand, now));
        Standing {
            is_over_allowance: !is_down
                && (is_held_by_key
                    || is_held_by_quota
                    || denials(own).any(|it| it.tokens.is_some())),
            retry_after: (due < NEVER).then(|| duration(due - now)),
            tightest: left.min_by_key(|it| {
                (
                    it.tokens / u64::from(demand.charges.get(it.quota)),
                    Reverse(it.more_in),
                )
            }),
        }
    }
}
