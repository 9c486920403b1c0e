//! No job, and no input, keeps the rest of a map or stream from moving; and memory follows the load.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::pin::pin;

use allocation_counter::measure;
use anysem::{Pool, Semaphore, batches};
use anysem_testkit::CountingWaker;
use futures_util::future::{FutureExt, LocalBoxFuture};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use tokio::task::coop::consume_budget;

use crate::support::{Jobs, Outcome, assert_all_free, yield_once};

/// Jobs that spend tokio's budget until another has had one unit of it. They give up in the end.
#[derive(Default)]
struct Budget {
    spent: Cell<usize>,
    modest_job_ran: Cell<bool>,
}

impl Budget {
    async fn greedy(&self, patience: usize) {
        while !self.modest_job_ran.get() {
            assert!(
                self.spent.replace(self.spent.get() + 1) < patience,
                "starved"
            );
            consume_budget().await;
        }
    }

    /// Stands for a sleep or a read that is due: it needs budget to find that out.
    async fn modest(&self) {
        yield_once().await;
        consume_budget().await;
        self.modest_job_ran.set(true);
    }
}

#[tokio::test]
async fn jobs_that_spend_tokios_budget_starve_no_other() {
    for (jobs, modest) in [(2, 1), (2, 0), (5, 2), (70, 69), (600, 300)] {
        for call in ["map", "stream", "stream_unordered", "batches"] {
            let (pool, budget) = (Pool::new(jobs), Budget::default());
            // The budget is 128 a poll, and each job should go first once in so many rounds.
            let patience = 128 * (jobs + 3) * jobs.div_ceil(128);
            let job = async |n| match n == modest {
                true => budget.modest().await,
                false => budget.greedy(patience).await,
            };
            let source = stream::iter(0..jobs);
            let ended = match call {
                "map" => pool.map(0..jobs, job).await.len(),
                "stream" => pool.stream(source, job).count().await,
                "stream_unordered" => pool.stream_unordered(source, job).count().await,
                _ => batches(jobs, 0..jobs, job).await.len(),
            };
            assert_eq!(ended, jobs);
        }
    }
}

#[tokio::test]
async fn a_job_that_spends_tokios_budget_does_not_starve_the_input() {
    let (pool, budget) = (Pool::new(2), Budget::default());
    let source = stream::once(async {}).chain(stream::once(budget.modest()));
    let outputs = pool.stream_unordered(source, |()| budget.greedy(1000));
    assert_eq!(outputs.count().await, 2);
}

#[tokio::test]
async fn an_input_that_spends_tokios_budget_does_not_starve_the_jobs() {
    let (pool, budget) = (Pool::new(2), Budget::default());
    let source = stream::once(async {}).chain(stream::once(budget.greedy(1000)));
    let outputs = pool.stream_unordered(source, |()| budget.modest());
    assert_eq!(outputs.count().await, 2);
}

#[tokio::test]
async fn a_sleep_ends_beside_a_job_whose_source_is_always_ready() {
    let slept = Cell::new(false);
    let job = async |n| {
        if n == 1 {
            tokio::time::sleep(anysem_testkit::ms(5)).await;
            slept.set(true);
        }
        // Each pass takes a nanosecond or more, so the sleep is due long before they run out.
        for _ in (0..100_000_000).take_while(|_| !slept.get()) {
            consume_budget().await;
        }
        slept.get()
    };
    assert_eq!(Pool::new(2).map(0..2, job).await, [true, true]);
}

#[test]
fn with_no_limit_finished_jobs_are_collected_as_new_ones_start() {
    for yields in [1, 3] {
        let (executor, jobs) = Jobs::new();
        let (pool, limiter) = (Pool::new(Pool::MAX_LIMIT), jobs.limiter().build());
        let job = async |()| {
            let _running = jobs.gauge.enter();
            for _ in 0..yields {
                yield_once().await;
            }
        };
        let source = || stream::repeat(());
        let limited = limiter.stream_unordered(source(), |(), _| job(()).map(|()| Outcome::Ok(0)));
        let streams: [LocalBoxStream<()>; 3] = [
            limited.map(drop).boxed_local(),
            pool.stream_unordered(source(), job).boxed_local(),
            pool.stream(source(), job).boxed_local(),
        ];
        for outputs in streams {
            assert_eq!(executor.block_on(outputs.take(5000).count()), 5000);
        }
        executor.block_on(pool.map([(); 5000], job));
        assert!(
            jobs.gauge.peak() <= 256 * (yields + 1),
            "{}",
            jobs.gauge.peak()
        );
    }
}

