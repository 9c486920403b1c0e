//! The policies of a whole limiter or of one key, and what its jobs have taken of them.

use alloc::boxed::Box;

use super::adaptive::AdaptiveLimit;
use super::circuit::Circuit;
use super::ending::{Ending, Start};
use super::fleet_view::{FleetView, Hold};
use super::lack::Lack;
use super::learners::Learners;
use super::period::Allowance;
use super::quotas::Quotas;
use crate::Pool;
use crate::limiter::demand::Demand;
use crate::limiter::error::Error;
use crate::limiter::limits::Limits;
use crate::rate::time::{NEVER, Nanos};

/// How a job counts in its bounds.
pub(crate) struct Footprint<'a> {
    pub(crate) demand: &'a Demand,
    pub(crate) is_queued: bool,
    pub(crate) is_offered: bool,
}

pub(crate) struct Bounds {
    limit: usize,
    max_queue: usize,
    /// Slots.
    running: usize,
    offered: usize,
    /// Jobs that wait to start, those with an offer included.
    queued: usize,
    /// No job that waits is heavier than this.
    heaviest: usize,
    pub(crate) paused_until: Nanos,
    pub(crate) quotas: Quotas,
    /// Most limiters and keys have none, and take no room or time for them.
    learners: Option<Box<Learners>>,
}

impl Bounds {
    pub(crate) fn new(limits: &Limits) -> Self {
        let lowest = limits.adaptive.as_ref().map(|range| *range.start());
        Self {
            limit: lowest.or(limits.limit).unwrap_or(Pool::MAX_LIMIT),
            max_queue: limits.max_queue.unwrap_or(usize::MAX),
            running: 0,
            offered: 0,
            queued: 0,
            heaviest: 0,
            paused_until: 0,
            quotas: Quotas::new(&limits.quotas),
            learners: Learners::new(limits),
        }
    }

    /// A key gets other limits. Returns whether its jobs must be [counted](Self::recount) anew.
    pub(crate) fn change(&mut self, limits: &Limits, default: &Limits, now: Nanos) -> bool {
        self.limit = limits.limit.or(default.limit).unwrap_or(Pool::MAX_LIMIT);
        self.max_queue = limits.max_queue.or(default.max_queue).unwrap_or(usize::MAX);
        self.quotas.replace_all(limits.quotas_over(default), now)
    }

    #[inline]
    fn adaptive(&mut self) -> Option<&mut AdaptiveLimit> {
        self.learners.as_mut()?.adaptive.as_deref_mut()
    }

    #[inline]
    pub(crate) fn circuit(&self) -> Option<&Circuit> {
        self.learners.as_ref()?.circuit.as_ref()
    }

    #[inline]
    pub(crate) fn is_breaker_open(&self) -> bool {
        self.circuit().is_some_and(Circuit::is_open)
    }

    pub(crate) fn fleet_view(&self) -> Option<&FleetView> {
        self.learners.as_ref()?.fleet_view.as_deref()
    }

    pub(crate) fn fleet_view_mut(&mut self) -> &mut FleetView {
        let learners = self.learners.get_or_insert_default();
        learners.fleet_view.get_or_insert_default()
    }

    /// Whether the retry budget, if there is one, allows another retry. If so, it is counted.
    pub(crate) fn try_spend_retry(&mut self, now: Nanos) -> bool {
        let budget = self.learners.as_mut().and_then(|it| it.budget.as_mut());
        budget.is_none_or(|it| it.try_withdraw(now))
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn running(&self) -> usize {
        self.running
    }

    /// The slots that are in use or offered.
    pub(crate) fn load(&self) -> usize {
        self.running + self.offered
    }

    pub(crate) fn offered(&self) -> usize {
        self.offered
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued
    }

    pub(crate) fn max_queue(&self) -> usize {
        self.max_queue
    }

    pub(crate) fn max_weight(&self) -> usize {
        let adaptive = self.learners.as_ref().and_then(|it| it.adaptive.as_ref());
        adaptive.map_or(self.limit, |it| it.max())
    }

    pub(crate) fn set_limit(&mut self, limit: usize, next_number: u64) {
        self.limit = match self.adaptive() {
            Some(adaptive) => adaptive.set_limit(limit, next_number),
            None => limit,
        };
    }

    /// The limit holds a job back, which may then wait, be refused or give up.
    #[inline]
    pub(crate) fn note_demand(&mut self) {
        if let Some(adaptive) = self.adaptive() {
            adaptive.note_demand();
        }
    }

    /// Whether an adaptive limit is keeping the next start at a distance from the last.
    pub(crate) fn is_spaced(&self, now: Nanos) -> bool {
        let adaptive = self.learners.as_ref().and_then(|it| it.adaptive.as_ref());
        adaptive.is_some_and(|it| it.lack(0, now).is_some())
    }

    /// Fails if no wait would let the job start.
    #[inline]
    pub(crate) fn check_possible(&self, demand: &Demand, now: Nanos) -> Result<(), Error> {
        if demand.weight > self.max_weight() {
            Err(Error::TooHeavy)
        } else if self.quotas.is_too_costly(&demand.charges) {
            Err(Error::TooCostly)
        } else {
            self.circuit().map_or(Ok(()), |it| it.check(now))
        }
    }

    /// Whether a change of limit or rate may have left a job waiting that can never start. The
    /// caller refuses those. Most changes need not look through the queue.
    pub(crate) fn may_have_impossible_jobs(&mut self) -> bool {
        let is_too_heavy = self.heaviest > self.max_weight();
        self.heaviest = self.heaviest.min(self.max_weight());
        self.quotas.cap_costliest() || is_too_heavy
    }

    /// Counts the tokens of all its jobs anew, after a quota has been added.
    pub(crate) fn recount<'a>(&mut self, jobs: impl Iterator<Item = Footprint<'a>>) {
        self.quotas.clear_counts();
        for job in jobs {
            let charges = &job.demand.charges;
            self.quotas.count_queued(charges, job.is_queued.into());
            self.quotas.count_offered(charges, job.is_offered.into());
        }
    }

