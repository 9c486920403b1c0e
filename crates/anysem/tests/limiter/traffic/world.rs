//! Tenants and a limiter on the virtual clock, under an executor that may be late.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use anysem::limiter::{Builder, Feedback};
use anysem::{Error, Limiter, Timer, timeout};
use anysem_testkit::{Clock, Executor, ms};
use fastrand::Rng;
use futures_util::{StreamExt, stream};

use super::server::{Refused, Server};
use super::tenant::{Fault, Habit, Tenant};

/// How long a woken task waits for its poll.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lateness {
    Always(Duration),
    UpTo(Duration),
}

pub(crate) const PROMPT: Lateness = Lateness::Always(Duration::ZERO);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    pub(crate) tenant: usize,
    pub(crate) began: Duration,
    /// `Duration::MAX` while it runs.
    pub(crate) ended: Duration,
    pub(crate) was_served: bool,
}

pub(crate) struct World {
    executor: Executor,
    pub(crate) clock: Clock,
    pub(crate) limiter: Limiter,
    pub(crate) server: Server,
    pub(crate) tenants: Vec<Tenant>,
    lateness: Lateness,
    rng: RefCell<Rng>,
    /// In the order of their starts.
    pub(crate) attempts: RefCell<Vec<Attempt>>,
    /// Of the single calls that have ended, with their queueing and retries.
    pub(crate) longest_call: Cell<Duration>,
}

/// Notes the end of an attempt, however it ends.
struct Running<'a>(&'a World, usize);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.attempts.borrow_mut()[self.1].ended = self.0.clock.now();
    }
}

fn report_refusal(outcome: &Result<(), Error<Refused>>, feedback: &mut Feedback) {
    match outcome {
        Err(Error::Job(Refused(Some(wait)))) => feedback.throttled(*wait),
        Err(Error::Job(Refused(None))) => feedback.overloaded(),
        _ => {}
    }
}

impl World {
    pub(crate) fn new(
        seed: u64,
        lateness: Lateness,
        policies: impl FnOnce(Builder) -> Builder,
        tenants: &[Tenant],
    ) -> Rc<Self> {
        let executor = Executor::new();
        let world = Rc::new(Self {
            clock: executor.clock(),
            limiter: policies(Limiter::builder(executor.clock())).build(),
            server: Server::new(executor.clock(), seed),
            executor,
            tenants: tenants.to_vec(),
            lateness,
            rng: RefCell::new(Rng::with_seed(seed)),
            attempts: RefCell::default(),
            longest_call: Cell::default(),
        });
        (0..tenants.len()).for_each(|tenant| world.begin(tenant));
        world
    }

    pub(crate) fn run_until(&self, time: Duration) {
        self.executor
            .block_on(self.clock.sleep(time - self.clock.now()));
    }

    /// Starts a task that the executor polls late.
    fn spawn(self: &Rc<Self>, task: impl AsyncFnOnce(Rc<Self>) + 'static) {
        let world = Rc::clone(self);
        let lateness = move || match world.lateness {
            Lateness::Always(time) => time,
            Lateness::UpTo(time) => time.mul_f64(world.rng.borrow_mut().f64()),
        };
        let task = self.clock.polling_late(lateness, task(Rc::clone(self)));
        self.executor.spawn_local(task).detach();
    }

    fn begin(self: &Rc<Self>, tenant: usize) {
        match self.tenants[tenant].habit {
            Habit::Loops(callers) => (0..callers).for_each(|_| {
                self.spawn(async move |world| {
                    loop {
                        world.call(tenant, 0).await;
                    }
                });
            }),
            Habit::Random(per_second) => self.arrive_at_random(tenant, per_second, 0),
            Habit::Visits(per_second) => self.arrive_at_random(tenant, per_second, 1),
            Habit::Map => self.spawn(async move |world| {
                let map = world.limiter.map(0.., |_: u64, _| world.attempt(tenant));
                with_options!(map, world.tenants[tenant], (tenant, 0u64)).await;
            }),
            Habit::Stream => self.spawn(async move |world| {
                let attempt = |(), _| world.attempt(tenant);
                let stream = world.limiter.stream_unordered(stream::repeat(()), attempt);
                with_options!(stream, world.tenants[tenant], (tenant, 0u64))
                    .count()
                    .await;
            }),
        }
    }

    /// Requests come on time, however late the executor is.
    fn arrive_at_random(self: &Rc<Self>, tenant: usize, per_second: f64, key_step: u64) {
        let world = Rc::clone(self);
        let arrivals = async move {
            for call in 0.. {
                let gap = -(1.0 - world.rng.borrow_mut().f64()).ln() / per_second;
                world.clock.sleep(Duration::from_secs_f64(gap)).await;
                world.spawn(async move |world| world.call(tenant, call * key_step).await);
            }
        };
        self.executor.spawn_local(arrivals).detach();
    }

