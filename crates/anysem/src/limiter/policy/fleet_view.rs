//! What a fleet's store has last said about the limiter, or about one key.

use alloc::vec::Vec;
use core::time::Duration;

use super::lack::Lack;
use super::period::Allowance;
use crate::limiter::demand::{Charges, QuotaId};
use crate::rate::time::{Nanos, SECOND};

/// A denial.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    /// What is short, with the charge that was denied. `None` stands for slots.
    pub(crate) tokens: Option<(QuotaId, u32)>,
    /// When the tokens are expected, and the soonest that they could come.
    pub(crate) due: Nanos,
    pub(crate) not_before: Nanos,
    /// When the store is to be asked again.
    pub(crate) until: Nanos,
}

impl Hold {
    fn quota(&self) -> Option<QuotaId> {
        self.tokens.map(|it| it.0)
    }

    fn concerns(&self, charges: &Charges) -> bool {
        self.quota().is_none_or(|quota| charges.get(quota) > 0)
    }
}

pub(crate) struct Count {
    pub(crate) quota: QuotaId,
    pub(crate) period: Duration,
    pub(crate) tokens: u64,
    pub(crate) more_at: Nanos,
}

#[derive(Default)]
pub(crate) struct FleetView {
    /// One that has been lifted stays until a grant, to explain refusals.
    holds: Vec<Hold>,
    pub(crate) counts: Vec<Count>,
    /// The store keeps a turn for this process.
    pub(crate) is_waiting: bool,
    pub(crate) answered_at: Nanos,
}

impl FleetView {
    pub(crate) fn deny(&mut self, hold: Hold) {
        self.holds.retain(|it| it.quota() != hold.quota());
        self.holds.push(hold);
    }

    pub(crate) fn grant(&mut self, charges: &Charges) {
        self.holds.retain(|it| !it.concerns(charges));
        self.is_waiting &= !self.holds.is_empty();
    }

    pub(crate) fn lift(&mut self) {
        self.holds.iter_mut().for_each(|it| it.until = 0);
    }

    pub(crate) fn holds(&self, charges: &Charges) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(|it| it.concerns(charges))
    }

    pub(crate) fn is_held(&self, now: Nanos) -> bool {
        self.holds.iter().any(|it| it.until > now)
    }

    pub(super) fn lack(&self, charges: &Charges, now: Nanos) -> Option<Lack> {
        let in_force = self.holds(charges).filter(|it| it.until > now);
        let hold = in_force.max_by_key(|it| (it.tokens.is_none(), it.until))?;
        Some(match hold.quota() {
            None => Lack::FleetSlots { until: hold.until },
            Some(quota) => Lack::Tokens {
                quota,
                period: None,
                due: hold.until,
                has_slots: true,
            },
        })
    }

    pub(super) fn not_before(&self, charges: &Charges, now: Nanos) -> Nanos {
        let covers = |(quota, denied)| charges.get(quota) >= denied;
        let in_force = self
            .holds
            .iter()
            .filter(|it| it.until > now && it.tokens.is_some_and(covers));
        in_force.map(|it| it.not_before).max().unwrap_or(0)
    }

    /// Puts the fleet's count in place of this process's.
    pub(super) fn correct(&self, mut own: Allowance, now: Nanos) -> Allowance {
        let is_it = |it: &&Count| (it.quota, it.period) == (own.quota, own.rate.period());
        if let Some(count) = self.counts.iter().find(is_it) {
            (own.tokens, own.more_in) = (count.tokens, count.more_at.saturating_sub(now));
        }
        own
    }

    /// A refusal is explained just after the answer.
    pub(crate) fn forgotten_at(&self) -> Nanos {
        self.answered_at.saturating_add(SECOND)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn charges(mail: u32, search: u32) -> Charges {
        let mut charges = Charges::default();
        charges.set(QuotaId::of("mail"), mail);
        charges.set(QuotaId::of("search"), search);
        charges
    }

    fn denials(of: &[(&str, Nanos)]) -> FleetView {
        let mut view = FleetView::default();
        for &(name, until) in of {
            let tokens = Some((QuotaId::of(name), 5));
            view.deny(Hold {
                tokens,
                due: until,
                not_before: until,
                until,
            });
        }
        view
    }

    #[test]
    fn the_last_denial_of_each_quota_holds_and_says_nothing_of_cheaper_jobs() {
        let view = denials(&[("mail", 90), ("search", 20), ("mail", 10)]);
        let soonest = [(5, 0, 0), (5, 5, 0), (4, 4, 0), (5, 0, 10)]
            .map(|(mail, search, now)| view.not_before(&charges(mail, search), now));
        assert_eq!(soonest, [10, 20, 0, 0]);
        assert_eq!([19, 20].map(|now| view.is_held(now)), [true, false]);
    }

    #[test]
    fn a_grant_ends_the_denials_of_its_quotas_and_the_last_ends_the_turn() {
        let mut view = denials(&[("mail", 10), ("search", 10)]);
        view.is_waiting = true;
        for (granted, is_left) in [(charges(1, 0), true), (charges(0, 1), false)] {
            view.grant(&granted);
            assert_eq!(view.lack(&granted, 0), None);
            assert_eq!([view.is_held(0), view.is_waiting], [is_left; 2]);
        }
    }
}
