//! Which jobs may pass those that wait ahead of them.

use alloc::vec::Vec;

use super::bounds::Bounds;
use super::lack::Lack;
use crate::limiter::demand::{Charges, Demand, QuotaId};
use crate::rate::time::Nanos;

#[derive(Debug, PartialEq)]
pub(crate) enum Turn {
    Go,
    /// It waits, and those behind it may pass.
    Wait(Lack),
    /// It may not pass one that waits ahead of it.
    Behind,
    /// It waits, and so do all behind it.
    Stop(Lack),
}

/// Judges jobs in their order against one [`Bounds`].
///
/// A job passes one that waits for a quota of which it is charged nothing. It must not use up
/// another quota that the waiting job needs, or two kinds of job could keep that one out for ever.
#[derive(Default)]
pub(crate) struct Line {
    waiting: Vec<(Charges, QuotaId, Nanos)>,
}

impl Line {
    #[inline]
    pub(crate) fn judge(&mut self, bounds: &Bounds, demand: &Demand, now: Nanos) -> Turn {
        let passing = &demand.charges;
        let may_not_pass = |(waiting, quota, due): &(Charges, QuotaId, Nanos)| {
            passing.get(*quota) > 0 || bounds.quotas.delays(passing, waiting, *due, now)
        };
        if self.waiting.iter().any(may_not_pass) {
            return Turn::Behind;
        }
        match bounds.lack(demand, now) {
            None => Turn::Go,
            Some(lack @ Lack::Tokens { quota, due, .. }) => {
                self.waiting.push((passing.clone(), quota, due));
                Turn::Wait(lack)
            }
            Some(lack @ Lack::Yield { .. }) => Turn::Wait(lack),
            Some(lack) => Turn::Stop(lack),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Rate;
    use crate::limiter::limits::Limits;
    use crate::rate::time::SECOND;

    fn job(mail: u32, search: u32) -> Demand {
        let mut demand = Demand::default();
        demand.charges.set(QuotaId::of("mail"), mail);
        demand.charges.set(QuotaId::of("search"), search);
        demand
    }

    /// The turns of `jobs`, so many seconds after the minute's one mail was sent.
    fn turns<const N: usize>(seconds: u64, jobs: [Demand; N]) -> [Turn; N] {
        let mut limits = Limits::default();
        limits.add_quota("mail", Rate::per_minute(1));
        limits.add_quota("search", Rate::per_minute(6));
        let (mut bounds, mut line) = (Bounds::new(&limits), Line::default());
        bounds.start(&job(1, 0), 0);
        jobs.map(|job| line.judge(&bounds, &job, seconds * SECOND))
    }

    #[test]
    fn only_a_job_that_is_charged_nothing_of_the_short_quota_passes() {
        let [first, others @ ..] = turns(1, [job(1, 1), job(1, 0), job(0, 1)]);
        assert!(matches!(first, Turn::Wait(lack) if lack.ends_at(SECOND) == 60 * SECOND));
        assert_eq!(others, [Turn::Behind, Turn::Go]);
    }

    #[test]
    fn it_does_not_pass_if_that_would_delay_the_other() {
        assert_eq!(turns(50, [job(1, 1), job(0, 1)])[1], Turn::Go);
        assert_eq!(turns(51, [job(1, 1), job(0, 1)])[1], Turn::Behind);
        assert_eq!(turns(51, [job(1, 0), job(0, 1)])[1], Turn::Go);
    }

    #[test]
    fn none_passes_a_job_that_lacks_slots_while_an_offer_has_its_tokens() {
        let mut limits = Limits {
            limit: Some(2),
            ..Limits::default()
        };
        limits.add_quota("mail", Rate::per_minute(1));
        let (mut bounds, mut heavy) = (Bounds::new(&limits), job(1, 0));
        bounds.offer(&job(1, 0));
        heavy.weight = 2;
        assert_eq!(
            Line::default().judge(&bounds, &heavy, 0),
            Turn::Stop(Lack::Slots)
        );
    }
}
