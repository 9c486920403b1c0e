//! The adaptive limit. The `adaptive` benchmark checks its goal on many more servers.

use std::cell::{Cell, RefCell};
use std::future::{pending, ready};
use std::ops::RangeInclusive;

use anysem::limiter::Builder;
use anysem::{Error, Limiter, Pool, Rate, Timer};
use anysem_testkit::{Clock, Executor, ms, secs};
use futures_util::future::join_all;
use futures_util::stream::{self, FuturesUnordered, StreamExt};

use crate::support::waiting;

type Reply = Result<(), ()>;

/// In milliseconds, until a test changes it.
const ROUND_TRIP: u64 = 100;

/// Enough for some always to wait.
const FLOOD: usize = 120;

/// A limiter in front of a server with workers behind a queue.
struct Rig {
    executor: Executor,
    clock: Clock,
    limiter: Limiter,
    workers: Pool,
    service_millis: Cell<u64>,
    /// The limit as each attempt ended.
    limits: RefCell<Vec<usize>>,
}

impl Rig {
    fn new(workers: usize) -> Self {
        Self::with(workers, |builder| builder)
    }

    fn with(workers: usize, configure: impl FnOnce(Builder) -> Builder) -> Self {
        let executor = Executor::new();
        let builder = Limiter::builder(executor.clock()).adaptive_limit(1..=100);
        Self {
            clock: executor.clock(),
            executor,
            limiter: configure(builder).build(),
            workers: Pool::new(workers),
            service_millis: Cell::new(ROUND_TRIP),
            limits: RefCell::default(),
        }
    }

    /// One whose limit has had time to find the server's capacity.
    fn settled(workers: usize) -> Self {
        let rig = Self::new(workers);
        rig.flood(100);
        rig
    }

    async fn serve(&self) -> Reply {
        let work = async { self.clock.sleep(ms(self.service_millis.get())).await };
        self.workers.run(work).await;
        self.limits.borrow_mut().push(self.limiter.limit());
        Ok(())
    }

    async fn call(&self) {
        let _ = self.limiter.run(|_| self.serve()).await;
    }

    /// Has `callers` tasks `call` in a loop for so many round trips, then cancels them. Returns
    /// the limits that the server saw meanwhile.
    fn drive(&self, callers: usize, round_trips: u64, call: impl AsyncFn()) -> Limits {
        self.limits.take();
        let caller = |_| async {
            loop {
                call().await;
            }
        };
        let callers = FuturesUnordered::from_iter((0..callers).map(caller));
        let end = self
            .clock
            .sleep(ms(round_trips * self.service_millis.get()));
        self.executor
            .block_on(callers.take_until(end).collect::<()>());
        Limits(self.limits.take())
    }

    fn flood(&self, round_trips: u64) -> Limits {
        self.drive(FLOOD, round_trips, || self.call())
    }
}

struct Limits(Vec<usize>);

impl Limits {
    fn lowest(&self) -> usize {
        *self.0.iter().min().unwrap()
    }

    fn highest(&self) -> usize {
        *self.0.iter().max().unwrap()
    }

    fn median(&self) -> usize {
        *self.0.clone().select_nth_unstable(self.0.len() / 2).1
    }
}

#[track_caller]
fn assert_within(limit: usize, range: RangeInclusive<usize>) {
    assert!(range.contains(&limit), "{limit} is not within {range:?}");
}

#[test]
fn it_starts_at_the_floor_and_follows_the_capacity_both_ways() {
    let rig = Rig::with(20, |builder| builder.adaptive_limit(2..=100));
    assert_eq!(rig.limiter.limit(), 2);
    for workers in [20, 4, 40] {
        rig.workers.set_limit(workers);
        rig.flood(100);
        assert_within(rig.flood(100).median(), workers..=workers * 5 / 4);
        assert_eq!(rig.limiter.stats().limit, rig.limiter.limit());
    }
}

#[test]
fn it_keeps_to_its_range() {
    let rig = Rig::with(1000, |builder| builder.adaptive_limit(6..=9));
    assert_eq!(rig.flood(50).highest(), 9);
    assert_eq!(
        rig.flood(300).lowest(),
        9,
        "with no sign of a queue it does not probe"
    );
    rig.workers.set_limit(1);
    assert_eq!(rig.flood(300).lowest(), 6);
}

#[test]
fn a_slower_service_gets_its_limit_back() {
    let rig = Rig::settled(20);
    rig.service_millis.set(4 * ROUND_TRIP);
    rig.flood(50);
    assert_within(rig.flood(100).median(), 20..=25);
}

#[test]
fn a_quicker_service_does_not_leave_a_queue() {
    let rig = Rig::settled(20);
    rig.service_millis.set(ROUND_TRIP / 4);
    rig.flood(50);
    assert_within(rig.flood(100).median(), 20..=25);
}