    /// Under an adaptive limit a job can weigh more than the limit of the moment. It runs alone.
    #[inline]
    fn fits(&self, weight: usize, taken: usize) -> bool {
        taken + weight <= self.limit || taken == 0
    }

    #[inline]
    pub(crate) fn has_slots(&self, weight: usize) -> bool {
        self.fits(weight, self.load())
    }

    /// What keeps the job from starting now, beside the jobs that have been offered a start.
    #[inline]
    pub(crate) fn lack(&self, demand: &Demand, now: Nanos) -> Option<Lack> {
        if self.paused_until > now {
            let until = self.paused_until;
            return Some(Lack::Pause { until });
        }
        if let Some(learners) = &self.learners {
            let of_fleet = || learners.fleet_view.as_ref()?.lack(&demand.charges, now);
            if let Some(lack) = learners.lack(demand, self.offered, now).or_else(of_fleet) {
                return Some(lack);
            }
        }
        let has_slots = self.has_slots(demand.weight);
        match self.quotas.lack(&demand.charges, has_slots, now) {
            Some(Lack::Tokens { due, .. }) if due <= now && !has_slots => Some(Lack::Slots),
            None if !has_slots => Some(Lack::Slots),
            lack => lack,
        }
    }

    /// Whether the job can start now, offers aside.
    #[inline]
    pub(crate) fn allows(&self, demand: &Demand, now: Nanos) -> bool {
        self.paused_until <= now
            && self.fits(demand.weight, self.running)
            && self
                .learners
                .as_ref()
                .is_none_or(|it| it.lack(demand, 0, now).is_none())
            && self.quotas.allow(&demand.charges, now)
    }

    /// A moment before which no refund could let the job start.
    pub(crate) fn not_before(&self, demand: &Demand, now: Nanos) -> Nanos {
        let of_fleet = self
            .fleet_view()
            .map_or(0, |it| it.not_before(&demand.charges, now));
        self.quotas.not_before(&demand.charges).max(of_fleet)
    }

    /// What holds the job back if only `share` of `limit` and of each quota may be used.
    pub(crate) fn hold_beyond(
        &self,
        share: f64,
        limit: usize,
        demand: &Demand,
        now: Nanos,
    ) -> Option<Hold> {
        let is_over =
            self.load() > 0 && (self.load() + demand.weight) as f64 > limit as f64 * share;
        let of_slots = Hold {
            tokens: None,
            due: now,
            not_before: 0,
            until: NEVER,
        };
        is_over
            .then_some(of_slots)
            .or_else(|| self.quotas.hold_beyond(share, &demand.charges, now))
    }

    /// The tokens that could be spent now.
    pub(crate) fn left(&self, now: Nanos) -> impl Iterator<Item = Allowance> {
        self.quotas
            .left(now)
            .map(move |it| self.as_the_fleet_says(it, now))
    }

    /// What is left for jobs like that one, after the jobs that wait.
    #[cfg(feature = "http")]
    pub(crate) fn left_for(&self, demand: &Demand, now: Nanos) -> impl Iterator<Item = Allowance> {
        let left = self.quotas.left_for(&demand.charges, now);
        left.map(move |it| self.as_the_fleet_says(it, now))
    }

    fn as_the_fleet_says(&self, own: Allowance, now: Nanos) -> Allowance {
        self.fleet_view().map_or(own, |it| it.correct(own, now))
    }

    /// When no pause or quota would hold the job back, once those that wait have had their tokens.
    #[cfg(feature = "http")]
    pub(crate) fn due_behind_queue(&self, demand: &Demand, now: Nanos) -> Nanos {
        let next_probe_at = self.circuit().map_or(0, Circuit::next_probe_at);
        let resumes_at = self.paused_until.max(next_probe_at).max(now);
        let holds = self
            .fleet_view()
            .into_iter()
            .flat_map(|it| it.holds(&demand.charges));
        let due = self.quotas.due_behind_queue(&demand.charges, resumes_at);
        holds.map(|it| it.due).fold(due, Nanos::max)
    }

