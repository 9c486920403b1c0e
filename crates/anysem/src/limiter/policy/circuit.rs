//! The state of one key's [`Breaker`].

use super::ending::{Ending, Start};
use super::lack::Lack;
use crate::limiter::breaker::Breaker;
use crate::limiter::demand::Demand;
use crate::limiter::error::Error;
use crate::limiter::feedback::Load;
use crate::limiter::stats::Outcome;
use crate::rate::time::{NEVER, Nanos, SECOND, nanos};

/// After this long without an attempt, nothing is known about the server any more.
const MEMORY: Nanos = 300 * SECOND;

/// A job that has failed as a probe is let through this much later than one that has not. So a job
/// that always fails cannot be every probe, whatever its priority.
const FAILED_PROBE_DELAY: Nanos = SECOND;

pub(crate) struct Circuit {
    settings: Breaker,
    /// A bit for each attempt that has ended, the newest lowest, which is set if it failed.
    history: u64,
    /// The same in the order of their starts. Failures often end sooner than successes, so in
    /// `history` an outage begins mixed with successes from before it.
    history_by_start: u128,
    pub(crate) starts: u32,
    closed_at: Nanos,
    last_failure_at: Nanos,
    open: Option<Open>,
}

#[derive(Clone, Copy)]
struct Open {
    since: Nanos,
    /// The attempts from this number on are probes.
    first_probe: u64,
    wait: Nanos,
    next_probe_at: Nanos,
}

