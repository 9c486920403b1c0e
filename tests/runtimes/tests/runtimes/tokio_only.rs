//! tokio's cooperative budget, paused clock and shutdown.

use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anysem::{Pool, Rate, RateLimiter, Semaphore, SharedPool, Spawn, Timer, channel, timeout};
use anysem_testkit::{CountingWaker, ms, secs};
use anysem_tokio::{Tokio, cooperative, cooperative_recv};
use tokio::task::coop::{consume_budget, has_budget_remaining};

use crate::Runtime;

#[tokio::test]
async fn an_acquire_polled_with_its_budget_spent_keeps_its_place() {
    let (semaphore, waker) = (Semaphore::new(0), CountingWaker::new());
    let mut a = pin!(cooperative(semaphore.acquire()));
    let mut b = pin!(cooperative(semaphore.acquire()));
    while has_budget_remaining() {
        consume_budget().await;
    }
    assert!(waker.poll(a.as_mut()).is_pending());
    tokio::task::yield_now().await;
    assert!(has_budget_remaining());
    assert!(waker.poll(b.as_mut()).is_pending());

    semaphore.add_permits(1);
    assert!(waker.poll(b.as_mut()).is_pending());
    assert!(waker.poll(a.as_mut()).is_ready());
}

#[tokio::test]
async fn a_loop_over_free_permits_lets_other_tasks_run() {
    let semaphore = Arc::new(Semaphore::new(1));
    let own = semaphore.clone();
    let looping = Tokio.spawn(async move {
        for _ in 0..10_000 {
            drop(cooperative(own.acquire()).await?);
        }
        Ok::<_, anysem::AcquireError>(())
    });
    let _closing = Tokio.spawn(async move { semaphore.close() });
    assert!(looping.await.is_err());
}

#[tokio::test]
async fn a_loop_that_drains_a_channel_lets_other_tasks_run() {
    let (sender, receiver) = channel::unbounded();
    (0..10_000).for_each(|value| sender.send(value).unwrap());
    let own = receiver.clone();
    let left_when_it_ran = Tokio.spawn(async move { own.len() });
    for value in 0..10_000 {
        assert_eq!(cooperative_recv(receiver.recv()).await, Some(value));
    }
    assert!(left_when_it_ran.await > 9_000);
}

#[tokio::test]
async fn a_receive_dropped_while_it_yields_loses_no_value() {
    let (sender, receiver) = channel::unbounded();
    sender.send(1).unwrap();
    while has_budget_remaining() {
        consume_budget().await;
    }
    let receive = cooperative_recv(receiver.recv());
    assert!(CountingWaker::new().poll(pin!(receive)).is_pending());
    assert_eq!(receiver.try_recv(), Ok(1));
}

#[tokio::test]
async fn a_job_that_always_spends_the_budget_still_times_out() {
    let greedy = async {
        loop {
            consume_budget().await;
        }
    };
    assert!(timeout(Tokio, ms(5), greedy).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_paused_clock_is_followed_exactly() {
    let (limiter, began) = (RateLimiter::new(Tokio, Rate::per_minute(1)), Tokio.now());
    for minute in 0..5 {
        limiter.acquire().await;
        assert_eq!(Tokio.now() - began, secs(60 * minute));
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_sleep_outlasts_the_paused_clock() {
    let mut sleep = pin!(Tokio.sleep(Duration::MAX));
    for _ in 0..40 {
        let year = secs(365 * 24 * 60 * 60);
        assert!(timeout(Tokio, year, sleep.as_mut()).await.is_err());
    }
}

#[test]
#[should_panic = "runtime shut down"]
fn a_task_that_outlived_its_runtime_says_so() {
    let [task] = Tokio.block_on(async { [Tokio.spawn(pending::<()>())] });
    smol::block_on(task);
}

#[test]
fn a_map_whose_job_is_dropped_first_in_a_shutdown_ends_without_a_panic() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).build().unwrap();
    let (spawned, has_spawned) = mpsc::channel();
    let parent = runtime.spawn(async move {
        let (alive, job_is_alive) = mpsc::channel::<()>();
        let pool = Arc::new(Pool::new(1));
        let mut map = pin!(pool.spawn_map(Tokio, [alive], |alive| async move {
            let _alive = alive;
            pending::<()>().await;
        }));
        assert!(CountingWaker::new().poll(map.as_mut()).is_pending());
        spawned.send(()).unwrap();
        // Keeps this worker busy, so that the other one drops the job.
        assert!(job_is_alive.recv().is_err());
        // The job's handle learns of that a moment later.
        std::thread::sleep(ms(20));
        map.await
    });
    has_spawned.recv().unwrap();
    drop(runtime);
    assert!(smol::block_on(parent).unwrap_err().is_cancelled());
}
