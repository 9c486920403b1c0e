//! Changes of limit, rate and pause, and the ways to stop.

use alloc::vec::Vec;
use core::time::Duration;

use super::state::Scheduler;
use crate::Rate;
use crate::limiter::demand::{Key, QuotaId};
use crate::limiter::error::Error;
use crate::limiter::fleet::{Note, Quota, Scope};
use crate::limiter::queue::{BATCH, Id, State};
use crate::rate::time::{NEVER, Nanos, nanos};

impl Scheduler {
    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.tell_fleet(|| Note::SetLimit(limit));
        self.change_limit(limit);
        self.refuse_impossible();
    }

    pub(super) fn change_limit(&mut self, limit: usize) {
        let old = self.bounds.limit();
        self.bounds.set_limit(limit, self.totals.attempts);
        self.note_limit(old);
    }

    /// Fails if the quota has several periods, and that of `rate` is none of them.
    pub(crate) fn set_quota(&mut self, (name, quota): (&str, QuotaId), rate: Rate) -> bool {
        self.is_timed = true;
        let now = self.now();
        if !self.bounds.quotas.replace(quota, rate, now) {
            if self.rate(quota).is_some() {
                return false;
            }
            self.bounds.quotas.add(quota, rate);
            self.bounds
                .recount(self.queue.footprints_of(self.queue.all_jobs()));
        }
        self.tell_fleet(|| {
            Note::SetQuota(Quota {
                name: name.into(),
                rate,
            })
        });
        self.refuse_impossible();
        true
    }

    pub(super) fn refuse_impossible(&mut self) {
        if self.bounds.may_have_impossible_jobs() {
            let waiting = self.queue.waiting().collect();
            self.refuse_if(waiting, |this, id| this.check_possible(id).err());
        }
    }

    pub(super) fn refuse_impossible_of(&mut self, key: Key) {
        // A job that backs off may yet see its key's limits change again.
        self.refuse_if(self.queue.jobs_of(key).collect(), |this, id| {
            let refusal = this.check_possible(id).err()?;
            (this.queue[id].waits() || refusal == Error::BreakerOpen).then_some(refusal)
        });
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        self.bounds.paused_until = if is_paused {
            NEVER
        } else {
            self.timed_pause_ends_at
        };
    }

    pub(crate) fn pause_for(&mut self, duration: Duration) {
        self.tell_fleet(|| Note::PauseFor(Scope::Limiter, duration));
        self.is_timed = true;
        let until = self.now().saturating_add(nanos(duration));
        self.timed_pause_ends_at = self.timed_pause_ends_at.max(until);
        self.set_paused(self.is_paused);
        self.wake_hopeless(self.queue.waiting().take(BATCH).collect(), until);
    }

    pub(crate) fn cancel_pause_for(&mut self) {
        self.tell_fleet(|| Note::CancelPause);
        self.timed_pause_ends_at = 0;
        self.set_paused(self.is_paused);
    }

    pub(crate) fn pause_key_for(&mut self, key: Key, duration: Duration) {
        self.tell_fleet(|| Note::PauseFor(Scope::Key(key.into()), duration));
        let until = self.attend_to_keys().saturating_add(nanos(duration));
        self.hold_key_until(key, until);
    }

    pub(super) fn hold_key_until(&mut self, key: Key, until: Nanos) {
        let bounds = self.queue.bounds_of_key_mut(key);
        bounds.paused_until = bounds.paused_until.max(until);
        self.wake_hopeless(self.queue.jobs_of(key).take(BATCH).collect(), until);
    }

    /// Wakes those of `jobs` that would give up before a pause ends, so that they do it now. Any
    /// others find out at their next check.
    fn wake_hopeless(&mut self, jobs: Vec<Id>, until: Nanos) {
        for id in jobs {
            if self.queue[id].waits() && self.queue[id].gives_up_at < until {
                self.wake(id);
            }
        }
    }

    pub(crate) fn clear(&mut self) {
        self.generations.clear();
        self.refuse_if(self.queue.all_jobs(), |_, _| Some(Error::Cleared));
    }

    pub(crate) fn clear_key(&mut self, key: Key) {
        self.generations.clear_key(key);
        self.refuse_if(self.queue.jobs_of(key).collect(), |_, _| {
            Some(Error::Cleared)
        });
    }

    pub(crate) fn close(&mut self) {
        self.generations.close();
        self.refuse_if(self.queue.all_jobs(), |_, _| Some(Error::Closed));
    }

    pub(crate) fn drain(&mut self) {
        self.generations.drain();
    }

    /// Refuses those of `jobs` that wait or back off, and that `refusal` has a reason for.
    fn refuse_if(&mut self, jobs: Vec<Id>, refusal: impl Fn(&Self, Id) -> Option<Error>) {
        for id in jobs {
            // A stand-in goes with its item, so it may be gone.
            let job = self.queue.get(id).filter(|job| !job.is_stand_in());
            if job.is_some_and(|job| job.waits() || job.state() == State::BackingOff) {
                refusal(self, id).inspect(|refusal| self.refuse(id, *refusal));
            }
        }
    }
}
