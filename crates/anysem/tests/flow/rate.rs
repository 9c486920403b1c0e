use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anysem::{Rate, RateLimiter, Semaphore, Spawn, Timer};
use anysem_testkit::{Clock, CountingWaker, Executor, ms, secs};

/// A limiter on a virtual clock.
pub(crate) struct Bench {
    pub(crate) executor: Executor,
    pub(crate) clock: Clock,
    pub(crate) limiter: Arc<RateLimiter<Clock>>,
}

impl Bench {
    pub(crate) fn with_tick(rate: Rate, tick: Duration) -> Self {
        let clock = Clock::with_tick(tick);
        Self {
            executor: Executor::with_clock(clock.clone()),
            limiter: Arc::new(RateLimiter::new(clock.clone(), rate)),
            clock,
        }
    }

    pub(crate) fn new(rate: Rate) -> Self {
        Self::with_tick(rate, Duration::ZERO)
    }

    /// When each start of one greedy caller goes.
    pub(crate) fn starts(&self, costs: impl IntoIterator<Item = u32>) -> Vec<Duration> {
        self.executor.block_on(async {
            let mut starts = Vec::new();
            for cost in costs {
                self.limiter.acquire_many(cost).await.unwrap();
                starts.push(self.clock.now());
            }
            starts
        })
    }

    /// Queues a caller, whose task gives the time of its start.
    pub(crate) fn queue(&self, cost: u32) -> impl Future<Output = Option<Duration>> + use<> {
        let (limiter, clock) = (Arc::clone(&self.limiter), self.clock.clone());
        let task = (self.executor)
            .spawn(async move { limiter.acquire_many(cost).await.ok().map(|()| clock.now()) });
        self.executor.run_until_stalled();
        task
    }
}

#[test]
fn sixty_a_minute_is_one_a_second_from_the_first_instant_and_after_a_rest() {
    let bench = Bench::new(Rate::per_minute(60));
    assert_eq!(bench.starts([1; 300]), Vec::from_iter((0..300).map(secs)));
    bench.clock.advance(secs(701));
    assert_eq!(
        bench.starts([1; 100]),
        Vec::from_iter((1000..1100).map(secs))
    );
}

#[test]
fn a_burst_is_saved_up_and_no_more() {
    let bench = Bench::new(Rate::per_second(10).burst(3));
    assert_eq!(bench.starts([1; 5]), [0, 0, 0, 100, 200].map(ms));
    bench.clock.advance(ms(9800));
    assert_eq!(
        bench.starts([1; 4]),
        [10_000, 10_000, 10_000, 10_100].map(ms)
    );
}

#[test]
fn a_gap_that_is_no_whole_number_of_nanoseconds_does_not_shrink_the_burst() {
    let bench = Bench::new(Rate::per_second(3).burst(100));
    assert_eq!(bench.starts([1; 100]), [Duration::ZERO; 100]);
    assert!(!bench.limiter.try_acquire());
}

#[test]
fn a_costly_start_waits_for_room_in_the_window_and_is_paid_off_afterwards() {
    let bench = Bench::new(Rate::per_second(10));
    assert_eq!(
        bench.starts([1, 10, 1, 5, 1]),
        [0, 1000, 2000, 2100, 2600].map(ms)
    );
}

#[test]
fn small_requests_do_not_starve_a_large_one() {
    for (rate, spent_first) in [
        (Rate::per_second(1).burst(5), 5),
        (Rate::per(5, secs(5)), 1),
    ] {
        let bench = Bench::new(rate);
        bench.starts([spent_first]);
        let large = bench.queue(5);
        let small = Vec::from_iter((0..49).map(|_| {
            bench.clock.advance(ms(100));
            assert!(!bench.limiter.try_acquire());
            bench.queue(1)
        }));
        assert_eq!(bench.executor.block_on(large), Some(secs(5)));
        let starts = Vec::from_iter(small.into_iter().map(|task| bench.executor.block_on(task)));
        assert!(starts[0] > Some(secs(5)) && starts.is_sorted());
    }
}

#[test]
fn waiters_do_not_poll() {
    let bench = Bench::new(Rate::per_second(1));
    for task in Vec::from_iter((0..100).map(|_| bench.queue(1))) {
        bench.executor.block_on(task);
    }
    assert_eq!(
        (bench.clock.now(), bench.clock.sleeps_made()),
        (secs(99), 99)
    );
}

