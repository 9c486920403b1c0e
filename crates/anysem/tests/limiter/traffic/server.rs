//! What the attempts meet. Until a test says otherwise, it serves any number of them at once.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anysem::{Pool, Timer};
use anysem_testkit::Clock;
use fastrand::Rng;

/// A 429, with its Retry-After.
#[derive(Debug)]
pub(crate) struct Refused(pub(crate) Option<Duration>);

/// How a server counts the calls that it allows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Allowance {
    Any,
    /// This share of them, at random.
    Share(f64),
    /// As many at once as it has workers.
    NoQueue,
    /// So many in each second of the clock.
    Window(f64),
    /// A bucket of the second number, which gains the first each second.
    Bucket(f64, f64),
}

pub(crate) struct Server {
    clock: Clock,
    rng: RefCell<Rng>,
    /// Calls queue for them.
    pub(crate) workers: Pool,
    pub(crate) allowance: Cell<Allowance>,
    pub(crate) retry_after: Cell<Option<Duration>>,
    /// Its calls take so many times as long as their tenants say.
    pub(crate) slowness: Cell<f64>,
    /// What was spent of the allowance when it was last asked.
    spent: Cell<(f64, Duration)>,
}

impl Server {
    pub(crate) fn new(clock: Clock, seed: u64) -> Self {
        Self {
            clock,
            rng: RefCell::new(Rng::with_seed(!seed)),
            workers: Pool::new(Pool::MAX_LIMIT),
            allowance: Cell::new(Allowance::Any),
            retry_after: Cell::default(),
            slowness: Cell::new(1.0),
            spent: Cell::default(),
        }
    }

    pub(crate) fn admits(&self) -> bool {
        let (now, (spent, then)) = (self.clock.now(), self.spent.get());
        let (spent, most) = match self.allowance.get() {
            Allowance::Any => return true,
            Allowance::Share(share) => return self.rng.borrow_mut().f64() < share,
            Allowance::NoQueue => return self.workers.running() < self.workers.limit(),
            Allowance::Window(most) if now.as_secs() == then.as_secs() => (spent, most),
            Allowance::Window(most) => (0.0, most),
            Allowance::Bucket(rate, most) => {
                ((spent - rate * (now - then).as_secs_f64()).max(0.0), most)
            }
        };
        let admits = spent + 1.0 <= most;
        self.spent.set((spent + f64::from(admits), now));
        admits
    }

    pub(crate) async fn work(&self, time: Duration) {
        let work = async { self.clock.sleep(time.mul_f64(self.slowness.get())).await };
        self.workers.run(work).await;
    }
}
