//! Seeded random histories of every call, with futures dropped at any point.

use std::cell::Cell;
use std::pin::Pin;
use std::task::Poll;

use anysem::{Limiter, Rate, Timer};
use anysem_testkit::{Clock, CountingWaker, ms};
use fastrand::Rng;
use futures_util::future::FutureExt;
use futures_util::stream::{self, StreamExt};

use crate::support::{STEADY, assert_limiter_free};

/// Polled only when woken, so that a lost wake-up shows as a call that never ends.
struct Call<'a> {
    future: Pin<Box<dyn Future<Output = ()> + 'a>>,
    waker: CountingWaker,
    wakes_seen: Option<usize>,
}

impl Call<'_> {
    fn is_woken(&self) -> bool {
        self.wakes_seen != Some(self.waker.wakes())
    }

    fn poll(&mut self) -> Poll<()> {
        if !self.is_woken() {
            return Poll::Pending;
        }
        self.wakes_seen = Some(self.waker.wakes());
        self.waker.poll(self.future.as_mut())
    }
}

struct World {
    clock: Clock,
    limiter: Limiter,
    /// Counted apart from the limiter's own books.
    weight_running: Cell<usize>,
}

struct Running<'a>(&'a World, usize);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let Self(world, weight) = *self;
        world
            .weight_running
            .set(world.weight_running.get() - weight);
    }
}

impl World {
    fn new(rng: &mut Rng) -> Self {
        let clock = Clock::new();
        let mut builder = Limiter::builder(clock.clone()).limit(3).max_queue(6);
        builder = builder.attempt_timeout(ms(40)).retry(STEADY);
        if rng.bool() {
            builder = builder.rate(Rate::per_second(100));
        }
        if rng.bool() {
            builder = builder.queue_timeout(ms(90));
        }
        Self {
            clock,
            limiter: builder.build(),
            weight_running: Cell::new(0),
        }
    }

    async fn attempt(&self, weight: usize, millis: u64) -> Result<(), ()> {
        self.weight_running.set(self.weight_running.get() + weight);
        let _running = Running(self, weight);
        assert!(!self.limiter.is_paused());
        assert!(self.weight_running.get() <= self.limiter.limit());
        self.clock.sleep(ms(millis)).await;
        if millis % 3 == 0 { Err(()) } else { Ok(()) }
    }

    fn call(&self, rng: &mut Rng) -> Call<'_> {
        let (weight, priority, millis) = (rng.usize(1..=3), rng.i8(-1..=1), rng.u64(0..50));
        let attempt = move |_| self.attempt(weight, millis);
        let item = move |n, _| self.attempt(weight, millis + n);
        let limiter = &self.limiter;
        let future = match rng.u8(0..6) {
            0 | 1 => (limiter
                .run(attempt)
                .weight(weight)
                .priority(priority)
                .map(drop))
            .boxed_local(),
            2 => (limiter.run_once(attempt(0)).weight(weight).map(drop)).boxed_local(),
            3 => (limiter.map(0..4, item).weight(weight).map(drop)).boxed_local(),
            4 => {
                let outcomes = limiter.stream_unordered(stream::iter(0..4), item);
                outcomes.weight(weight).count().map(drop).boxed_local()
            }
            _ => limiter.wait_idle().boxed_local(),
        };
        Call {
            future,
            waker: CountingWaker::new(),
            wakes_seen: None,
        }
    }
}

#[test]
fn no_history_passes_the_limit_strands_a_call_or_loses_a_slot() {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let world = World::new(&mut rng);
        let (limiter, mut calls) = (&world.limiter, Vec::new());
        for _ in 0..300 {
            let some_call = rng.choice(0..calls.len());
            match (rng.u8(0..40), some_call) {
                (0, _) => limiter.clear(),
                (1, _) => limiter.pause(),
                (2..=4, _) => limiter.resume(),
                (5..=6, _) => limiter.set_limit(rng.usize(1..=5)),
                (7..=11, _) => world.clock.advance(ms(rng.u64(0..30))),
                (12..=17, _) | (_, None) => calls.push(world.call(&mut rng)),
                (18..=20, Some(index)) => drop(calls.swap_remove(index)),
                (_, Some(index)) => {
                    if calls[index].poll().is_ready() {
                        calls.swap_remove(index);
                    }
                }
            }
            assert_eq!(limiter.running(), world.weight_running.get());
        }
        limiter.resume();
        while !calls.is_empty() {
            let can_move = calls.iter().any(Call::is_woken) || world.clock.advance_to_next();
            assert!(can_move, "stranded: {limiter:?}");
            calls.retain_mut(|call| call.poll().is_pending());
        }
        assert_limiter_free(limiter, limiter.limit());
    }
}
