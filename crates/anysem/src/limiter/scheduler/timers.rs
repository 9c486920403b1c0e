//! Which waiting jobs sleep on the timer.
//!
//! The limiter has no task, and a runtime's timer may be used only from inside a task. So when the
//! passing of time alone can change something, a waiting job is asked to poll again then.
//!
//! Any job may stop being polled, so two are asked. The *alarm* is the job that will be able to
//! start, and it sleeps until that moment. The *backup* comes back when an offer expires or the
//! alarm is overdue, and others can then pass. In case both are abandoned, every job also checks by
//! itself, but seldom: see `job/plan.rs`.

use core::iter::successors;
use core::time::Duration;

use super::waiter::State;
use super::{GRACE, Id, Scheduler};

/// How far back from the newest job a backup is looked for.
const BACKUP_SEARCH: usize = 8;

#[derive(Default)]
pub(super) struct Timers {
    /// When a job can next start by the passing of time alone, and which.
    pub(super) due: Option<(Duration, Id)>,
    /// When the next start was due, if a timer woke its job.
    pub(super) scheduled_at: Option<Duration>,
    alarm: Option<Id>,
    backup: Option<Id>,
}

impl Timers {
    #[inline]
    pub(super) fn is_backup(&self, id: Id) -> bool {
        self.backup == Some(id)
    }

    #[inline]
    pub(super) fn set_backup(&mut self, id: Id) {
        self.backup = Some(id);
    }

    /// The job is no longer queued.
    #[inline]
    pub(super) fn forget(&mut self, id: Id) {
        self.alarm.take_if(|alarm| *alarm == id);
        self.backup.take_if(|backup| *backup == id);
    }
}

impl Scheduler {
    /// `poller` is the job whose poll is under way, which can be asked without a wake.
    #[inline]
    pub(super) fn assign_timers(&mut self, poller: Option<Id>) {
        (self.steady_until, self.starts_left) = (Duration::ZERO, None);
        if self.has_queue() {
            self.assign_timers_in_queue(poller);
            self.note_if_steady(poller);
        } else {
            self.has_had_free_jobs = false;
        }
    }

    /// When the backup will poll, if it has set its timer and that is within [`GRACE`].
    pub(super) fn backup_polls_at(&self, poller: Option<Id>) -> Option<Duration> {
        let id = self.timers.backup?;
        let has_timer = poller == Some(id) || self.waiters[id].waker.is_some();
        (has_timer && self.polls_by(id, self.now.saturating_add(GRACE)))
            .then_some(self.waiters[id].check_at)
    }

    fn assign_timers_in_queue(&mut self, poller: Option<Id>) {
        let first_offer = self.offers.front.and_then(|id| self.waiters[id].offered_at);
        let mut check_at = first_offer.map_or(Duration::MAX, |at| at.saturating_add(GRACE));
        match self.timers.due.filter(|(due, _)| *due < Duration::MAX) {
            Some((due, id)) => {
                let alarm_at = due.min(check_at);
                if !(self.timers.alarm).is_some_and(|alarm| self.polls_by(alarm, alarm_at)) {
                    self.timers.alarm = Some(id);
                    self.ask(id, alarm_at);
                }
                check_at = check_at.min(due.saturating_add(GRACE));
            }
            None => self.timers.alarm = None,
        }

        let poller = poller.filter(|&id| self.can_be_backup(id));
        if check_at < Duration::MAX {
            self.assign_backup(check_at, poller);
        } else if let Some(id) = poller {
            // The backup keeps its timer, which spares a wake at each offer that follows soon.
            if self.timers.backup != Some(id) {
                self.waiters[id].check_at = Duration::MAX;
            }
        }
    }

    #[inline]
    fn assign_backup(&mut self, check_at: Duration, poller: Option<Id>) {
        let backup = (self.timers.backup)
            .filter(|&id| self.timers.alarm != Some(id) && self.polls_by(id, check_at));
        // A backup that has been woken and not polled may never set its timer.
        let has_timer = backup.is_some_and(|id| self.waiters[id].waker.is_some());
        match poller {
            Some(poller) if !has_timer => {
                self.timers.backup = Some(poller);
                self.ask(poller, check_at);
            }
            None if backup.is_none() => self.wake_backups(check_at),
            _ => {}
        }
    }

    /// Asks the newest job, which was polled most recently, and in case it too is abandoned, the
    /// next.
    fn wake_backups(&mut self, check_at: Duration) {
        let newest = successors(self.arrivals.back, |&id| {
            self.arrivals.before(&self.waiters, id)
        })
        .take(BACKUP_SEARCH)
        .find(|&id| self.can_be_backup(id) && self.waiters[id].waker.is_some());
        let next = self.first_queued().filter(|&id| self.can_be_backup(id));
        self.timers.backup = newest.or(next);
        for id in newest.into_iter().chain(next) {
            self.ask(id, check_at);
        }
    }

    #[inline]
    fn can_be_backup(&self, id: Id) -> bool {
        matches!(self.waiters[id].state, State::Queued) && self.timers.alarm != Some(id)
    }

    #[inline]
    fn polls_by(&self, id: Id, deadline: Duration) -> bool {
        let check_at = self.waiters[id].check_at;
        self.now < check_at && check_at <= deadline
    }

    #[inline]
    fn ask(&mut self, id: Id, check_at: Duration) {
        if !self.polls_by(id, check_at) {
            self.waiters[id].check_at = check_at;
            self.wake(id);
        }
    }
}