    async fn call(&self, tenant: usize, key: u64) {
        let run = self.limiter.run(|_| self.attempt(tenant));
        let run = with_options!(run, self.tenants[tenant], (tenant, key));
        let patience = self.tenants[tenant].patience;
        let patience = patience.map(|mean| mean.mul_f64(2.0 * self.rng.borrow_mut().f64()));
        let patience = patience.unwrap_or(self.tenants[tenant].hangs_up_after);
        let began = self.clock.now();
        let _ = timeout(&self.clock, patience, run).await;
        let took = self.clock.now() - began;
        self.longest_call.set(took.max(self.longest_call.get()));
    }

    async fn attempt(&self, tenant: usize) -> Result<(), Refused> {
        let (began, ended) = (self.clock.now(), Duration::MAX);
        let running = Running(self, self.attempts.borrow().len());
        self.attempts.borrow_mut().push(Attempt {
            tenant,
            began,
            ended,
            was_served: false,
        });
        let hold = self.tenants[tenant]
            .hold
            .mul_f64(0.5 + self.rng.borrow_mut().f64());
        let strikes = |&(share, _): &(f64, Fault)| self.rng.borrow_mut().f64() < share;
        match self.tenants[tenant].fault.filter(strikes) {
            Some((_, Fault::Hang)) => pending().await,
            None if self.server.admits() => self.server.work(hold).await,
            Some((_, Fault::Refusal)) | None => {
                self.clock.sleep(ms(5)).await;
                return Err(Refused(self.server.retry_after.get()));
            }
        }
        self.attempts.borrow_mut()[running.1].was_served = true;
        Ok(())
    }

    /// Runs until `to`, and gives how many of each tenant's calls a second were served since `from`.
    pub(crate) fn served(&self, from: Duration, to: Duration) -> Vec<f64> {
        self.sum_each_second(from, to, |attempt, _| {
            f64::from(attempt.was_served && (from..to).contains(&attempt.ended))
        })
    }

    /// Runs until `to`, and gives each tenant's mean number of slots since `from`.
    pub(crate) fn slots(&self, from: Duration, to: Duration) -> Vec<f64> {
        self.sum_each_second(from, to, |attempt, tenant| {
            let held = attempt
                .ended
                .min(to)
                .saturating_sub(attempt.began.max(from));
            held.as_secs_f64() * tenant.weight as f64
        })
    }

    /// The same for its tokens a second.
    pub(crate) fn tokens(&self, from: Duration, to: Duration) -> Vec<f64> {
        self.sum_each_second(from, to, |attempt, tenant| {
            f64::from(tenant.cost * u32::from((from..to).contains(&attempt.began)))
        })
    }

    fn sum_each_second(
        &self,
        from: Duration,
        to: Duration,
        amount: impl Fn(&Attempt, &Tenant) -> f64,
    ) -> Vec<f64> {
        self.run_until(to);
        let mut sums = vec![0.0; self.tenants.len()];
        for attempt in self.attempts.borrow().iter() {
            let amount = amount(attempt, &self.tenants[attempt.tenant]);
            sums[attempt.tenant] += amount / (to - from).as_secs_f64();
        }
        sums
    }

    /// The most tokens that any stretch of one `period` has held.
    pub(crate) fn fullest_window(&self, period: Duration) -> u64 {
        let attempts = self.attempts.borrow();
        let cost = |attempt: &Attempt| u64::from(self.tenants[attempt.tenant].cost);
        let (mut oldest, mut held) = (0, 0);
        let held_at = attempts.iter().map(|attempt| {
            held += cost(attempt);
            while attempts[oldest].began + period <= attempt.began {
                (held, oldest) = (held - cost(&attempts[oldest]), oldest + 1);
            }
            held
        });
        held_at.max().unwrap_or(0)
    }

    /// The most slots that were in use at once.
    pub(crate) fn most_slots(&self) -> usize {
        let attempts = self.attempts.borrow();
        let mut changes = Vec::from_iter(attempts.iter().flat_map(|attempt| {
            let weight = self.tenants[attempt.tenant].weight as isize;
            [(attempt.began, weight), (attempt.ended, -weight)]
        }));
        changes.sort();
        let in_use = changes.iter().scan(0, |sum, change| {
            *sum += change.1;
            Some(*sum as usize)
        });
        in_use.max().unwrap_or(0)
    }
}
