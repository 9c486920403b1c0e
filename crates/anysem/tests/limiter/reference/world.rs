//! The real limiter and the model, kept in step one poll at a time.

use std::collections::BTreeMap;
use std::task::Poll;
use std::time::Duration;

use anysem::limiter::Totals;
use anysem::{Error, Limiter, Rate, Timer};
use anysem_testkit::{Clock, ms};
use fastrand::Rng;

use super::call::{Call, Kind, Plan, Seen};
use super::meter::{Bound, Meter};
use super::model::{Job, KEYS, KeyBounds, Model, QUOTAS};

pub(super) const RETRIES: u32 = 2;
pub(super) const BACK_OFF: Duration = ms(130);
const GRACE: Duration = ms(1000);
const TICK: Duration = Duration::from_nanos(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    New,
    Queued,
    Running,
    BackingOff,
    /// It has yet to be polled and told.
    Refused(Error<()>),
}

pub(super) struct Tracked {
    call: Call,
    plan: Plan,
    pub(super) stage: Stage,
    /// When its stage ends by itself.
    deadline: Duration,
    /// When its `deadline` passes, once it has been polled.
    ends_at: Duration,
    attempt: u32,
    /// Set if time has passed since it was woken.
    woken_at: Option<Duration>,
    /// Set by a `clear` or `close`.
    no_more_attempts: Option<Error<()>>,
}

pub(super) struct World {
    pub(super) clock: Clock,
    pub(super) limiter: Limiter,
    pub(super) model: Model,
    pub(super) calls: BTreeMap<usize, Tracked>,
    pub(super) totals: Totals,
    pub(super) is_closed: bool,
    pub(super) retry_budget: Option<f64>,
    /// For each key, the second of each first attempt's end and of each retry, and whether it was a retry.
    budget_logs: [Vec<(u64, bool)>; KEYS],
}

impl World {
    pub(super) fn new(
        clock: Clock,
        limiter: Limiter,
        model: Model,
        retry_budget: Option<f64>,
    ) -> Self {
        Self {
            clock,
            limiter,
            model,
            calls: BTreeMap::new(),
            totals: Totals::default(),
            is_closed: false,
            retry_budget,
            budget_logs: Default::default(),
        }
    }

    fn tracked(&mut self, id: usize) -> &mut Tracked {
        self.calls.get_mut(&id).unwrap()
    }

    fn enter(&mut self, id: usize, stage: Stage, lasts: Duration) {
        let deadline = self.model.now.saturating_add(lasts);
        let tracked = self.tracked(id);
        let has_deadline = tracked.plan.kind != Kind::Acquire || stage != Stage::Running;
        let ends_at = if has_deadline {
            tracked.ends_at
        } else {
            Duration::MAX
        };
        (tracked.stage, tracked.deadline) = (stage, deadline.min(ends_at));
    }

    pub(super) fn make(&mut self, plan: Plan) {
        let tracked = Tracked {
            call: Call::new(&self.limiter, plan),
            plan,
            stage: Stage::New,
            deadline: Duration::MAX,
            ends_at: Duration::MAX,
            attempt: 0,
            woken_at: None,
            no_more_attempts: self.is_closed.then_some(Error::Closed),
        };
        self.calls.insert(plan.job.id, tracked);
    }

    fn woken(&self) -> Vec<usize> {
        let woken = self.calls.iter().filter(|(_, it)| it.call.is_woken());
        woken.map(|(id, _)| *id).collect()
    }

