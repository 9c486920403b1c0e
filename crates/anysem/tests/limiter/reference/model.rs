//! The naive limiter: a `Vec` of jobs that is scanned from the top.
//!
//! It does not choose among keys of one priority, so it judges the real limiter's choices rather
//! than making its own. Without keys there is only one right choice.

use std::cmp::Reverse;
use std::time::Duration;

use anysem::{Error, Rate};

use super::meter::{Bound, Meter};

pub(super) const QUOTAS: [&str; 2] = ["rate", "tokens"];
/// Key 0 stands for none.
pub(super) const KEYS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Policies {
    /// The end of the range, if the limit is adaptive.
    pub(super) adaptive_max: Option<usize>,
    pub(super) max_queue: Option<usize>,
    pub(super) per_key: KeyBounds,
    /// What jobs may bring. One has a rate only if `per_key` has.
    pub(super) plans: Option<[KeyBounds; 2]>,
    pub(super) evicts: bool,
    /// Polls may come late, and a pace may make up for that.
    pub(super) has_late_polls: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct KeyBounds {
    pub(super) limit: Option<usize>,
    pub(super) max_queue: Option<usize>,
    pub(super) rate: Option<Rate>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    pub(super) id: usize,
    pub(super) priority: i8,
    pub(super) weight: usize,
    pub(super) charges: [u32; 2],
    pub(super) key: usize,
    pub(super) has_feedback: bool,
    pub(super) is_retry: bool,
    /// When it was queued.
    pub(super) since: Duration,
    /// How many meters there were when it started. It has nothing to settle with later ones.
    pub(super) meters: usize,
    /// At some moment since its last poll it could have started in its turn. So it may have been
    /// woken for that, and what came later need not keep it from starting.
    pub(super) was_let_in: bool,
    /// It has been woken, and not polled for the grace period.
    pub(super) may_be_passed: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Model {
    pub(super) policies: Policies,
    pub(super) now: Duration,
    pub(super) limit: usize,
    pub(super) last_start: Duration,
    pub(super) is_paused: bool,
    pub(super) paused_until: Duration,
    pub(super) keys_paused_until: [Duration; KEYS],
    /// Each with the index of its name.
    pub(super) meters: Vec<(usize, Meter)>,
    key_meters: Vec<Meter>,
    key_bounds: [KeyBounds; KEYS],
    /// In order of arrival.
    pub(super) queue: Vec<Job>,
    pub(super) running: Vec<Job>,
}

impl Model {
    pub(super) fn new(policies: Policies, limit: usize, rates: &[(usize, Rate)]) -> Self {
        let meter = |rate| Meter::new(rate, policies.has_late_polls);
        let key_meters = (0..KEYS).filter_map(|_| policies.per_key.rate.map(meter));
        Self {
            policies,
            now: Duration::ZERO,
            limit,
            last_start: Duration::ZERO,
            is_paused: false,
            paused_until: Duration::ZERO,
            keys_paused_until: [Duration::ZERO; KEYS],
            meters: rates
                .iter()
                .map(|&(quota, rate)| (quota, meter(rate)))
                .collect(),
            key_meters: key_meters.collect(),
            key_bounds: [policies.per_key; KEYS],
            queue: Vec::new(),
            running: Vec::new(),
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.is_paused || self.now < self.paused_until
    }

    pub(super) fn is_key_paused(&self, key: usize) -> bool {
        self.now < self.keys_paused_until[key]
    }

    /// Returns whether anything has changed.
    pub(super) fn set_plan(&mut self, key: usize, plan: KeyBounds) -> bool {
        let default = self.policies.per_key;
        let new = KeyBounds {
            limit: plan.limit.or(default.limit),
            max_queue: plan.max_queue.or(default.max_queue),
            rate: plan.rate.or(default.rate),
        };
        if let Some(rate) = new.rate.filter(|_| new.rate != self.key_bounds[key].rate) {
            self.key_meters[key].set_rate(rate, self.now);
        }
        std::mem::replace(&mut self.key_bounds[key], new) != new
    }

    pub(super) fn pause_key_for(&mut self, key: usize, pause: Duration) {
        self.keys_paused_until[key] = self.keys_paused_until[key].max(self.now + pause);
    }

    /// Whether a timed pause, or a rate that nothing could refund, keeps `job` out beyond `time`.
    pub(super) fn is_hopeless(&self, job: &Job, time: Duration, bound: Bound) -> bool {
        let may_refund = |quota: usize, pays: &dyn Fn(&Job) -> bool| {
            (self.running.iter()).any(|it| it.has_feedback && it.charges[quota] > 0 && pays(it))
        };
        let lacks = |quota: usize, meter: &Meter| {
            time < Duration::MAX && !meter.allows(job.charges[quota], time, bound)
        };
        let mut shared = self.meters.iter().enumerate();
        self.paused_until.max(self.keys_paused_until[job.key]) > time
            || shared.any(|(index, (quota, meter))| {
                lacks(*quota, meter) && !may_refund(*quota, &|it| index < it.meters)
            })
            || (self.key_meters.get(job.key))
                .is_some_and(|meter| lacks(0, meter) && !may_refund(0, &|it| it.key == job.key))
    }

    pub(super) fn has_quota(&self, quota: usize) -> bool {
        self.meters.iter().any(|(of, _)| *of == quota)
    }

    pub(super) fn slots(&self, of: impl Fn(&Job) -> bool) -> usize {
        self.running
            .iter()
            .filter(|job| of(job))
            .map(|job| job.weight)
            .sum()
    }

    /// Why no wait would let `job` start.
    pub(super) fn impossible(&self, job: &Job) -> Option<Error<()>> {
        let limit = self.policies.adaptive_max.unwrap_or(self.limit);
        let mut own_meter = self.key_meters.get(job.key).into_iter();
        if job.weight > limit.min(self.key_bounds[job.key].limit.unwrap_or(limit)) {
            return Some(Error::TooHeavy);
        }
        let is_too_costly = own_meter.any(|meter| meter.is_too_costly(job.charges[0]))
            || (self.meters.iter()).any(|(quota, meter)| meter.is_too_costly(job.charges[*quota]));
        is_too_costly.then_some(Error::TooCostly)
    }

    fn has_slots(&self, job: &Job) -> bool {
        self.running.is_empty() || self.slots(|_| true) + job.weight <= self.limit
    }

    fn has_tokens(&self, job: &Job, bound: Bound) -> bool {
        (self.meters.iter())
            .all(|(quota, meter)| meter.allows(job.charges[*quota], self.now, bound))
    }

    fn key_has_slots(&self, job: &Job) -> bool {
        let taken = self.slots(|other| other.key == job.key);
        (self.key_bounds[job.key].limit).is_none_or(|limit| taken + job.weight <= limit)
            && !self.is_key_paused(job.key)
    }

    fn key_has_tokens(&self, job: &Job, bound: Bound) -> bool {
        let meter = self.key_meters.get(job.key);
        meter.is_none_or(|meter| meter.allows(job.charges[0], self.now, bound))
    }

    fn fits(&self, job: &Job, bound: Bound) -> bool {
        self.has_slots(job)
            && self.has_tokens(job, bound)
            && self.key_has_slots(job)
            && self.key_has_tokens(job, bound)
    }

    /// The quotas that the job pays, its key's included.
    fn pays(&self, job: &Job) -> [bool; 2] {
        let exists = [
            self.has_quota(0) || !self.key_meters.is_empty(),
            self.has_quota(1),
        ];
        [0, 1].map(|quota| exists[quota] && job.charges[quota] > 0)
    }

    fn in_order(&self) -> Vec<Job> {
        let mut jobs = self.queue.clone();
        jobs.sort_by_key(|job| Reverse(job.priority));
        jobs
    }

    /// The jobs that are surely ahead of `job`, and with `or_beside` those that may be.
    fn ahead_of(&self, job: &Job, or_beside: bool) -> Vec<Job> {
        let jobs = self.in_order();
        let earlier = jobs.iter().position(|other| other.id == job.id).unwrap();
        let is_ahead = |(index, other): &(usize, Job)| match other.key == job.key {
            true => *index < earlier,
            false => other.priority > job.priority || (or_beside && other.priority == job.priority),
        };
        jobs.into_iter()
            .enumerate()
            .filter(is_ahead)
            .map(|it| it.1)
            .collect()
    }

    /// Whether its key's bounds surely hold it back, by itself or behind another job of the key.
    fn is_held_by_key(&self, job: &Job) -> bool {
        let first = self
            .in_order()
            .into_iter()
            .find(|it| it.key == job.key)
            .unwrap();
        let lacks_tokens = |job| !self.key_has_tokens(job, Bound::Earliest);
        let stops_all = self.key_has_tokens(&first, Bound::Latest) && !self.key_has_slots(&first);
        stops_all
            || !self.key_has_slots(job)
            || lacks_tokens(job)
            || (lacks_tokens(&first) && job.charges[0] > 0)
    }

    /// Whether some job should start, whichever key is next.
    pub(super) fn is_wrongly_idle(&self) -> bool {
        let could_start = |job: &Job| self.fits(job, Bound::Latest);
        let leads_its_key =
            |job: &Job| self.ahead_of(job, false).iter().all(|it| it.key != job.key);
        let is_no_obstacle = |job: &Job, other: &Job| {
            let is_apart = (0..2).all(|quota| !(self.pays(job)[quota] && self.pays(other)[quota]));
            let waits_for_quota = !self.has_tokens(other, Bound::Earliest) && is_apart;
            match other.key == job.key {
                true => waits_for_quota && self.key_has_slots(other),
                false => {
                    let would_start_itself =
                        could_start(other) && (leads_its_key(job) || !self.is_held_by_key(other));
                    waits_for_quota || self.is_held_by_key(other) || would_start_itself
                }
            }
        };
        let should_start = |job: &Job| {
            could_start(job)
                && self
                    .ahead_of(job, true)
                    .iter()
                    .all(|it| is_no_obstacle(job, it))
        };
        // At its minimum, an adaptive limit may space the starts out.
        let may_be_spaced = self.policies.adaptive_max.is_some()
            && self.limit == 1
            && self.now < self.last_start + Duration::from_secs(5);
        !self.is_paused() && !may_be_spaced && self.queue.iter().any(should_start)
    }

    /// Whether some job would lack tokens if those before it, and those that were let in, started.
    fn some_job_lacks_tokens(&self) -> bool {
        let (mut after, mut jobs) = (self.clone(), self.in_order());
        let lacks = |model: &Self, job: &Job| {
            !model.has_tokens(job, Bound::Latest) || !model.key_has_tokens(job, Bound::Latest)
        };
        jobs.sort_by_key(|job| !job.was_let_in);
        jobs.iter().any(|job| {
            after.start(job.id);
            after.queue.iter().any(|it| lacks(&after, it)) || lacks(self, job)
        })
    }

    /// Whether `job` would leave enough for every job that is surely ahead, and may not be passed.
    fn is_in_turn(&self, job: &Job, tokens_are_short: bool) -> bool {
        let mut after = self.clone();
        let mut held_back = [false; KEYS];
        for other in &self.ahead_of(job, false) {
            let pays_less = (0..2).any(|quota| self.pays(other)[quota] && !self.pays(job)[quota]);
            // Jobs of its key that were let in may hold it back.
            let mut crowded = after.clone();
            let of_key = after
                .queue
                .iter()
                .filter(|it| it.key == other.key && it.id != other.id);
            of_key
                .filter(|it| it.was_let_in)
                .for_each(|it| crowded.start(it.id));
            held_back[other.key] |=
                !crowded.key_has_slots(other) || !crowded.key_has_tokens(other, Bound::Latest);
            let is_held_back = held_back[other.key] && other.key != job.key;
            if other.may_be_passed || is_held_back || (tokens_are_short && pays_less) {
                continue;
            }
            if !after.fits(other, Bound::Earliest) {
                return false;
            }
            after.start(other.id);
        }
        // The order among those that start at one moment is open, and a pace depends on it.
        after.has_slots(job) && after.key_has_slots(job)
    }

    /// Follows every change.
    pub(super) fn let_in(&mut self) {
        let tokens_are_short = self.some_job_lacks_tokens();
        while let Some(index) = self.queue.iter().position(|job| {
            !job.was_let_in && self.is_allowed(job) && self.is_in_turn(job, tokens_are_short)
        }) {
            self.queue[index].was_let_in = true;
        }
    }

    pub(super) fn is_allowed(&self, job: &Job) -> bool {
        !self.is_paused() && self.fits(job, Bound::Earliest)
    }

    pub(super) fn queued(&mut self, id: usize) -> Option<&mut Job> {
        self.queue.iter_mut().find(|job| job.id == id)
    }

    pub(super) fn leave_queue(&mut self, id: usize) -> Job {
        let index = self.queue.iter().position(|job| job.id == id);
        self.queue.remove(index.expect("it is queued"))
    }

    /// The meters that `job` pays, each with the index of its charge.
    fn meters_of(&mut self, job: &Job) -> impl Iterator<Item = (usize, &mut Meter)> {
        let own = self.key_meters.get_mut(job.key).map(|meter| (0, meter));
        let shared = self.meters.iter_mut().take(job.meters);
        shared.map(|(quota, meter)| (*quota, meter)).chain(own)
    }

    pub(super) fn start(&mut self, id: usize) {
        let (mut job, now) = (self.leave_queue(id), self.now);
        job.meters = self.meters.len();
        for (quota, meter) in self.meters_of(&job) {
            meter.spend(id, job.charges[quota], now);
        }
        self.running.push(job);
    }

    pub(super) fn finish(&mut self, id: usize, used: [Option<u32>; 2]) -> Job {
        let index = self.running.iter().position(|job| job.id == id);
        let (job, now) = (self.running.remove(index.expect("it runs")), self.now);
        for (quota, meter) in self.meters_of(&job) {
            if let Some(used) = used[quota] {
                meter.correct(id, job.charges[quota], used, now);
            }
        }
        job
    }

    /// If the arrival of `job` overfilled the queue: the jobs that may go for it, likeliest first.
    pub(super) fn victims(&self, job: &Job) -> Vec<usize> {
        let queued = |key| self.queue.iter().filter(|other| other.key == key).count();
        let key_is_over =
            (self.key_bounds[job.key].max_queue).is_some_and(|max| queued(job.key) > max);
        let is_over = (self.policies.max_queue).is_some_and(|max| self.queue.len() > max);
        if job.is_retry || !(key_is_over || is_over) {
            return Vec::new();
        }
        let mut victims = self.queue.clone();
        victims.retain(|other| match self.policies.evicts {
            true => !other.is_retry && (!key_is_over || other.key == job.key),
            false => other.id == job.id,
        });
        victims.sort_by_key(|other| (other.priority, Reverse(queued(other.key))));
        victims.iter().map(|other| other.id).collect()
    }
}
