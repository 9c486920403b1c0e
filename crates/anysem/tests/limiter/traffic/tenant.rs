//! The ways in which callers submit work.

use std::time::Duration;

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
        }
    }

    pub(crate) const fn holding(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }
}