    /// Polls a call, woken or not, and checks what it does.
    pub(super) fn poll(&mut self, id: usize) {
        let were_woken = self.woken();
        let Tracked {
            stage, deadline, ..
        } = *self.tracked(id);
        let seen = self.tracked(id).call.poll();
        self.tracked(id).woken_at = None;
        let now = self.model.now;
        let (is_due, is_too_late) = (deadline <= now, self.tracked(id).ends_at <= now);
        match stage {
            Stage::New => {
                self.tracked(id).ends_at = now.saturating_add(self.tracked(id).plan.deadline);
                self.arrive(id, seen, &were_woken);
            }
            Stage::BackingOff | Stage::Queued if is_too_late => {
                self.model.queue.retain(|job| job.id != id);
                self.expect_end(id, Err(Error::QueueTimedOut), seen);
            }
            Stage::BackingOff if is_due => self.arrive(id, seen, &were_woken),
            Stage::Running if is_due => self.end_attempt(id, Err(Error::TimedOut), seen),
            Stage::Running | Stage::BackingOff => self.expect_pending(seen),
            Stage::Queued => self.wait_or_start(id, seen),
            Stage::Refused(refusal) => self.expect_end(id, Err(refusal), seen),
        }
        self.check_counts();
    }

    fn arrive(&mut self, id: usize, seen: Seen, were_woken: &[usize]) {
        let Tracked {
            plan,
            attempt,
            no_more_attempts,
            ..
        } = *self.tracked(id);
        let job = Job {
            is_retry: attempt > 0,
            since: self.model.now,
            ..plan.job
        };
        if attempt == 0 && no_more_attempts.is_none() {
            self.set_plan(job.key, plan.key_limits);
        }
        if let Some(refusal) = no_more_attempts.or(self.model.impossible(&job)) {
            return self.expect_end(id, Err(refusal), seen);
        }
        self.model.queue.push(job);
        self.enter(id, Stage::Queued, plan.queue_timeout);
        self.model.let_in();
        let mut victims = self.model.victims(&job);
        if seen.started && self.limiter.queued() == self.model.queue.len() - 1 {
            victims.clear();
        }
        if were_woken.is_empty() && !seen.started && self.woken().is_empty() {
            assert!(
                !self.model.is_wrongly_idle(),
                "{job:?} did not start at once"
            );
        }

        // A job that has been woken to start is not evicted, even if it then has to wait again.
        let mut polled = vec![(id, seen)];
        for victim in victims {
            if victim != id {
                assert!(
                    self.tracked(victim).call.is_woken(),
                    "{victim} was not evicted"
                );
                polled.push((victim, self.tracked(victim).call.poll()));
            }
            let index = polled
                .iter()
                .position(|(other, _)| *other == victim)
                .unwrap();
            let seen = polled[index].1;
            let is_spared = victim != id
                && were_woken.contains(&victim)
                && seen.output != Poll::Ready(Err(Error::QueueFull));
            if !seen.started && !is_spared {
                self.model.leave_queue(victim);
                self.expect_end(victim, Err(Error::QueueFull), polled.remove(index).1);
                break;
            }
        }
        for (id, seen) in polled {
            self.wait_or_start(id, seen);
        }
    }

    fn wait_or_start(&mut self, id: usize, seen: Seen) {
        let Tracked { plan, deadline, .. } = *self.tracked(id);
        let bound = if seen.output.is_ready() {
            Bound::Latest
        } else {
            Bound::Earliest
        };
        if seen.started {
            assert_eq!(seen.output, Poll::Pending);
            self.start(id);
            self.enter(id, Stage::Running, plan.attempt_timeout);
        } else if deadline <= self.model.now || self.model.is_hopeless(&plan.job, deadline, bound) {
            self.model.leave_queue(id);
            self.expect_end(id, Err(Error::QueueTimedOut), seen);
        } else {
            self.expect_pending(seen);
            let job = self.model.queued(id).unwrap();
            (job.was_let_in, job.may_be_passed) = (false, false);
        }
    }

    fn start(&mut self, id: usize) {
        self.model.let_in();
        let job = *self.model.queued(id).unwrap();
        assert!(
            self.model.is_allowed(&job),
            "{job:?} lacks something: {:?}",
            self.model
        );
        assert!(job.was_let_in, "{job:?} is out of turn: {:?}", self.model);
        self.model.start(id);
        self.model.last_start = self.model.now;
        self.totals.attempts += 1;
        self.totals.wait += self.model.now - job.since;
    }