impl Circuit {
    pub(super) fn new(settings: Breaker) -> Self {
        Self {
            settings,
            history: 0,
            history_by_start: 0,
            starts: 0,
            closed_at: 0,
            last_failure_at: 0,
            open: None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    fn open_at(&self, now: Nanos) -> Option<Open> {
        self.open.filter(|_| now < self.forgotten_at())
    }

    fn holds_until(&self, open: Open) -> Nanos {
        open.since.saturating_add(nanos(self.settings.holds_for))
    }

    /// When the next probe may go, or 0 if it is closed.
    #[cfg(feature = "http")]
    pub(super) fn next_probe_at(&self) -> Nanos {
        self.open.map_or(0, |open| open.next_probe_at)
    }

    /// Fails if a job may not even wait.
    pub(super) fn check(&self, now: Nanos) -> Result<(), Error> {
        let refusing = self.open.filter(|open| self.holds_until(*open) <= now);
        match refusing.filter(|open| now < open.next_probe_at) {
            Some(_) => Err(Error::BreakerOpen),
            None => Ok(()),
        }
    }

    /// What holds the job back, while `offered` slots of its key are on offer.
    pub(super) fn lack(&self, demand: &Demand, offered: usize, now: Nanos) -> Option<Lack> {
        let until = self.open_at(now)?.next_probe_at;
        if offered > 0 || until > now {
            let until = if offered > 0 { NEVER } else { until };
            return Some(Lack::Pause { until });
        }
        let until = until.saturating_add(FAILED_PROBE_DELAY);
        (demand.has_failed_probe && until > now).then_some(Lack::Yield { until })
    }

    pub(super) fn start(&mut self, now: Nanos) {
        self.forget_if_stale(now);
        self.starts = self.starts.wrapping_add(1);
        self.history_by_start <<= 1;
        // A probe that never ends must not keep it open.
        if let Some(open) = &mut self.open {
            open.next_probe_at = now.saturating_add(nanos(self.settings.max_wait));
        }
    }

    fn forget_if_stale(&mut self, now: Nanos) {
        if now >= self.forgotten_at() {
            self.close();
        }
    }

    fn close(&mut self) {
        (self.history, self.history_by_start, self.open) = (0, 0, None);
    }

    pub(super) fn learn(&mut self, start: &Start, ending: &Ending<'_>) {
        let (now, has_failed) = (ending.now, has_failed(ending));
        let max_wait = nanos(self.settings.max_wait);
        match (self.open, has_failed) {
            (Some(open), _) if start.number < open.first_probe => {}
            (Some(open), None) => self.wait_for_probe(open, 0, now),
            (Some(_), Some(false)) => {
                self.close();
                self.closed_at = now;
            }
            (Some(mut open), Some(true)) => {
                open.wait = open.wait.saturating_mul(2).min(max_wait);
                self.wait_for_probe(open, open.wait, now);
            }
            (None, None) => {}
            (None, Some(false)) => self.history <<= 1,
            // It began during the last outage, or its job has been counted since.
            (None, Some(true))
                if start.at < self.closed_at || start.last_failed_at > Some(self.closed_at) => {}
            (None, Some(true)) => {
                (self.history, self.last_failure_at) = (self.history << 1 | 1, now);
                let later_starts = self.starts.wrapping_sub(start.number_in_key);
                self.history_by_start |= 1u128.checked_shl(later_starts).unwrap_or(0);
                let up_to_it = self.history_by_start.checked_shr(later_starts).unwrap_or(0);
                let failures = self
                    .failures_in(self.history)
                    .max(self.failures_in(up_to_it as u64));
                if failures >= self.settings.failures {
                    let wait = nanos(self.settings.first_wait).min(max_wait);
                    let open = Open {
                        since: now,
                        first_probe: ending.next_number,
                        wait,
                        next_probe_at: now,
                    };
                    self.wait_for_probe(open, wait, now);
                }
            }
        }
    }

    fn failures_in(&self, history: u64) -> u32 {
        (history << (u64::BITS - self.settings.window)).count_ones()
    }

    /// The jobs that it holds learn of its end from a probe.
    fn wait_for_probe(&mut self, mut open: Open, wait: Nanos, now: Nanos) {
        let end_of_hold = Some(self.holds_until(open)).filter(|end| *end > now);
        open.next_probe_at = now.saturating_add(wait).min(end_of_hold.unwrap_or(NEVER));
        self.open = Some(open);
    }

    /// Whether an attempt that fails `now` is lost to an outage, and costs its job no retry.
    pub(crate) fn holds(&self, start: &Start, now: Nanos) -> bool {
        let outlasted_one = start.at < self.closed_at && !self.settings.holds_for.is_zero();
        self.open
            .map_or(outlasted_one, |open| now < self.holds_until(open))
    }

    /// Whether it may be about to hold: more and more jobs have failed, and none has succeeded,
    /// since the last failure of this one. That job must not be lost in the meantime.
    pub(crate) fn may_soon_hold(&self, start: &Start) -> bool {
        !self.settings.holds_for.is_zero()
            && !self.is_open()
            && self.history.trailing_ones() >= 2
            && Some(self.last_failure_at) > start.last_failed_at
    }

    pub(super) fn forgotten_at(&self) -> Nanos {
        match self.open {
            Some(open) => open.next_probe_at.saturating_add(MEMORY),
            None if self.failures_in(self.history) > 0 => {
                self.last_failure_at.saturating_add(MEMORY)
            }
            None => 0,
        }
    }
}

/// `None` if the attempt says nothing about the server's health.
fn has_failed(ending: &Ending<'_>) -> Option<bool> {
    let report = ending.report;
    match (report.load, ending.outcome) {
        _ if report.throttled.is_some() => None,
        (Some(Load::Ignored | Load::Hurried), _) | (_, Outcome::Cancelled) => None,
        (Some(Load::Overloaded), _) | (_, Outcome::Error(_)) => Some(true),
        (None, outcome) => Some(outcome == Outcome::Failed && !report.is_permanent),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use core::time::Duration;

    use super::*;
    use crate::limiter::feedback::Report;

    const HOLD: Breaker = Breaker::hold(Duration::from_secs(60));

    fn end(circuit: &mut Circuit, outcome: Outcome, now: Nanos) {
        circuit.start(now);
        let start = Start {
            at: now,
            number_in_key: circuit.starts,
            ..Start::default()
        };
        circuit.learn(&start, &Ending::of(outcome, &Report::default(), now));
    }

    fn opened(settings: Breaker) -> Circuit {
        let mut circuit = Circuit::new(settings.opens_at(1, 1));
        end(&mut circuit, Outcome::Failed, 0);
        circuit
    }

    fn next_probe(circuit: &Circuit, now: Nanos) -> Nanos {
        let lack = circuit.lack(&Demand::default(), 0, now);
        lack.map_or(now, |lack| lack.ends_at(now))
    }

    #[test]
    fn it_opens_at_so_many_failures_within_its_window() {
        for (successes_between, opens) in [(2, true), (3, false)] {
            let mut circuit = Circuit::new(Breaker::refuse().opens_at(2, 4));
            end(&mut circuit, Outcome::Failed, 1);
            (0..successes_between).for_each(|_| end(&mut circuit, Outcome::Succeeded, 1));
            end(&mut circuit, Outcome::Failed, 1);
            assert_eq!(circuit.check(1).is_err(), opens);
        }
    }

    #[test]
    fn the_wait_doubles_up_to_its_cap_and_a_success_closes_it() {
        let (mut circuit, mut now) = (opened(Breaker::refuse()), 0);
        for wait in [1, 2, 4, 8, 10, 10] {
            assert_eq!(next_probe(&circuit, now), now + wait * SECOND);
            now += wait * SECOND;
            assert!(circuit.check(now - 1).is_err() && circuit.check(now).is_ok());
            end(&mut circuit, Outcome::Failed, now);
        }
        end(&mut circuit, Outcome::Succeeded, now + 10 * SECOND);
        assert!(!circuit.is_open());
    }

    #[test]
    fn a_probe_that_is_dropped_or_never_ends_is_followed_by_another() {
        let mut circuit = opened(Breaker::refuse());
        circuit.start(SECOND);
        assert_eq!(next_probe(&circuit, SECOND), 11 * SECOND);
        end(&mut circuit, Outcome::Cancelled, 2 * SECOND);
        assert_eq!(next_probe(&circuit, 2 * SECOND), 2 * SECOND);
    }

    #[test]
    fn a_hold_ends_in_a_probe_and_a_long_silence_closes_it() {
        let mut circuit = opened(Breaker::hold(Duration::from_secs(2)));
        end(&mut circuit, Outcome::Failed, SECOND);
        assert!(circuit.holds(&Start::default(), SECOND) && circuit.check(SECOND).is_ok());
        assert_eq!(next_probe(&circuit, SECOND), 2 * SECOND);
        end(&mut circuit, Outcome::Failed, 2 * SECOND);
        assert!(
            !circuit.holds(&Start::default(), 2 * SECOND) && circuit.check(2 * SECOND).is_err()
        );
        circuit.start(305 * SECOND);
        assert!(circuit.is_open());
        circuit.start(615 * SECOND);
        assert!(!circuit.is_open());
    }

    #[test]
    fn slow_successes_from_before_an_outage_do_not_keep_it_closed() {
        let mut circuit = Circuit::new(Breaker::refuse().opens_at(3, 3));
        let report = Report::default();
        (0..3).for_each(|_| circuit.start(1));
        for number_in_key in 1..=3 {
            assert!(!circuit.is_open());
            let slow = Start {
                number_in_key,
                ..Start::default()
            };
            circuit.learn(&slow, &Ending::of(Outcome::Succeeded, &report, 1));
            end(&mut circuit, Outcome::Failed, 1);
        }
        assert!(circuit.is_open());
    }

    #[test]
    fn an_attempt_that_outlasts_an_outage_is_lost_to_it_only_under_a_hold() {
        for (settings, second, is_held) in [
            (HOLD, 1, true),
            (HOLD, 2, false),
            (Breaker::refuse(), 1, false),
        ] {
            let mut circuit = opened(settings);
            end(&mut circuit, Outcome::Succeeded, 2 * SECOND);
            let start = Start {
                at: second * SECOND,
                ..Start::default()
            };
            assert_eq!(circuit.holds(&start, 3 * SECOND), is_held);
        }
    }

    #[test]
    fn a_job_is_spared_only_while_others_go_on_failing_towards_a_hold() {
        for (settings, failures, its_last, is_spared) in [
            (HOLD, 2, 1, true),
            (HOLD, 2, 2, false),
            (HOLD, 1, 0, false),
            (HOLD, 3, 1, false),
            (Breaker::refuse(), 2, 1, false),
        ] {
            let mut circuit = Circuit::new(settings.opens_at(3, 3));
            (1..=failures).for_each(|now| end(&mut circuit, Outcome::Failed, now));
            let start = Start {
                last_failed_at: Some(its_last),
                ..Start::default()
            };
            assert_eq!(
                circuit.may_soon_hold(&start),
                is_spared,
                "{failures}, {its_last}"
            );
        }
    }

    #[test]
    fn it_keeps_an_idle_key_only_while_a_failure_counts() {
        let mut circuit = Circuit::new(Breaker::refuse().opens_at(2, 2));
        let is_kept = [Outcome::Failed, Outcome::Succeeded, Outcome::Succeeded].map(|outcome| {
            end(&mut circuit, outcome, 1);
            circuit.forgotten_at() > 1
        });
        assert_eq!(is_kept, [true, true, false]);
    }
}