#[test]
fn it_falls_when_every_attempt_times_out_and_climbs_back_in_tens_of_round_trips() {
    let rig = Rig::with(40, |builder| builder.attempt_timeout(ms(3 * ROUND_TRIP)));
    assert!(rig.flood(100).median() >= 40);
    let hang = async || {
        let outcome = rig.limiter.run(|_| pending::<Reply>()).await;
        assert_eq!(outcome, Err(Error::TimedOut));
    };
    let before = rig.limiter.limit();
    rig.drive(FLOOD, 4, hang);
    assert_within(rig.limiter.limit(), before / 2..=before / 2 + 1);
    rig.drive(FLOOD, 40, hang);
    assert_eq!(rig.limiter.limit(), 1);
    assert!(rig.flood(40).highest() >= 40);
}

#[test]
fn it_climbs_back_from_a_floor_that_latency_drove_it_to() {
    let rig = Rig::settled(40);
    rig.workers.set_limit(1);
    rig.flood(1000);
    assert_eq!(rig.flood(100).median(), 1);
    rig.workers.set_limit(40);
    assert!(rig.flood(70).highest() >= 40);
}

#[test]
fn refusals_alone_find_the_capacity() {
    let rig = Rig::new(20);
    let refused = Cell::new(0);
    let attempt = async || {
        if rig.workers.running() < 20 {
            return rig.serve().await;
        }
        refused.set(refused.get() + 1);
        rig.clock.sleep(ms(1)).await;
        Err(())
    };
    let call = async || {
        let job = rig.limiter.run(|_| attempt());
        let job = job.feedback(|outcome: &Result<(), _>, feedback| {
            if outcome.is_err() {
                feedback.overloaded();
            }
        });
        let _ = job.await;
    };
    rig.drive(FLOOD, 100, call);
    refused.set(0);
    let served = rig.drive(FLOOD, 100, call).0.len();
    assert_within(served, 1900..=2000);
    assert_within(refused.get(), 1..=served / 25);
}

#[test]
fn an_hour_of_mild_overload_does_not_raise_it() {
    let rig = Rig::new(10);
    rig.service_millis.set(1000);
    rig.flood(200);
    rig.workers.set_limit(8);
    let (early, _, late) = (rig.flood(300), rig.flood(3000), rig.flood(300));
    assert_within(early.median(), 8..=10);
    assert_within(late.median(), 8..=10);
    assert_within(late.highest(), 8..=11);
}

#[test]
fn a_few_very_quick_replies_do_not_collapse_it() {
    for (reply, one_in) in [(Ok(()), 20), (Err(()), 2)] {
        let rig = Rig::settled(20);
        let mut rng = fastrand::Rng::with_seed(1);
        let are_quick = RefCell::new(std::iter::repeat_with(|| rng.u32(..one_in) == 0));
        let limits = rig.drive(FLOOD, 300, async || {
            if are_quick.borrow_mut().next() == Some(true) {
                let _ = rig.limiter.run(|_| ready(reply)).await;
            }
            rig.call().await;
        });
        assert_within(limits.median(), 20..=28);
        // The workers could have served 6,000.
        assert_within(limits.0.len(), 5500..=6000);
    }
}

#[test]
fn attempts_from_before_a_change_do_not_judge_the_new_limit() {
    for are_overloaded in [false, true] {
        let rig = Rig::settled(20);
        rig.limiter.set_limit(100);
        let old = Vec::from_iter((0..100).map(|_| rig.limiter.try_acquire().unwrap()));
        rig.clock.advance(secs(60));
        rig.limiter.set_limit(20);
        for slot in old {
            if are_overloaded {
                slot.feedback(|feedback| feedback.overloaded());
            }
        }
        assert_eq!(rig.limiter.limit(), 20);
        assert_eq!(rig.flood(10).lowest(), 20);
    }
}

#[test]
fn an_acquired_slot_can_report_overload() {
    let rig = Rig::new(20);
    rig.limiter.set_limit(10);
    let mut slots = Vec::from_iter((0..10).map(|_| rig.limiter.try_acquire().unwrap()));
    slots[0].feedback(|feedback| feedback.overloaded());
    slots.clear();
    assert_eq!(rig.limiter.limit(), 9);
}

#[test]
fn ignored_cancelled_and_failed_attempts_move_nothing() {
    let rig = Rig::with(20, |builder| builder.attempt_timeout(secs(1)));
    rig.flood(100);
    rig.limiter.set_limit(20);
    let ignored = async |millis| {
        let job = rig.limiter.run(|_| async {
            rig.clock.sleep(ms(millis)).await;
            Reply::Ok(())
        });
        let _ = job
            .feedback(|_: &Result<(), _>, feedback| feedback.ignore())
            .await;
    };
    // Nobody queues: a caller who hangs up after a long wait would count as demand.
    rig.drive(20, 100, || ignored(900));
    rig.drive(20, 100, || ignored(5000));
    rig.drive(20, 100, async || {
        let job = rig.limiter.run(|_| pending::<Reply>());
        let _ = anysem::timeout(rig.clock.clone(), ms(900), job).await;
    });
    rig.drive(FLOOD, 100, async || {
        let fail = |_| async { rig.serve().await.and(Reply::Err(())) };
        assert_eq!(rig.limiter.run(fail).await, Err(Error::Job(())));
    });
    assert_eq!(rig.limiter.limit(), 20);
}

