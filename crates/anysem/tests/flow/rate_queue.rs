//! The waiters of a `RateLimiter`: their order, those that stop being polled, and what it reports.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use anysem::{Rate, RateLimiter, Timer, TooCostly};
use anysem_testkit::{Clock, CountingWaker, ms, secs};
use fastrand::Rng;

use crate::rate::Bench;

/// An acquire that the test polls by hand.
struct Caller<'a> {
    acquire: Pin<Box<dyn Future<Output = Result<(), TooCostly>> + 'a>>,
    waker: CountingWaker,
}

impl<'a> Caller<'a> {
    fn new(bench: &'a Bench, cost: u32) -> Self {
        Self {
            acquire: Box::pin(bench.limiter.acquire_many(cost)),
            waker: CountingWaker::new(),
        }
    }

    fn waiting(bench: &'a Bench, cost: u32) -> Self {
        let mut caller = Self::new(bench, cost);
        assert!(caller.poll().is_pending());
        caller
    }

    fn poll(&mut self) -> Poll<Result<(), TooCostly>> {
        self.waker = CountingWaker::new();
        self.waker.poll(self.acquire.as_mut())
    }

    fn is_woken(&self) -> bool {
        self.waker.wakes() > 0
    }
}

/// A limiter whose first start has gone at time zero.
fn used(rate: Rate) -> Bench {
    let bench = Bench::new(rate);
    bench.starts([rate.burst_size()]);
    bench
}

#[test]
fn a_waiter_that_is_no_longer_polled_is_passed_a_second_after_it_was_due() {
    for gap in [ms(100), secs(1), secs(3600)] {
        let bench = used(Rate::per(1, gap));
        let _kept = Caller::waiting(&bench, 1);
        let others = [(); 3].map(|()| bench.queue(1));
        let starts = others.map(|task| bench.executor.block_on(task).unwrap());
        // It costs one second, once.
        assert_eq!(starts, [1, 2, 3].map(|nth| secs(1) + gap * nth));
        assert_eq!(bench.limiter.queued(), 1);
    }
}

#[test]
fn each_of_many_unpolled_waiters_costs_one_or_two_seconds() {
    for gap in [ms(100), secs(3600)] {
        let bench = used(Rate::per(1, gap));
        let _kept = [(); 20].map(|()| Caller::waiting(&bench, 1));
        let start = bench.executor.block_on(bench.queue(1)).unwrap();
        assert!(
            (secs(20) + gap..=secs(40) + gap).contains(&start),
            "{start:?}"
        );
    }
}

#[test]
fn waiters_that_were_passed_long_ago_cost_nothing_more() {
    let bench = used(Rate::per_minute(1));
    let _passed = [(); 20].map(|()| Caller::waiting(&bench, 1));
    let last_start = bench.executor.block_on(bench.queue(1)).unwrap();
    let (_kept, behind) = (Caller::waiting(&bench, 1), bench.queue(1));
    assert_eq!(bench.executor.block_on(behind), Some(last_start + secs(61)));
}

#[test]
fn an_unpolled_waiter_deep_in_a_fast_queue_costs_a_second_too() {
    let bench = used(Rate::per_second(100));
    let _ahead = Vec::from_iter((0..500).map(|_| bench.queue(1)));
    let _kept = Caller::waiting(&bench, 1);
    let start = bench.executor.block_on(bench.queue(1)).unwrap();
    assert!((secs(6)..=ms(6020)).contains(&start), "{start:?}");
}

#[test]
fn an_unpolled_waiter_is_passed_soon_after_the_queue_has_sped_up() {
    let bench = used(Rate::per(1, secs(3600)));
    let (_kept, behind) = (Caller::waiting(&bench, 1), bench.queue(1));
    bench.clock.advance(secs(10));
    bench.limiter.set_rate(Rate::per_second(10));
    assert_eq!(bench.executor.block_on(behind), Some(secs(11)));

    let bench = used(Rate::per_second(1));
    let cancelled = Vec::from_iter((0..1000).map(|_| Caller::waiting(&bench, 1)));
    let (_kept, behind) = (Caller::waiting(&bench, 1), bench.queue(1));
    drop(cancelled);
    assert!(bench.executor.block_on(behind) <= Some(secs(3)));
}