    /// Lets a running attempt return.
    pub(super) fn complete(&mut self, id: usize, result: Result<(), ()>) {
        let tracked = self.tracked(id);
        let result = result.or_else(|()| {
            if tracked.plan.kind == Kind::Acquire {
                Ok(())
            } else {
                Err(())
            }
        });
        tracked.call.end_attempt(result);
        let seen = tracked.call.poll();
        self.end_attempt(id, result.map_err(Error::Job), seen);
        self.check_counts();
    }

    fn free_slots(&mut self, id: usize, used: [Option<u32>; 2], is_first: bool) {
        let key = self.model.finish(id, used).key;
        self.budget_logs[key].extend(is_first.then_some((self.model.now.as_secs(), false)));
        if let Some(max) = self.model.policies.adaptive_max {
            self.model.limit = self.limiter.limit();
            assert!((1..=max).contains(&self.model.limit));
        }
    }

    fn end_attempt(&mut self, id: usize, outcome: Result<(), Error<()>>, seen: Seen) {
        let Tracked {
            plan,
            attempt,
            no_more_attempts,
            ..
        } = *self.tracked(id);
        self.free_slots(id, plan.used, attempt == 0);
        let (key, ends_at) = (plan.job.key, self.tracked(id).ends_at);
        plan.throttled
            .inspect(|wait| self.model.pause_key_for(key, *wait));
        let back_off = BACK_OFF.max(plan.throttled.unwrap_or_default());
        let was_denied = self.limiter.stats().totals.retries_denied > self.totals.retries_denied;
        let bound = if seen.output.is_ready() && !was_denied {
            Bound::Latest
        } else {
            Bound::Earliest
        };
        let is_too_late = ends_at < Duration::MAX
            && (ends_at <= self.model.now + back_off
                || self.model.is_hopeless(&plan.job, ends_at - TICK, bound));
        let may_retry = plan.kind == Kind::Run && attempt < RETRIES && no_more_attempts.is_none();
        if outcome.is_ok() || !may_retry || is_too_late || !self.budget_allows_retry(key) {
            return self.expect_end(id, outcome, seen);
        }
        self.expect_pending(seen);
        self.totals.retries += 1;
        self.tracked(id).attempt += 1;
        self.enter(id, Stage::BackingOff, back_off);
    }

    fn budget_allows_retry(&mut self, key: usize) -> bool {
        if self.model.now < self.model.paused_until || self.model.is_key_paused(key) {
            return true;
        }
        let second = self.model.now.as_secs();
        let recent = self.budget_logs[key]
            .iter()
            .filter(|(at, _)| second < at + 10);
        let count = |retries| recent.clone().filter(|it| it.1 == retries).count() as f64;
        let allows = |share: f64| count(true) + 1.0 <= 10.0 + share * count(false);
        let is_allowed = self.retry_budget.is_none_or(allows);
        self.budget_logs[key].extend(is_allowed.then_some((second, true)));
        self.totals.retries_denied += u64::from(!is_allowed);
        is_allowed
    }

    #[track_caller]
    fn expect_pending(&self, seen: Seen) {
        assert_eq!(
            (seen.started, seen.output),
            (false, Poll::Pending),
            "{:?}",
            self.model
        );
    }

    #[track_caller]
    fn expect_end(&mut self, id: usize, outcome: Result<(), Error<()>>, seen: Seen) {
        let expected = (false, Poll::Ready(outcome));
        assert_eq!(
            (seen.started, seen.output),
            expected,
            "{id} in {:?}",
            self.model
        );
        self.calls.remove(&id);
        *match outcome {
            Ok(()) => &mut self.totals.succeeded,
            Err(Error::Job(())) => &mut self.totals.failed,
            Err(Error::TimedOut) => &mut self.totals.timed_out,
            Err(Error::QueueTimedOut) => &mut self.totals.queue_timed_out,
            Err(Error::QueueFull) => &mut self.totals.queue_full,
            Err(Error::TooHeavy) => &mut self.totals.too_heavy,
            Err(Error::TooCostly) => &mut self.totals.too_costly,
            Err(Error::Cleared) => &mut self.totals.cleared,
            Err(_) => &mut self.totals.closed,
        } += 1;
    }