#[test]
fn it_does_not_grow_while_it_holds_nothing_back() {
    let rig = Rig::new(1000);
    rig.limiter.set_limit(30);
    let limits = rig.drive(3, 2000, || rig.call());
    assert_eq!((limits.lowest(), limits.highest()), (30, 30));
}

#[test]
fn a_job_heavier_than_the_limit_runs_alone_and_only_the_range_makes_it_too_heavy() {
    let rig = Rig::new(20);
    let light = rig.limiter.try_acquire().unwrap();
    let heavy = rig
        .limiter
        .run(|_| ready(Ok::<_, ()>(rig.limiter.running())));
    let heavy = waiting(heavy.weight(100));
    rig.limiter.set_limit(2);
    drop(light);
    assert_eq!(rig.executor.block_on(heavy), Ok(100));
    let too_heavy = rig.limiter.run(|_| rig.serve()).weight(101);
    assert_eq!(rig.executor.block_on(too_heavy), Err(Error::TooHeavy));
}

#[test]
fn it_counts_slots_when_jobs_have_weights() {
    let rig = Rig::with(10, |builder| builder.adaptive_limit(1..=500));
    let call = async || rig.limiter.run(|_| rig.serve()).weight(8).await.unwrap();
    rig.drive(FLOOD, 200, call);
    assert_within(rig.drive(FLOOD, 100, call).median() / 8, 10..=12);
}

#[test]
fn waiting_for_a_quota_or_a_key_is_not_load() {
    // Each lets five calls run at once.
    let bottlenecks: [fn(Builder) -> Builder; 3] = [
        |builder| builder.quota("calls", Rate::per_second(50)),
        |builder| builder.rate_per_key(Rate::per_second(50)),
        |builder| builder.limit_per_key(5),
    ];
    for bottleneck in bottlenecks {
        let rig = Rig::with(1000, bottleneck);
        rig.flood(100);
        let limits = rig.flood(300);
        assert_within(limits.0.len(), 1490..=1500);
        assert_within(limits.lowest(), 5..=16);
        assert_eq!(limits.highest(), limits.lowest());
    }
}

#[test]
fn waiting_for_a_pause_is_not_load() {
    let rig = Rig::settled(20);
    let calls = Cell::new(0);
    let limits = rig.drive(FLOOD, 1000, async || {
        if calls.replace(calls.get() + 1) % 500 == 0 {
            rig.limiter.pause_for(secs(5));
        }
        rig.call().await;
    });
    assert_within(limits.median(), 20..=26);
    assert_within(limits.highest(), 20..=32);
    assert!(
        limits.lowest() >= 9,
        "a probe goes to about half, and nothing lower"
    );
}

#[test]
fn set_limit_is_kept_to_the_range_and_adapting_goes_on_from_it() {
    let rig = Rig::with(20, |builder| builder.adaptive_limit(3..=100));
    rig.flood(100);
    for (asked, granted) in [(1, 3), (7, 7), (1000, 100)] {
        rig.limiter.set_limit(asked);
        assert_eq!(
            (rig.limiter.limit(), rig.limiter.stats().limit),
            (granted, granted)
        );
        rig.flood(100);
        assert_within(rig.flood(100).median(), 20..=25);
    }
}

#[test]
fn a_first_guess_that_is_far_too_high_is_corrected() {
    let rig = Rig::new(5);
    rig.limiter.set_limit(100);
    rig.flood(300);
    assert_within(rig.flood(100).median(), 5..=7);
}

#[test]
fn maps_and_streams_follow_the_limit() {
    for is_map in [true, false] {
        let rig = Rig::new(20);
        let (items, job) = (0..6000, |_, _| rig.serve());
        let results = rig.executor.block_on(async {
            if is_map {
                return rig.limiter.map(items, job).await;
            }
            (rig.limiter.stream_unordered(stream::iter(items), job))
                .collect()
                .await
        });
        assert_eq!(results, [Ok(()); 6000]);
        assert_within(Limits(rig.limits.take()).median(), 20..=25);
        // The workers alone would need 30 s.
        assert!(rig.clock.now() < secs(35), "{:?}", rig.clock.now());
    }
}

#[test]
fn attempts_that_take_no_time_let_it_grow() {
    let rig = Rig::new(1000);
    rig.service_millis.set(0);
    let job = |_| async {
        crate::support::yield_once().await;
        rig.serve().await
    };
    rig.executor
        .block_on(join_all((0..2000).map(|_| rig.limiter.run(job))));
    assert_eq!(rig.limiter.limit(), 100);
}

#[test]
#[should_panic = "the range of an adaptive limit must not be empty, but is 5..=4"]
fn an_empty_range_panics() {
    let _ = Limiter::builder(Clock::new()).adaptive_limit(RangeInclusive::new(5, 4));
}

#[test]
#[should_panic = "the range of an adaptive limit must not start at 0"]
fn a_range_from_zero_panics() {
    let _ = Limiter::builder(Clock::new()).adaptive_limit(0..=4);
}