#[test]
fn changes_of_rate_do_not_put_off_the_passing() {
    let bench = used(Rate::per_second(10));
    let (_kept, behind) = (Caller::waiting(&bench, 1), bench.queue(1));
    for step in 0..300 {
        bench.limiter.set_rate(Rate::per_second(10 + step % 2));
        bench.executor.run_until_stalled();
        bench.clock.advance(ms(10));
    }
    assert!(bench.executor.block_on(behind) <= Some(ms(1110)));
}

#[test]
fn try_acquire_and_the_reports_pass_an_unpolled_waiter() {
    let calls: [fn(&RateLimiter<Clock>) -> bool; 3] = [
        RateLimiter::try_acquire,
        |limiter| limiter.available() == 1,
        |limiter| limiter.wait_time(1) == Ok(Duration::ZERO),
    ];
    for is_free in calls {
        let bench = used(Rate::per_second(10));
        let _kept = Caller::waiting(&bench, 1);
        bench.clock.advance(ms(1099));
        assert!(!is_free(&bench.limiter));
        bench.clock.advance(ms(1));
        assert!(is_free(&bench.limiter));
    }
}

#[test]
fn a_passed_waiter_keeps_its_place() {
    // It either had been first, or got its turn while it was not polled.
    for ahead in [0, 1] {
        let bench = used(Rate::per(1, secs(10)));
        let _ahead = Vec::from_iter((0..ahead).map(|_| bench.queue(1)));
        let kept = Caller::waiting(&bench, 1);
        let [passing, second, third] = [(); 3].map(|()| bench.queue(1));
        let passed_at = bench.executor.block_on(passing).unwrap();

        bench.executor.block_on(kept.acquire).unwrap();
        let starts = [
            Some(bench.clock.now()),
            bench.executor.block_on(second),
            bench.executor.block_on(third),
        ];
        assert_eq!(
            starts,
            [10, 20, 30].map(|later| Some(passed_at + secs(later)))
        );
    }
}

#[test]
fn dropping_passed_waiters_wakes_nobody() {
    let bench = used(Rate::per_minute(1));
    let kept = [(); 3].map(|()| Caller::waiting(&bench, 1));
    bench.executor.block_on(bench.queue(1));
    let others = [(); 3].map(|()| Caller::waiting(&bench, 1));
    drop(kept);
    assert!(!others.iter().any(Caller::is_woken));
}

#[test]
fn a_small_change_of_rate_or_one_cancel_wakes_only_the_first() {
    let bench = used(Rate::per_second(100));
    let mut callers = Vec::from_iter((0..1000).map(|_| Caller::waiting(&bench, 1)));
    callers.remove(500);
    for tokens in [110, 50, 100] {
        bench.limiter.set_rate(Rate::per_second(tokens));
    }
    assert!(callers[0].is_woken() && !callers[1..].iter().any(Caller::is_woken));
}

#[test]
fn a_waker_that_panics_strands_nobody() {
    struct PanicsOnce(AtomicBool);
    impl Wake for PanicsOnce {
        fn wake(self: Arc<Self>) {
            assert!(self.0.swap(true, Relaxed), "this waker panics");
        }
    }
    // The first is woken by the change, and the second by the queue's speeding up.
    for position in [0, 1] {
        let bench = used(Rate::per(1, secs(3600)));
        let mut callers = [(); 2].map(|()| Caller::waiting(&bench, 1));
        let waker = Waker::from(Arc::new(PanicsOnce(AtomicBool::new(false))));
        let broken = callers[position].acquire.as_mut();
        assert!(broken.poll(&mut Context::from_waker(&waker)).is_pending());
        let behind = bench.queue(1);

        let set_rate = || bench.limiter.set_rate(Rate::per_second(10));
        assert!(catch_unwind(AssertUnwindSafe(set_rate)).is_err());
        assert!(bench.executor.block_on(behind) <= Some(secs(3)));
    }
}