    pub(super) fn cancel(&mut self, id: usize) {
        let Tracked {
            plan,
            stage,
            attempt,
            ..
        } = *self.tracked(id);
        self.calls.remove(&id);
        match stage {
            Stage::Queued => drop(self.model.leave_queue(id)),
            Stage::Running => self.free_slots(id, [None; 2], attempt == 0),
            _ => {}
        }
        match (plan.kind, stage) {
            (Kind::Acquire, Stage::Running) => self.totals.succeeded += 1,
            _ => self.totals.cancelled += 1,
        }
    }

    /// Tries for a slot, and drops it at once.
    pub(super) fn try_acquire(&mut self, id: usize) {
        let was_at_rest = self.woken().is_empty();
        let slot = self.limiter.try_acquire();
        if !self.is_closed {
            self.set_plan(0, None);
        }
        self.model.queue.push(Job {
            id,
            priority: 0,
            weight: 1,
            charges: [1; 2],
            key: 0,
            has_feedback: true,
            is_retry: false,
            since: self.model.now,
            meters: 0,
            was_let_in: false,
            may_be_passed: false,
        });
        self.model.let_in();
        if slot.is_some() {
            assert!(!self.is_closed);
            self.start(id);
            drop(slot);
            self.free_slots(id, [None; 2], true);
            self.totals.succeeded += 1;
        } else {
            let had_to_fail = self.is_closed || !self.model.is_wrongly_idle();
            assert!(had_to_fail || !was_at_rest || !self.woken().is_empty());
            self.model.leave_queue(id);
        }
    }

    pub(super) fn set_limit(&mut self, limit: usize) {
        self.limiter.set_limit(limit);
        self.model.limit = limit.min(self.model.policies.adaptive_max.unwrap_or(limit));
        self.refuse_impossible();
    }

    pub(super) fn set_quota(&mut self, quota: usize, rate: Rate) {
        self.limiter.set_quota(QUOTAS[quota], rate);
        let is_same = |(of, meter): &&mut (usize, Meter)| {
            *of == quota && meter.rate.period() == rate.period()
        };
        match self.model.meters.iter_mut().find(is_same) {
            Some((_, meter)) => meter.set_rate(rate, self.model.now),
            None => self
                .model
                .meters
                .push((quota, Meter::new(rate, self.model.policies.has_late_polls))),
        }
        self.refuse_impossible();
    }

    fn set_plan(&mut self, key: usize, plan: Option<KeyBounds>) {
        if self.model.set_plan(key, plan.unwrap_or_default()) {
            self.refuse_impossible();
        }
    }

    fn refuse_impossible(&mut self) {
        for job in self.model.queue.clone() {
            if let Some(refusal) = self.model.impossible(&job) {
                self.model.leave_queue(job.id);
                self.enter(job.id, Stage::Refused(refusal), Duration::ZERO);
            }
        }
    }

    /// What `clear`, `clear_key` and `close` do.
    pub(super) fn refuse_all(&mut self, refusal: Error<()>, key: Option<usize>) {
        let is_meant = |job: &Job| key.is_none_or(|key| key == job.key);
        self.model.queue.retain(|job| !is_meant(job));
        for tracked in self.calls.values_mut().filter(|it| is_meant(&it.plan.job)) {
            if tracked.no_more_attempts != Some(Error::Closed) {
                tracked.no_more_attempts = Some(refusal);
            }
            if matches!(tracked.stage, Stage::Queued | Stage::BackingOff) {
                (tracked.stage, tracked.deadline) = (Stage::Refused(refusal), Duration::ZERO);
            }
        }
    }