#[test]
fn jobs_that_never_rest_do_not_keep_others_from_starting() {
    let (executor, jobs) = Jobs::new();
    let until_all_run = async |_| {
        let _running = jobs.gauge.enter();
        while jobs.gauge.peak() < 2000 {
            yield_once().await;
        }
    };
    executor.block_on(Pool::new(2000).map(0..2000, until_all_run));
}

/// Polls until nothing is left to do, and returns how many outputs came.
fn drain(outputs: &mut LocalBoxStream<()>, task: &CountingWaker) -> usize {
    let mut count = 0;
    loop {
        let wakes = task.wakes();
        match task.poll(pin!(outputs.next())).is_ready() {
            true => count += 1,
            false if task.wakes() == wakes => return count,
            false => {}
        }
    }
}

#[test]
fn a_stream_gives_back_the_memory_of_a_burst_and_still_wakes_the_jobs_that_are_left() {
    const BURST: usize = 50_000;
    for ordered in [false, true] {
        let pool = Pool::new(Pool::MAX_LIMIT);
        let (burst, stragglers) = (Semaphore::new(0), Semaphore::new(0));
        let source = stream::iter(0..BURST + 3).chain(stream::pending());
        let job = |n| {
            if n < BURST { &burst } else { &stragglers }
                .acquire()
                .map(drop)
        };
        let mut outputs = match ordered {
            true => pool.stream(source, job).boxed_local(),
            false => pool.stream_unordered(source, job).boxed_local(),
        };
        let task = CountingWaker::new();
        let allocated = measure(|| {
            assert_eq!(drain(&mut outputs, &task), 0);
            burst.close();
            assert_eq!(drain(&mut outputs, &task), BURST);
        });
        assert!(allocated.bytes_current < 64 * 1024, "{allocated:?}");

        let wakes = task.wakes();
        stragglers.close();
        assert_eq!((task.wakes(), drain(&mut outputs, &task)), (wakes + 1, 3));
        assert_eq!(pool.running(), 0);
    }
}

/// Jobs of every habit, in numbers that cross the bounds of a round. A lost wake is a deadlock.
#[test]
fn random_mixtures_of_jobs_all_end_in_order_and_within_the_limit() {
    for seed in 0..30 {
        let (executor, jobs) = Jobs::new();
        let rng = RefCell::new(fastrand::Rng::with_seed(seed));
        let limit = [1, 7, 129, 300, 1500, 5000][seed as usize % 6];
        let (pool, items) = (Pool::new(limit), rng.borrow_mut().u64(..3000));
        let job = |id: u64| {
            let (jobs, mut rng) = (&jobs, rng.borrow_mut().fork());
            async move {
                let _running = jobs.gauge.enter();
                for _ in 0..rng.u8(..4) {
                    match rng.u8(..50) {
                        0 => jobs.at(jobs.now() + 100).await,
                        1..25 => jobs.at(jobs.now() + rng.u64(1..3)).await,
                        _ => yield_once().await,
                    }
                }
                id
            }
        };
        let source = stream::iter(0..items);
        let outputs: LocalBoxFuture<Vec<u64>> = match seed / 6 % 3 {
            0 => pool.map(0..items, job).boxed_local(),
            1 => pool.stream(source, job).collect().boxed_local(),
            _ => (pool.stream_unordered(source, job).collect())
                .map(|all: BTreeSet<u64>| all.into_iter().collect())
                .boxed_local(),
        };
        assert!(
            executor.block_on(outputs).into_iter().eq(0..items),
            "seed {seed}"
        );
        assert!(jobs.gauge.peak() <= limit, "seed {seed}");
        assert_all_free(&pool, limit);
    }
}
