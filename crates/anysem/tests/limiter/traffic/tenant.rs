//! The ways in which callers submit work.

use std::time::Duration;

use anysem::Rate;
use anysem_testkit::ms;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Habit {
    /// So many callers, each of which calls again as soon as it has its answer.
    Loops(usize),
    /// So many calls a second, at random moments.
    Random(f64),
    /// The same, but each under a key that never comes again.
    Visits(f64),
    Map,
    Stream,
}

/// What befalls an attempt whatever the load. It takes no worker.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Hang,
    Refusal,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tenant {
    pub(crate) habit: Habit,
    pub(crate) share: u32,
    pub(crate) priority: i8,
    /// The mean length of its jobs, which vary by half.
    pub(crate) hold: Duration,
    pub(crate) weight: usize,
    pub(crate) cost: u32,
    /// The mean time after which a caller who has no answer hangs up.
    pub(crate) patience: Option<Duration>,
    /// The same, but exactly.
    pub(crate) hangs_up_after: Duration,
    /// With the share of its attempts that it befalls.
    pub(crate) fault: Option<(f64, Fault)>,
    /// Its key's own limit and rate.
    pub(crate) plan: Option<(usize, Rate)>,
}

impl Tenant {
    pub(crate) const fn new(habit: Habit) -> Self {
        Self {
            habit,
            share: 1,
            priority: 0,
            hold: ms(100),
            weight: 1,
            cost: 1,
            patience: None,
            hangs_up_after: Duration::MAX,
            fault: None,
            plan: None,
        }
    }

    pub(crate) const fn holding(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    pub(crate) const fn failing(self, share: f64, fault: Fault) -> Self {
        let fault = Some((share, fault));
        Self { fault, ..self }
    }
}