#[test]
fn a_cost_that_can_never_fit_fails_at_once_and_a_cost_of_zero_passes() {
    let bench = Bench::new(Rate::per_second(4));
    let _line = [bench.queue(4), bench.queue(4)];
    let waker = CountingWaker::new();
    let Poll::Ready(Err(error)) = waker.poll(pin!(bench.limiter.acquire_many(5))) else {
        panic!("no error at once");
    };
    assert_eq!(
        error.to_string(),
        "a cost of 5 is above the 4 that the rate allows in a period"
    );
    assert_eq!(bench.limiter.try_acquire_many(5), Err(error));
    assert_eq!(
        waker.poll(pin!(bench.limiter.acquire_many(0))),
        Poll::Ready(Ok(()))
    );
    assert_eq!(bench.limiter.try_acquire_many(0), Ok(true));
}

#[test]
fn try_acquire_spends_only_when_it_succeeds() {
    let bench = Bench::new(Rate::per_second(10));
    let allowed = (0..1000).filter(|_| {
        bench.clock.advance(ms(1));
        bench.limiter.try_acquire()
    });
    assert_eq!(allowed.count(), 10);
}

#[test]
fn a_dropped_waiter_spends_nothing_and_hands_its_turn_on() {
    let bench = Bench::new(Rate::per_second(10));
    bench.starts([1]);
    let [large, small] = [bench.queue(10), bench.queue(1)];
    drop(large);
    assert_eq!(bench.executor.block_on(small), Some(ms(100)));
}

#[test]
fn a_new_rate_reaches_the_caller_that_is_already_asleep() {
    for (rate, start) in [
        (Rate::per_second(1), secs(10)),
        (Rate::per(1, secs(90)), secs(90)),
    ] {
        let bench = Bench::new(Rate::per_minute(1));
        bench.starts([1]);
        let asleep = bench.queue(1);
        bench.clock.advance(secs(10));
        bench.limiter.set_rate(rate);
        assert_eq!(bench.limiter.rate(), rate);
        assert_eq!(bench.executor.block_on(asleep), Some(start));
    }
}

#[test]
fn changing_the_rate_over_and_over_neither_starves_nor_floods() {
    let bench = Bench::new(Rate::per_second(1));
    bench.starts([1]);
    let asleep = bench.queue(1);
    for step in 1..=100 {
        bench.limiter.set_rate(Rate::per(step, secs(step.into())));
        bench.clock.advance(ms(10));
        bench.executor.run_until_stalled();
    }
    assert_eq!(bench.executor.block_on(asleep), Some(secs(1)));
}

#[test]
fn earlier_starts_count_against_a_lower_rate() {
    let bench = Bench::new(Rate::per_second(10));
    bench.starts([1; 10]);
    let too_costly = bench.queue(5);
    bench.limiter.set_rate(Rate::per_second(2));
    assert_eq!(bench.executor.block_on(too_costly), None);
    let next = bench.starts([1])[0];
    assert!((ms(1800)..=ms(1900)).contains(&next), "{next:?}");
}

#[test]
fn earlier_starts_count_for_all_of_a_longer_period() {
    let bench = Bench::new(Rate::per_second(8));
    bench.starts([1; 9]);
    bench.limiter.set_rate(Rate::per(12, secs(100)));
    assert_eq!(bench.starts([1; 4])[3], secs(100));
}

#[test]
fn a_higher_or_slightly_lower_rate_leaves_no_long_gap() {
    for (tokens, longest_gap) in [(601, 120), (660, 110), (1200, 110), (599, 300)] {
        for before in [600, 637, 1500] {
            let bench = Bench::new(Rate::per_minute(600));
            let mut starts = bench.starts((0..before).map(|_| 1));
            bench.limiter.set_rate(Rate::per_minute(tokens));
            starts.extend(bench.starts([1; 3000]));
            let longest = starts.windows(2).map(|pair| pair[1] - pair[0]).max();
            assert!(longest <= Some(ms(longest_gap)), "{tokens}: {longest:?}");
        }
    }
}

#[test]
fn what_was_spent_before_a_rest_does_not_stall_a_lower_rate() {
    let (fast, slow) = (Rate::per_second(1000), Rate::per_second(1));
    for before in [fast, fast.burst(1000), fast.unpaced()] {
        for after in [slow, slow.burst(10), slow.burst(1000), slow.unpaced()] {
            let bench = Bench::new(before);
            bench.starts([1000]);
            bench.clock.advance(secs(5));
            bench.limiter.set_rate(after);
            assert_eq!(bench.starts([1]), [secs(5)], "{before:?} to {after:?}");
        }
    }
}