/// Callers come, go, stop being polled and come back, while the rate changes.
fn random_queue(seed: u64, with_stops: bool) {
    let mut rng = Rng::with_seed(seed);
    let random_rate = |rng: &mut Rng| {
        let rate = Rate::per(rng.u32(3..40), secs(5));
        rng.choice([rate, rate.burst(4), rate.unpaced()]).unwrap()
    };
    let bench = Bench::new(random_rate(&mut rng));
    // Oldest first, each with its cost and whether it is still polled.
    let mut callers: Vec<(Caller<'_>, u32, bool)> = Vec::new();
    let mut starts = Vec::new();
    let mut last_start = Duration::ZERO;
    for step in 0.. {
        let (is_ending, any) = (step >= 300, rng.usize(..callers.len().max(1)));
        match rng.u8(..20) {
            _ if is_ending && !callers.iter().any(|(.., is_polled)| *is_polled) => break,
            _ if is_ending => assert!(bench.clock.advance_to_next(), "seed {seed}: stuck"),
            0..7 => {
                let cost = rng.u32(1..=3);
                let caller = Caller::new(&bench, cost);
                caller.waker.waker().wake();
                callers.push((caller, cost, true));
            }
            7 | 8 if !callers.is_empty() => drop(callers.remove(any)),
            9 | 10 if with_stops && !callers.is_empty() => callers[any].2 ^= true,
            11 => bench.limiter.set_rate(random_rate(&mut rng)),
            12 if bench.limiter.try_acquire() => {
                assert!(with_stops || callers.is_empty(), "seed {seed}: overtook");
                starts.push((bench.clock.now(), 1, bench.limiter.rate()));
            }
            _ => drop(bench.clock.advance_to_next()),
        }

        // An executor may run its woken tasks in any order.
        loop {
            let woken =
                (0..callers.len()).filter(|&nth| callers[nth].2 && callers[nth].0.is_woken());
            let Some(nth) = rng.choice(Vec::from_iter(woken)) else {
                break;
            };
            if let Poll::Ready(result) = callers[nth].0.poll() {
                result.unwrap();
                assert!(with_stops || nth == 0, "seed {seed}: out of order");
                starts.push((
                    bench.clock.now(),
                    callers.remove(nth).1,
                    bench.limiter.rate(),
                ));
                last_start = bench.clock.now();
            }
        }
        assert_eq!(bench.limiter.queued(), callers.len(), "seed {seed}");
        if !is_ending {
            last_start = bench.clock.now();
        }
        // The costliest start waits two periods at most.
        let passing = secs(2) * callers.len() as u32 * u32::from(with_stops);
        let waited = bench.clock.now() - last_start;
        assert!(waited <= secs(10) + passing, "seed {seed}: stalled");
    }

    for (nth, (at, _, rate)) in starts.iter().enumerate() {
        let inside = starts[..=nth]
            .iter()
            .filter(|(earlier, ..)| *earlier + secs(5) > *at);
        let held: u32 = inside.map(|(_, cost, _)| cost).sum();
        assert!(
            u64::from(held) <= rate.window_limit(),
            "seed {seed}: overfull"
        );
    }

    // Whatever happened, the queue is in order again afterwards.
    drop(callers);
    bench.limiter.set_rate(Rate::per_second(1));
    bench.clock.advance(secs(60));
    let (began, tasks) = (bench.clock.now(), [(); 5].map(|()| bench.queue(1)));
    let waits = tasks.map(|task| bench.executor.block_on(task).unwrap() - began);
    assert_eq!(waits, [0, 1, 2, 3, 4].map(secs), "seed {seed}");
}

#[test]
fn waiters_keep_their_order_through_cancels_and_changes_of_rate() {
    (0..150).for_each(|seed| random_queue(seed, false));
}

#[test]
fn no_mixture_of_unpolled_waiters_stops_the_rest() {
    (0..150).for_each(|seed| random_queue(seed, true));
}

#[test]
fn threads_are_never_refused_while_tokens_are_free() {
    /// Every reading is a nanosecond after the last, as on a real clock.
    struct Ticking(AtomicU64);
    impl Timer for Ticking {
        type Sleep = std::future::Pending<()>;

        fn now(&self) -> Duration {
            Duration::from_nanos(self.0.fetch_add(1, Relaxed))
        }

        fn sleep(&self, _: Duration) -> Self::Sleep {
            panic!("nothing is short")
        }
    }

    let rate = Rate::per_second(u32::MAX);
    for rate in [rate, rate.burst(u32::MAX), rate.unpaced()] {
        let limiter = RateLimiter::new(Ticking(AtomicU64::new(0)), rate);
        let waker = CountingWaker::new();
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    for _ in 0..20_000 {
                        assert!(limiter.try_acquire());
                        assert!(waker.poll(std::pin::pin!(limiter.acquire())).is_ready());
                    }
                });
            }
        });
    }
}