    #[inline]
    pub(crate) fn enqueue(&mut self, demand: &Demand) {
        self.queued += 1;
        self.heaviest = self.heaviest.max(demand.weight);
        self.quotas.count_queued(&demand.charges, 1);
    }

    #[inline]
    pub(crate) fn dequeue(&mut self, demand: &Demand) {
        self.queued -= 1;
        self.quotas.count_queued(&demand.charges, -1);
    }

    #[inline]
    pub(crate) fn offer(&mut self, demand: &Demand) {
        self.offered += demand.weight;
        self.quotas.count_offered(&demand.charges, 1);
    }

    #[inline]
    pub(crate) fn end_offer(&mut self, demand: &Demand) {
        self.offered -= demand.weight;
        self.quotas.count_offered(&demand.charges, -1);
    }

    /// Takes the slots and every token.
    #[inline]
    pub(crate) fn start(&mut self, demand: &Demand, now: Nanos) {
        self.running += demand.weight;
        self.quotas.spend(&demand.charges, now);
        if let Some(learners) = &mut self.learners {
            learners.start(now);
        }
    }

    /// Only a late poll has kept the job from starting `since`. The paces make up for that time, or
    /// for `most` of it.
    #[inline]
    pub(crate) fn excuse(&mut self, demand: &Demand, since: Nanos, now: Nanos, most: Nanos) {
        self.quotas.excuse(&demand.charges, since, now, most);
    }

    /// Gives the slots back, and lets each policy learn.
    #[inline]
    pub(crate) fn finish(&mut self, demand: &Demand, start: &Start, ending: &Ending<'_>) {
        let load = self.load();
        if let Some(learners) = &mut self.learners {
            self.limit = learners
                .learn(demand, start, ending, load)
                .unwrap_or(self.limit);
        }
        self.release(demand.weight);
    }

    #[inline]
    pub(crate) fn release(&mut self, weight: usize) {
        self.running -= weight;
    }

    /// From then on, if it has no jobs, it behaves as a new one.
    pub(crate) fn forgotten_at(&self) -> Nanos {
        let learnt = self.learners.as_ref().map_or(0, |it| it.forgotten_at());
        self.quotas
            .forgotten_at()
            .max(self.paused_until)
            .max(learnt)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::limiter::feedback::Report;
    use crate::limiter::stats::Outcome;
    use crate::rate::time::SECOND;

    fn time_out(bounds: &mut Bounds, number: u64, at: Nanos) {
        let (job, report) = (Demand::default(), Report::default());
        let mut ending = Ending::of(Outcome::Error(Error::TimedOut), &report, at + SECOND);
        ending.next_number = number + 1;
        bounds.start(&job, at);
        bounds.finish(
            &job,
            &Start {
                at,
                number,
                ..Start::default()
            },
            &ending,
        );
    }

    #[test]
    fn spaced_starts_are_offered_one_at_a_time() {
        let limits = Limits {
            adaptive: Some(2..=4),
            ..Limits::default()
        };
        let (mut bounds, job) = (Bounds::new(&limits), Demand::default());
        (0..50).for_each(|number| time_out(&mut bounds, number, number * SECOND));
        assert!(bounds.is_spaced(50 * SECOND) && !bounds.is_spaced(60 * SECOND));
        assert_eq!(bounds.lack(&job, 60 * SECOND), None);
        bounds.offer(&job);
        assert!(bounds.lack(&job, 60 * SECOND).is_some());
    }

    #[test]
    fn a_share_of_the_slots_can_be_used_in_full_or_by_one_heavy_job() {
        for (running, weight, is_held) in [(1, 1, false), (2, 1, true), (0, 3, false)] {
            let mut bounds = Bounds::new(&Limits::default());
            (bounds.limit, bounds.running) = (4, running);
            let job = Demand {
                weight,
                ..Demand::default()
            };
            assert_eq!(
                bounds.hold_beyond(0.5, bounds.limit, &job, 0).is_some(),
                is_held
            );
        }
    }

    #[cfg(feature = "http")]
    #[test]
    fn a_retry_is_due_after_the_next_probe_and_the_jobs_that_still_wait() {
        let breaker = Some(crate::Breaker::refuse().opens_at(1, 1));
        let mut limits = Limits {
            breaker,
            ..Limits::default()
        };
        limits.add_quota("rate", crate::Rate::per_second(6).unpaced());
        let (mut bounds, mut job) = (Bounds::new(&limits), Demand::default());
        job.charges.set(crate::limiter::demand::QuotaId::RATE, 3);
        time_out(&mut bounds, 0, 0);
        (0..4).for_each(|_| bounds.enqueue(&job));
        for second in [4, 3, 3, 2] {
            assert_eq!(bounds.due_behind_queue(&job, SECOND), second * SECOND);
            bounds.dequeue(&job);
        }
    }
}