#[test]
fn a_lower_rate_sets_the_very_next_gap() {
    let bench = Bench::new(Rate::per_minute(600));
    bench.starts([1]);
    bench.limiter.set_rate(Rate::per_minute(60));
    bench.clock.advance(ms(200));
    assert_eq!(bench.starts([1; 2]), [1, 2].map(secs));
}

#[test]
fn an_unpaced_rate_allows_five_at_once_and_never_six_in_a_minute() {
    let bench = Bench::new(Rate::per_minute(5).unpaced());
    assert_eq!(bench.starts([1; 2]), [0, 0].map(secs));
    bench.clock.advance(secs(1));
    assert_eq!(
        bench.starts([1; 9]),
        [1, 1, 1, 60, 60, 61, 61, 61, 120].map(secs)
    );
    assert!(bench.limiter.try_acquire_many(6).is_err());
}

#[test]
fn the_later_of_unpaced_and_burst_wins() {
    let rate = Rate::per_minute(5);
    assert_eq!(rate.unpaced().burst(3), rate.burst(3));
    assert_eq!(rate.burst(3).unpaced(), rate.unpaced());
    let facts = |rate: Rate| (rate.is_unpaced(), rate.burst_size(), rate.window_limit());
    assert_eq!(facts(rate.unpaced()), (true, 5, 5));
    assert_eq!(facts(rate.burst(5)), (false, 5, 9));
}

#[test]
fn a_rest_ends_the_catching_up() {
    let bench = Bench::with_tick(Rate::per_second(1000), ms(50));
    assert_eq!(bench.starts([1; 3]), [0, 50, 50].map(ms));
    for rest in [secs(10), ms(30)] {
        bench.clock.advance(rest);
        assert!(bench.limiter.try_acquire());
        assert!(!bench.limiter.try_acquire());
    }
}

#[test]
fn a_long_stall_ends_in_no_flood() {
    let bench = Bench::new(Rate::per_minute(6000));
    bench.starts([1]);
    let stalled = bench.queue(1);
    bench.clock.advance(secs(30));
    bench.executor.block_on(stalled);
    let at_once = bench
        .starts([1; 100])
        .into_iter()
        .filter(|start| *start == secs(30));
    assert_eq!(ms(10) * at_once.count() as u32, ms(100));
}

#[test]
fn jobs_that_get_their_slots_together_still_start_apart() {
    let (bench, slots) = (
        Bench::new(Rate::per_second(10)),
        Arc::new(Semaphore::new(0)),
    );
    let jobs = [(); 3].map(|()| {
        let (slots, limiter, clock) = (slots.clone(), bench.limiter.clone(), bench.clock.clone());
        bench.executor.spawn(async move {
            let _slot = slots.acquire().await;
            limiter.acquire().await;
            clock.now()
        })
    });
    bench.executor.block_on(bench.clock.sleep(secs(60)));
    slots.add_permits(3);
    assert_eq!(
        jobs.map(|job| bench.executor.block_on(job)),
        [60_000, 60_100, 60_200].map(ms)
    );
}

#[test]
fn extreme_rates_do_not_overflow() {
    let bench = Bench::new(Rate::per(1, Duration::MAX).burst(u32::MAX));
    bench.starts([u32::MAX]);
    let _never = bench.queue(u32::MAX);
    assert!(!bench.clock.advance_to_next());

    let nanosecond = Duration::from_nanos(1);
    let bench = Bench::new(Rate::per(u32::MAX, nanosecond));
    assert_eq!(bench.starts([u32::MAX; 2]), [Duration::ZERO, nanosecond]);
    bench.limiter.set_rate(Rate::per(1, Duration::MAX));
    assert!(!bench.limiter.try_acquire());
}

#[test]
fn a_limiter_can_be_a_static() {
    static LIMITER: RateLimiter<()> = RateLimiter::new((), Rate::per_second(2).burst(4));
    let rate = LIMITER.rate();
    assert_eq!(
        (rate.tokens(), rate.period(), rate.burst_size()),
        (2, secs(1), 4)
    );
}

#[test]
fn nonsense_settings_are_named() {
    crate::assert_panics_naming("rate must allow at least 1", || Rate::per_second(0));
    crate::assert_panics_naming("period", || Rate::per(1, Duration::ZERO));
    crate::assert_panics_naming("burst", || Rate::per_minute(1).burst(0));
}
