//! The bounds that are set for a whole limiter, or for a key.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use super::breaker::Breaker;
use super::demand::QuotaId;
use super::fleet;
use crate::Rate;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) limit: Option<usize>,
    pub(crate) max_queue: Option<usize>,
    /// An entry for each period of each quota.
    pub(crate) quotas: Vec<NamedRate>,
    /// In place of `limit`.
    pub(crate) adaptive: Option<RangeInclusive<usize>>,
    pub(crate) retry_budget: Option<f64>,
    pub(crate) breaker: Option<Breaker>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NamedRate {
    pub(crate) name: String,
    pub(crate) id: QuotaId,
    pub(crate) rate: Rate,
}

impl Limits {
    /// Adds a period to the quota `name`, or replaces the rate that has the same period.
    pub(crate) fn add_quota(&mut self, name: &str, rate: Rate) {
        let id = QuotaId::of(name);
        let is_replaced = |old: &NamedRate| old.id == id && old.rate.period() == rate.period();
        self.quotas.retain(|old| !is_replaced(old));
        let name = name.into();
        self.quotas.push(NamedRate { name, id, rate });
    }

    /// The quota `"rate"` always has a name, since it can be set later.
    pub(crate) fn name_of(&self, id: QuotaId) -> Option<&str> {
        let named = self.quotas.iter().find(|quota| quota.id == id);
        let rate = (id == QuotaId::RATE).then_some(QuotaId::RATE_NAME);
        named.map(|quota| &*quota.name).or(rate)
    }

    #[track_caller]
    pub(crate) fn id_of(&self, name: &str) -> QuotaId {
        let id = QuotaId::of(name);
        if self.name_of(id).is_none() {
            self.reject(name);
        }
        id
    }

    #[cold]
    #[track_caller]
    pub(crate) fn reject(&self, name: &str) -> ! {
        let mut names = Vec::from_iter(self.quotas.iter().map(|quota| &*quota.name));
        names.push(QuotaId::RATE_NAME);
        names.sort_unstable();
        names.dedup();
        panic!("there is no quota named {name:?}, only {names:?}");
    }

    /// What a fleet's store needs to know of them.
    pub(crate) fn shared_over(&self, default: &Self) -> fleet::Limits {
        let quota = |it: &NamedRate| fleet::Quota {
            name: it.name.clone(),
            rate: it.rate,
        };
        fleet::Limits {
            limit: self.limit.or(default.limit),
            quotas: self.quotas_over(default).map(quota).collect(),
        }
    }

    /// Its own quotas, and those of `default` whose names it does not use.
    pub(crate) fn quotas_over<'a>(
        &'a self,
        default: &'a Self,
    ) -> impl Iterator<Item = &'a NamedRate> {
        let is_inherited = |it: &&NamedRate| self.quotas.iter().all(|own| own.id != it.id);
        self.quotas
            .iter()
            .chain(default.quotas.iter().filter(is_inherited))
    }
}

impl From<&fleet::Limits> for Limits {
    fn from(shared: &fleet::Limits) -> Self {
        let mut limits = Self {
            limit: shared.limit,
            ..Self::default()
        };
        for quota in &shared.quotas {
            limits.add_quota(&quota.name, quota.rate);
        }
        limits
    }
}