    /// Polls woken calls in random order until none is left.
    pub(super) fn come_to_rest(&mut self, rng: &mut Rng) {
        for _ in 0..1000 {
            let Some(id) = rng.choice(self.woken()) else {
                self.check_rest();
                return;
            };
            self.poll(id);
        }
        panic!("the calls wake one another for ever");
    }

    /// Stops at each timer, and just before it, when nothing may be overdue either.
    pub(super) fn advance(&mut self, by: Duration, rng: &mut Rng) {
        let end = self.model.now + by;
        self.come_to_rest(rng);
        while self.model.now < end {
            let stop = self.clock.next_deadline().map_or(end, |it| it.min(end));
            for now in [stop - TICK, stop] {
                self.clock.advance(now - self.clock.now());
                self.model.now = now;
                self.model.let_in();
                self.come_to_rest(rng);
            }
        }
    }

    /// Lets time pass without any poll, as on a busy executor.
    pub(super) fn stall(&mut self, time: Duration) {
        let now = self.model.now + time;
        for id in self.woken() {
            let since = *self.tracked(id).woken_at.get_or_insert(now - time);
            if let Some(job) = self.model.queued(id) {
                job.may_be_passed = now - since >= GRACE;
            }
        }
        self.clock.advance(time);
        self.model.now = now;
        self.check_counts();
    }

    fn check_rest(&self) {
        let model = &self.model;
        assert!(
            !model.is_wrongly_idle(),
            "{:?} is idle: {model:?}",
            self.limiter
        );
        for (id, tracked) in &self.calls {
            assert!(
                tracked.deadline > model.now,
                "{id} is overdue: {:?}",
                tracked.stage
            );
        }
    }

    pub(super) fn check_counts(&mut self) {
        self.model.let_in();
        let model = &self.model;
        let backing_off = |of: &dyn Fn(&Job) -> bool| {
            let backs_off = |it: &&Tracked| it.stage == Stage::BackingOff && of(&it.plan.job);
            self.calls.values().filter(backs_off).count()
        };
        assert_eq!(self.limiter.limit(), model.limit);
        assert_eq!(self.limiter.running(), model.slots(|_| true));
        assert_eq!(self.limiter.queued(), model.queue.len());
        assert_eq!(self.limiter.is_closed(), self.is_closed);
        for key in 1..KEYS {
            let stats = self.limiter.key_stats(key);
            let has_key = |job: &Job| job.key == key;
            assert_eq!(stats.running, model.slots(has_key));
            assert_eq!(
                stats.queued,
                model.queue.iter().filter(|job| has_key(job)).count()
            );
            assert_eq!(stats.backing_off, backing_off(&has_key));
        }
    }

    /// Apart from [`Self::check_counts`], because it gives the limiter a reading of the clock.
    pub(super) fn check_stats(&self) {
        let (model, stats) = (&self.model, self.limiter.stats());
        assert_eq!(stats.totals, self.totals);
        assert_eq!(stats.is_paused, model.is_paused());
        let oldest = model.queue.first().map_or(model.now, |job| job.since);
        assert_eq!(stats.oldest_wait, model.now - oldest);
        let backs_off = |it: &&Tracked| it.stage == Stage::BackingOff;
        assert_eq!(
            stats.backing_off,
            self.calls.values().filter(backs_off).count()
        );
        assert_eq!(stats.quotas.len(), model.meters.len());
        for (quota, (name, meter)) in stats.quotas.iter().zip(&model.meters) {
            assert_eq!((&*quota.name, quota.rate), (QUOTAS[*name], meter.rate));
            let [most, least] =
                [Bound::Earliest, Bound::Latest].map(|it| meter.available(model.now, it));
            assert!(
                (least..=most).contains(&quota.available),
                "{quota:?}: {meter:?}"
            );
        }
    }
}