/// The race of the test above, with no need for two idle cores.
#[test]
fn a_caller_that_is_overtaken_after_reading_the_clock_does_not_queue() {
    /// Lets a rival start between its first reading and the use of that reading.
    struct Preempted(Weak<RateLimiter<Preempted>>, AtomicU64);
    impl Timer for Preempted {
        type Sleep = std::future::Pending<()>;

        fn now(&self) -> Duration {
            let limiter = self.0.upgrade().unwrap();
            assert_eq!(limiter.queued(), 0, "a waiter has `try_acquire` refused");
            let reading = self.1.fetch_add(1, Relaxed);
            if reading == 0 {
                assert!(limiter.try_acquire());
            }
            secs(reading)
        }

        fn sleep(&self, _: Duration) -> Self::Sleep {
            panic!("a token comes with every reading")
        }
    }

    let limiter = || {
        let timer = |limiter: &Weak<_>| Preempted(limiter.clone(), AtomicU64::new(0));
        Arc::new_cyclic(|limiter| RateLimiter::new(timer(limiter), Rate::per_second(1)))
    };
    assert!(limiter().try_acquire());
    let waker = CountingWaker::new();
    assert!(waker.poll(std::pin::pin!(limiter().acquire())).is_ready());
}

#[test]
fn available_and_wait_time_tell_what_then_happens() {
    let rate = Rate::per_minute(6);
    for (rate, at_once) in [(rate, 1), (rate.burst(3), 3), (rate.unpaced(), 6)] {
        for (queued, cost) in [(0, 1), (0, 6), (1, 1), (4, 2), (20, 1)] {
            let bench = Bench::new(rate);
            for left in (1..=at_once).rev() {
                assert_eq!(bench.limiter.available(), left);
                assert_eq!(bench.limiter.wait_time(1), Ok(Duration::ZERO));
                assert!(bench.limiter.try_acquire());
            }
            bench.clock.advance(secs(3));
            let _ahead = Vec::from_iter((0..queued).map(|_| bench.queue(1)));
            assert_eq!(
                (bench.limiter.available(), bench.limiter.queued()),
                (0, queued)
            );

            let told = bench.limiter.wait_time(cost).unwrap();
            assert_eq!(
                bench.starts([cost]),
                [secs(3) + told],
                "{rate:?}, {queued}, {cost}"
            );
            assert_eq!(bench.limiter.wait_time(0), Ok(Duration::ZERO));
            assert!(bench.limiter.wait_time(9).is_err());
        }
    }
}

#[test]
fn debug_says_who_waits_and_why() {
    let bench = used(Rate::per_second(10));
    let assert_shows = |text: &str| {
        let shown = format!("{:?}", bench.limiter);
        assert!(shown.contains(text), "{shown}");
    };
    assert_shows("queued: 0, queued_tokens: 0, ..");
    let (small, mut large) = (Caller::waiting(&bench, 1), Caller::waiting(&bench, 10));
    assert_shows(
        r#"queued: 2, queued_tokens: 11, first_cost: 1, waits_for: "the pace", until: 100ms"#,
    );
    drop(small);
    assert_shows(r#"queued: 1, queued_tokens: 10, waits_for: "its task to poll it""#);
    assert!(large.poll().is_pending());
    assert_shows(r#"first_cost: 10, waits_for: "room in the period", until: 1s"#);
}

#[test]
fn waiting_allocates_nothing() {
    struct Stopped;
    impl Timer for Stopped {
        type Sleep = std::future::Pending<()>;

        fn now(&self) -> Duration {
            Duration::ZERO
        }

        fn sleep(&self, _: Duration) -> Self::Sleep {
            std::future::pending()
        }
    }

    let heap = allocation_counter::measure(|| {
        let limiter = RateLimiter::new(Stopped, Rate::per_second(1));
        assert!(limiter.try_acquire());
        let mut cx = Context::from_waker(Waker::noop());
        let waiters = [
            std::pin::pin!(limiter.acquire()),
            std::pin::pin!(limiter.acquire()),
        ];
        for waiter in waiters {
            assert!(waiter.poll(&mut cx).is_pending());
        }
        limiter.set_rate(Rate::per_second(2));
    });
    assert_eq!(heap.count_total, 0);
}
