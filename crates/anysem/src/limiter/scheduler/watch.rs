//! Who must wake when.
//!
//! The limiter has no task, and a runtime's timer may be used only from inside a task. So when the
//! passing of time alone can change something, a job that waits is asked to poll again then. Any job
//! may stop being polled, so there are three lines of defence:
//!
//! 1. The *alarm* is the job that will be able to start. It sleeps until that moment.
//! 2. The *watcher* looks in when an offer expires or the alarm is overdue, and others then pass.
//! 3. Every job looks in at an interval that grows with the queue, so that all of them together cost
//!    a few polls a second. While the queue stands still they doze instead, and a *roll call* wakes
//!    them when it moves again.

use super::clock::GRACE;
use super::state::{Scheduler, Watch};
use crate::limiter::queue::{BATCH, Id, State};
use crate::rate::time::{NEVER, Nanos, SECOND};

const CHECKS_PER_SECOND: Nanos = 8;

/// The most wakes a second that finding unpolled jobs may cost, on average.
const ROLL_CALL_WAKES_PER_SECOND: Nanos = 1000;

/// How far back from the newest job a watcher is looked for.
const WATCHER_SEARCH: usize = 8;

impl Watch {
    /// The job stops being the watcher, because it has been polled or is no longer queued.
    #[inline]
    pub(super) fn relieve(&mut self, id: Id) {
        self.watcher.take_if(|watcher| watcher.0 == id);
    }
}

impl Scheduler {
    /// Sets up the three lines of defence after a dispatch.
    ///
    /// `poller` is the job whose poll is under way, which can be asked without a wake.
    #[inline]
    pub(super) fn keep_watch(&mut self, poller: Option<Id>) {
        if !self.queue.has_queued() {
            self.watch.latest_check = 0;
            return;
        }
        let offered_at = self.queue.oldest_offer().map_or(NEVER, |it| it.1);
        let due = self.stall.due.map_or(NEVER, |it| it.0);
        // By then some job should have started. If none has, somebody must notice.
        let overdue_at = offered_at.min(due).saturating_add(self.lateness.grace());
        let interval = GRACE + self.bounds.queued() as Nanos * (SECOND / CHECKS_PER_SECOND);

        // Jobs doze, or planned their checks when the queue was much longer.
        if overdue_at.saturating_add(4 * interval) < self.watch.latest_check {
            self.begin_roll_call();
        }
        if self.queue.has_roll_call() {
            self.go_on_with_roll_call();
        }
        if let Some(id) = poller {
            self.plan_check(id, interval, overdue_at);
        }
        if let Some((due, alarm)) = self.stall.due {
            self.ask(alarm, due);
        }
        if overdue_at < NEVER && !self.is_watched(overdue_at) {
            self.find_watcher(poller, overdue_at);
        }
    }

    /// A job *dozes* once nothing has been offered for an interval: it sleeps until a start is overdue.
    #[inline]
    fn plan_check(&mut self, id: Id, interval: Nanos, overdue_at: Nanos) {
        let (now, job) = (self.clock.now(), &mut self.queue[id]);
        let dozes = now - job.queued_at.max(self.watch.last_offer_at) >= interval;
        let check_at = now.saturating_add(interval);
        job.check_at = check_at.max(if dozes { overdue_at } else { 0 });
        self.watch.latest_check = self.watch.latest_check.max(job.check_at);
    }

    /// Whether the watcher will poll in time. A second's slack saves most wakes of a new one.
    #[inline]
    fn is_watched(&self, overdue_at: Nanos) -> bool {
        self.watch.watcher.is_some_and(|(id, check_at)| {
            let is_alarm = self.stall.due.is_some_and(|it| it.1 == id);
            let is_lost = check_at.saturating_add(self.lateness.grace()) < self.clock.now();
            check_at <= overdue_at.saturating_add(GRACE) && !is_alarm && !is_lost
        })
    }

    fn find_watcher(&mut self, poller: Option<Id>, overdue_at: Nanos) {
        let can_watch = |&id: &Id| {
            let (job, alarm) = (&self.queue[id], self.stall.due.map(|it| it.1));
            let is_awake = job.waker.is_none() && poller != Some(id);
            job.state() == State::Queued && alarm != Some(id) && !is_awake
        };
        // The job that was polled last is the likeliest to be polled again.
        let newest = self.queue.newest_first().take(WATCHER_SEARCH);
        let oldest = self.queue.waiting().take(WATCHER_SEARCH);
        let Some(id) = poller
            .into_iter()
            .chain(newest)
            .chain(oldest)
            .find(can_watch)
        else {
            return;
        };
        self.watch.watcher = Some((id, self.queue[id].check_at));
        if !self.is_watched(overdue_at) {
            self.ask(id, overdue_at);
            self.watch.watcher = Some((id, overdue_at));
        }
    }

    /// Sees to it that the job polls by `check_at`.
    #[inline]
    fn ask(&mut self, id: Id, check_at: Nanos) {
        if self.queue[id].check_at > check_at {
            self.queue[id].check_at = check_at;
            self.wake(id);
        }
    }

    fn begin_roll_call(&mut self) {
        self.queue.begin_roll_call();
        self.watch.latest_check = 0;
    }

    fn go_on_with_roll_call(&mut self) {
        for _ in 0..BATCH {
            let Some(id) = self.queue.call_next() else {
                return;
            };
            self.wake(id);
        }
    }

    /// An offer has expired. If more jobs are unpolled, a roll call shows them all up together, where
    /// each would otherwise hold the queue for a second.
    pub(super) fn suspect_more_unpolled(&mut self) {
        let now = self.clock.now();
        if now >= self.watch.next_roll_call_at {
            let pause = self.bounds.queued() as Nanos * (SECOND / ROLL_CALL_WAKES_PER_SECOND);
            self.watch.next_roll_call_at = now.saturating_add(pause.max(10 * GRACE));
            self.begin_roll_call();
        }
    }
}
