//! Seeded mixtures of the patterns, nested in one another and cut off at random moments.

use std::sync::Arc;

use anysem::{
    KeyedPool, Limiter, Pool, Rate, SerialQueue, SharedPool, Spawn, channel, retry, timeout,
};
use anysem_testkit::{Executor, ms};
use fastrand::Rng;
use futures_util::future::{join, join_all};
use futures_util::stream::{self, StreamExt};

use crate::support::{Jobs, STEADY, assert_all_free, assert_limiter_free};

const HIGHEST_LIMIT: usize = 4;
const ITEMS: [u64; 6] = [0, 1, 2, 3, 4, 5];

/// Every timed job runs in a slot of `pool`, whatever else it passes through first.
#[derive(Clone)]
struct World {
    executor: Executor,
    jobs: Jobs,
    pool: Arc<Pool>,
    hosts: KeyedPool<u64>,
    limiter: Limiter,
    queue: SerialQueue,
}

impl World {
    /// Passes `ITEMS` through some patterns, and gives what comes out.
    async fn call(self, kind: u8, millis: u64) -> Vec<u64> {
        let Self { pool, executor, .. } = &self;
        let job = |n| self.jobs.job(n, (millis + 7 * n) % 20);
        let keyed = |n| self.hosts.run(n % 2, pool.run(job(n)));
        let flaky = |n, attempt| async move {
            let n = keyed(n).await;
            if attempt < n as u32 % 3 {
                Err(())
            } else {
                Ok(n)
            }
        };
        let source = stream::iter(ITEMS);
        match kind {
            0 => pool.map(ITEMS, job).await,
            1 => pool.stream(source, job).collect().await,
            2 => pool.spawn_map(executor, ITEMS, job).await,
            3 => pool.spawn_stream(executor, source, job).collect().await,
            4 => join_all(ITEMS.map(|n| self.queue.enqueue(keyed(n)))).await,
            5 => {
                let outcomes = self.limiter.map(ITEMS, flaky).cost(millis as u32 % 3).await;
                outcomes.into_iter().flatten().collect()
            }
            6 => {
                let retried = |n| retry(&self.jobs.clock, STEADY, move |attempt| flaky(n, attempt));
                Pool::new(2).try_map(ITEMS, retried).await.unwrap()
            }
            _ => {
                let (sender, receiver) = channel::bounded(1);
                let send = async move {
                    for n in ITEMS {
                        sender.send(n).await.unwrap();
                    }
                };
                join(send, pool.stream(receiver, job).collect()).await.1
            }
        }
    }

    fn meddle(&self, rng: &mut Rng) {
        let limit = rng.usize(1..=HIGHEST_LIMIT);
        match rng.u8(0..9) {
            0 => self.pool.pause(),
            1 => self.limiter.pause(),
            2 => self.hosts.overall().pause(),
            3 => self.pool.set_limit(limit),
            4 => self.limiter.set_limit(limit),
            5 => self.hosts.overall().set_limit(limit),
            6 => self.limiter.set_rate(Rate::per_second(rng.u32(2..200))),
            _ => self.resume(),
        }
    }

    fn resume(&self) {
        self.pool.resume();
        self.limiter.resume();
        self.hosts.overall().resume();
    }
}

#[test]
fn no_mixture_passes_the_limit_hangs_or_loses_an_item_or_a_slot() {
    for seed in 0..200 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let (executor, jobs) = Jobs::new();
        let world = World {
            executor: executor.clone(),
            jobs: jobs.clone(),
            pool: Arc::new(Pool::new(2)),
            hosts: KeyedPool::new(2).overall_limit(3),
            limiter: jobs.limiter().limit(3).retry(STEADY).build(),
            queue: SerialQueue::new(),
        };
        executor.block_on(async {
            let mut tasks = Vec::new();
            for _ in 0..30 {
                let patience = ms(if rng.bool() {
                    rng.u64(0..300)
                } else {
                    u64::MAX
                });
                let call = world.clone().call(rng.u8(0..8), rng.u64(0..20));
                tasks.push(executor.spawn(timeout(executor.clock(), patience, call)));
                jobs.at(jobs.now() + rng.u64(0..30)).await;
                world.meddle(&mut rng);
            }
            world.resume();
            for outputs in join_all(tasks).await.into_iter().flatten() {
                assert_eq!(outputs, ITEMS);
            }
        });
        executor.run_until_stalled();
        assert!(jobs.gauge.peak() <= HIGHEST_LIMIT);
        assert_eq!(world.hosts.active_keys(), 0);
        assert!(world.queue.is_empty());
        for pool in [&*world.pool, world.hosts.overall()] {
            assert_all_free(pool, pool.limit());
        }
        assert_limiter_free(&world.limiter, world.limiter.limit());
    }
}
