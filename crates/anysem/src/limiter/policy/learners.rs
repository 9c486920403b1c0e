//! The policies that learn from every attempt, and that few limiters have.

use alloc::boxed::Box;

use super::adaptive::AdaptiveLimit;
use super::budget::RetryBudget;
use super::circuit::Circuit;
use super::ending::{Ending, Start};
use super::fleet_view::FleetView;
use super::lack::Lack;
use crate::limiter::demand::Demand;
use crate::limiter::limits::Limits;
use crate::rate::time::Nanos;

#[derive(Default)]
pub(super) struct Learners {
    pub(super) adaptive: Option<Box<AdaptiveLimit>>,
    pub(super) budget: Option<RetryBudget>,
    pub(super) circuit: Option<Circuit>,
    pub(super) fleet_view: Option<Box<FleetView>>,
}

impl Learners {
    pub(super) fn new(limits: &Limits) -> Option<Box<Self>> {
        let has_any =
            limits.adaptive.is_some() || limits.retry_budget.is_some() || limits.breaker.is_some();
        has_any.then(|| {
            Box::new(Self {
                adaptive: limits
                    .adaptive
                    .clone()
                    .map(AdaptiveLimit::new)
                    .map(Box::new),
                budget: limits.retry_budget.map(RetryBudget::new),
                circuit: limits.breaker.map(Circuit::new),
                fleet_view: None,
            })
        })
    }

    pub(super) fn lack(&self, demand: &Demand, offered: usize, now: Nanos) -> Option<Lack> {
        let spacing = self.adaptive.as_ref().and_then(|it| it.lack(offered, now));
        spacing.or_else(|| self.circuit.as_ref()?.lack(demand, offered, now))
    }

    pub(super) fn start(&mut self, now: Nanos) {
        self.adaptive.iter_mut().for_each(|it| it.start(now));
        self.circuit.iter_mut().for_each(|it| it.start(now));
    }

    /// Returns the limit, if it is adaptive.
    pub(super) fn learn(
        &mut self,
        demand: &Demand,
        start: &Start,
        ending: &Ending<'_>,
        load: usize,
    ) -> Option<usize> {
        if let (Some(budget), None) = (&mut self.budget, start.last_failed_at) {
            budget.deposit(ending.now);
        }
        self.circuit
            .iter_mut()
            .for_each(|it| it.learn(start, ending));
        Some(self.adaptive.as_mut()?.learn(demand, start, ending, load))
    }

    pub(super) fn forgotten_at(&self) -> Nanos {
        let of_budget = self.budget.as_ref().map(RetryBudget::forgotten_at);
        of_budget
            .max(self.circuit.as_ref().map(Circuit::forgotten_at))
            .max(self.fleet_view.as_deref().map(FleetView::forgotten_at))
            .unwrap_or(0)
    }
}
