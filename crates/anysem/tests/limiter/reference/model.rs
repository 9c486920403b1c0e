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
    pub(super) limit_per_key: Option<usize>,
    pub(super) rate_per_key: Option<Rate>,
    pub(super) max_queue: Option<usize>,
    pub(super) max_queue_per_key: Option<usize>,
    pub(super) evicts: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    pub(super) id: usize,
    pub(super) priority: i8,
    pub(super) weight: usize,
    pub(super) charges: [u32; 2],
    pub(super) key: usize,
    pub(super) is_retry: bool,
    /// When it was queued.
    pub(super) since: Duration,
    /// How many meters there were when it started. It has nothing to settle with later ones.
    pub(super) meters: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Model {
    pub(super) policies: Policies,
    pub(super) now: Duration,
    pub(super) limit: usize,
    pub(super) is_paused: bool,
    pub(super) paused_until: Duration,
    /// Each with the index of its name.
    pub(super) meters: Vec<(usize, Meter)>,
    key_meters: Vec<Meter>,
    /// In order of arrival.
    pub(super) queue: Vec<Job>,
    pub(super) running: Vec<Job>,
}

impl Model {
    pub(super) fn new(policies: Policies, limit: usize, rates: &[(usize, Rate)]) -> Self {
        let key_meters = (0..KEYS).filter_map(|_| policies.rate_per_key.map(Meter::new));
        Self {
            policies,
            now: Duration::ZERO,
            limit,
            is_paused: false,
            paused_until: Duration::ZERO,
            meters: rates
                .iter()
                .map(|&(quota, rate)| (quota, Meter::new(rate)))
                .collect(),
            key_meters: key_meters.collect(),
            queue: Vec::new(),
            running: Vec::new(),
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.is_paused || self.now < self.paused_until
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
        if job.weight > limit.min(self.policies.limit_per_key.unwrap_or(limit)) {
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
        (self.policies.limit_per_key).is_none_or(|limit| taken + job.weight <= limit)
    }

    fn key_has_tokens(&self, job: &Job) -> bool {
        let meter = self.key_meters.get(job.key);
        meter.is_none_or(|meter| meter.allows(job.charges[0], self.now, Bound::Earliest))
    }

    fn fits(&self, job: &Job, bound: Bound) -> bool {
        self.has_slots(job)
            && self.has_tokens(job, bound)
            && self.key_has_slots(job)
            && self.key_has_tokens(job)
    }

    fn is_free(&self, job: &Job) -> bool {
        let pays_own_rate = self.policies.rate_per_key.is_some() && job.charges[0] > 0;
        !pays_own_rate && (self.meters.iter()).all(|(quota, _)| job.charges[*quota] == 0)
    }

    /// Whether a job that is charged nothing could have a reason to pass.
    pub(super) fn some_job_lacks_tokens(&self) -> bool {
        let mut all_start = self.clone();
        self.in_order().iter().any(|job| {
            let lacks = !all_start.has_tokens(job, Bound::Latest) || !all_start.key_has_tokens(job);
            all_start.start(job.id);
            lacks
        })
    }

    fn in_order(&self) -> Vec<Job> {
        let mut jobs = self.queue.clone();
        jobs.sort_by_key(|job| Reverse(job.priority));
        jobs
    }

    /// The next job of each key that its own bounds allow, at the highest priority among them.
    fn candidates(&self, only_free: bool) -> Vec<Job> {
        let jobs = self.in_order();
        let of_key = |key| {
            let mut own = jobs.iter().filter(|job| job.key == key);
            let first = own.clone().next()?;
            let free = own.find(|job| self.is_free(job));
            let next = match self.key_has_tokens(first) {
                true if !self.key_has_slots(first) => return None,
                true if !only_free => first,
                _ => free?,
            };
            Some(*next).filter(|job| self.key_has_slots(job))
        };
        let mut firsts: Vec<_> = (0..KEYS).filter_map(of_key).collect();
        let top = firsts.iter().map(|job| job.priority).max();
        firsts.retain(|job| Some(job.priority) == top);
        firsts
    }

    /// Whether some job should start, whichever key is next.
    pub(super) fn is_wrongly_idle(&self) -> bool {
        let all_fit =
            |jobs: &[Job]| !jobs.is_empty() && jobs.iter().all(|job| self.fits(job, Bound::Latest));
        let next = self.candidates(false);
        let all_lack_tokens = next
            .iter()
            .all(|job| !self.has_tokens(job, Bound::Earliest));
        !self.is_paused()
            && (all_fit(&next) || (all_lack_tokens && all_fit(&self.candidates(true))))
    }

    /// Free jobs are woken out of order, so which of the key's jobs its limit holds back is open.
    fn free_job_may_fill(&self, key: usize) -> bool {
        let own = self.queue.iter().filter(|job| job.key == key);
        let wanted = own.clone().map(|job| job.weight).sum::<usize>();
        let taken = self.slots(|job| job.key == key);
        own.clone().any(|job| self.is_free(job))
            && (self.policies.limit_per_key).is_some_and(|limit| taken + wanted > limit)
    }

    /// Checks that `job` may start now, and would leave enough for every job that is surely ahead.
    /// Those may have been woken and not yet polled.
    pub(super) fn check_start(&self, job: &Job, free_jobs_may_pass: bool) -> Result<(), String> {
        if self.is_paused() || !self.fits(job, Bound::Earliest) {
            return Err("it is paused, or something is short".into());
        }
        let mut after = self.clone();
        let mut held_back = [false; KEYS];
        for other in self
            .in_order()
            .iter()
            .take_while(|other| other.id != job.id)
        {
            let is_ahead = other.priority > job.priority || other.key == job.key;
            if !is_ahead || (free_jobs_may_pass && self.is_free(job) && !self.is_free(other)) {
                continue;
            }
            held_back[other.key] |= !after.key_has_slots(other)
                || !after.key_has_tokens(other)
                || (free_jobs_may_pass && self.free_job_may_fill(other.key));
            if held_back[other.key] && other.key != job.key {
                continue;
            }
            if !after.fits(other, Bound::Earliest) {
                return Err(format!("it passed {other:?}"));
            }
            after.start(other.id);
        }
        // The order among those that start at one moment is open, and a pace depends on it.
        match after.has_slots(job) && after.key_has_slots(job) {
            true => Ok(()),
            false => Err("it took the slots of a job that is ahead".into()),
        }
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

    pub(super) fn finish(&mut self, id: usize, used: [Option<u32>; 2]) {
        let index = self.running.iter().position(|job| job.id == id);
        let (job, now) = (self.running.remove(index.expect("it runs")), self.now);
        for (quota, meter) in self.meters_of(&job) {
            if let Some(used) = used[quota] {
                meter.correct(id, job.charges[quota], used, now);
            }
        }
    }

    /// If the arrival of `job` overfilled the queue: the jobs that may go for it, likeliest first.
    pub(super) fn victims(&self, job: &Job) -> Vec<usize> {
        let queued = |key| self.queue.iter().filter(|other| other.key == key).count();
        let key_is_over =
            (self.policies.max_queue_per_key).is_some_and(|max| queued(job.key) > max);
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
