//! Which cause a report names, and which it must not.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use anysem::{
    BargingSemaphore, KeyedPool, Limiter, Mutex, PollSemaphore, Pool, Rate, RateLimiter, RwLock,
    Semaphore, SharedPool, Spawn, diagnostics,
};
use anysem_testkit::{Executor, secs};

use crate::support::*;

const OWN_POOL: &str = "a job waits for its own pool or limiter.";
const EACH_OTHER: &str = "tasks each hold what another waits for.";
const ITSELF: &str = "a task waits for what it holds itself.";
const PERMIT_HELD: &str = "a permit has been held for long.";
const LOCK_HELD: &str = "a lock has been held for long.";
const NEVER_POLLED: &str = "an acquire was granted, but nobody polls it.";
const TOO_LARGE: &str = "a request is for more permits than exist.";
const THROTTLED: &str = "a limiter is holding work back.";
const PAUSED: &str = "a pause has not ended.";

/// Takes `first`, pauses, and then waits for `second`.
fn holding<'a>(first: impl Future + 'a, second: impl Future + 'a) -> Task<'a> {
    Task::start(async {
        let _held = first.await;
        pause().await;
        second.await;
    })
}

#[test]
fn nothing_young_is_a_cause_and_a_second_is_old() {
    let _alone = alone();
    let mutex = Mutex::new(());
    let mut task = holding(mutex.lock(), mutex.lock());
    task.resume();
    let patient = diagnostics::report().stuck_after(secs(3600));
    assert!(!patient.has_cause());
    assert!(patient.to_string().starts_with("No likely cause"));
    assert!(patient.to_string().contains("waiting"));

    std::thread::sleep(secs(1));
    assert!(diagnostics::report().has_cause());
    assert_causes(&[ITSELF]);
}

#[test]
fn a_ring_of_three_kinds_is_one_deadlock_and_a_bystander_comes_after_it() {
    let _alone = alone();
    let (mutex, semaphore, pool) = (Mutex::new(()), Semaphore::new(1), Pool::new(1));
    let outside = Mutex::new(());
    let mut tasks = [
        holding(outside.lock(), mutex.lock()),
        holding(mutex.lock(), semaphore.acquire()),
        holding(semaphore.acquire(), pool.run(async {})),
        Task::start(pool.run(async {
            pause().await;
            drop(mutex.lock().await);
        })),
    ];
    let _bystander = Task::start(outside.lock());
    tasks.iter_mut().for_each(Task::resume);
    assert_causes(&[EACH_OTHER, LOCK_HELD]);
    assert_eq!(report().matches(" took ").count(), 3);
}

/// The test kit's tasks are async-task's, as smol's and async-std's are. The page covers tokio's.
#[test]
fn spawned_tasks_are_told_apart() {
    static LOCKS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
    let _alone = alone();
    let executor = Executor::new();
    let tasks = [0, 1].map(|index| {
        executor.spawn(async move {
            let _first = LOCKS[index].lock().await;
            tokio::task::yield_now().await;
            let _second = LOCKS[1 - index].lock().await;
        })
    });
    executor.run_until_stalled();
    assert_causes(&[EACH_OTHER]);
    drop(tasks);
    executor.run_until_stalled();
}

#[test]
fn a_cycle_is_no_deadlock_while_another_holder_can_end_it() {
    let _alone = alone();
    let semaphore = Semaphore::new(3);
    let outsider = semaphore.try_acquire().unwrap();
    let mut tasks = [(); 2].map(|()| holding(semaphore.acquire(), semaphore.acquire()));
    tasks.iter_mut().for_each(Task::resume);
    assert_causes(&[PERMIT_HELD]);

    outsider.forget();
    assert_causes(&[EACH_OTHER]);
}

#[test]
fn a_second_read_behind_a_writer_is_a_deadlock() {
    let _alone = alone();
    let lock = RwLock::new(());
    let mut reader = holding(lock.read(), lock.read());
    let _writer = Task::start(lock.write());
    assert_causes(&[LOCK_HELD]);
    reader.resume();
    assert_causes(&[ITSELF]);
}

#[test]
fn a_loop_that_hands_its_permits_on_is_no_deadlock() {
    let _alone = alone();
    let semaphore = Arc::new(Semaphore::new(2));
    let mut workers = Vec::new();
    let _spawner = Task::start(async {
        while let Ok(permit) = Arc::clone(&semaphore).acquire_owned().await {
            workers.push(permit);
        }
    });
    assert_causes(&[PERMIT_HELD]);
}

#[test]
fn jobs_that_are_joined_in_one_task_are_no_deadlock() {
    let _alone = alone();
    let pool = Pool::new(1);
    let _task = Task::start(async { tokio::join!(pool.run(endless()), pool.run(endless())) });
    assert_causes(&[PERMIT_HELD]);
}

#[test]
fn a_map_is_deadlocked_only_when_all_its_jobs_wait() {
    let _alone = alone();
    let pool = &Pool::new(2);
    let map = |nested: [bool; 2]| {
        Task::start(pool.map(nested, move |is_nested| async move {
            // The other job starts meanwhile.
            tokio::task::yield_now().await;
            match is_nested {
                true => pool.run(endless()).await,
                false => endless().await,
            }
        }))
    };
    for (nested, cause) in [([true, false], PERMIT_HELD), ([true, true], OWN_POOL)] {
        let mut task = map(nested);
        task.resume();
        assert_causes(&[cause]);
    }
}

#[test]
fn a_spawned_job_that_waits_for_its_own_pool_is_found() {
    static POOL: Pool = Pool::new(1);
    let _alone = alone();
    let executor = Executor::new();
    let map = Task::start(POOL.spawn_map(&executor, [()], |()| POOL.run(async {})));
    executor.run_until_stalled();
    assert_causes(&[OWN_POOL]);
    drop(map);
    executor.run_until_stalled();
}

#[test]
fn a_job_may_wait_for_its_own_key_or_for_the_overall_limit() {
    let _alone = alone();
    for (overall, inner_key, name) in [(9, 'a', "KeyedPool key #1"), (1, 'b', "KeyedPool #1")] {
        let pool = KeyedPool::new(1).overall_limit(overall);
        let _task = Task::start(pool.run('a', pool.run(inner_key, async {})));
        assert_causes(&[OWN_POOL]);
        assert_shows(&format!("waits for {name}"));
    }
}

#[test]
fn a_job_may_wait_for_its_own_limiter_or_its_own_key() {
    let _alone = alone();
    let builder = || Limiter::builder(Executor::new().clock());
    let by_limit = builder().limit(5).build();
    by_limit.set_limit(1);
    let by_key = builder().limit_per_key(1).build();
    for (limiter, cause) in [(by_limit, OWN_POOL), (by_key, PERMIT_HELD)] {
        let inner = |_| limiter.run(|_| endless()).key(7);
        let _task = Task::start(limiter.run(inner).key(7));
        assert_causes(&[cause]);
        assert_shows("waits for Limiter #1");
    }
}

#[test]
fn a_wait_for_a_rate_is_not_blamed_on_a_running_job() {
    let _alone = alone();
    let (clock, rate) = (
        Executor::new().clock(),
        Rate::per(1, Duration::from_secs(60)),
    );
    let limiter = Limiter::builder(clock.clone()).limit(2).rate(rate).build();
    let jobs = [(); 2].map(|()| Task::start(limiter.run(|_| endless())));
    assert_causes(&[THROTTLED]);
    drop(jobs);

    let limiter = RateLimiter::new(clock, rate);
    assert!(limiter.try_acquire());
    let _waiter = Task::start(limiter.acquire());
    assert_causes(&[THROTTLED]);
}

#[test]
fn a_pause_is_the_cause_until_it_ends() {
    let _alone = alone();
    let pool = Pool::new(1);
    pool.pause();
    let waiter = Task::start(pool.run(endless()));
    assert_causes(&[PAUSED]);
    pool.resume();
    assert_causes(&[NEVER_POLLED]);
    drop(waiter);

    let limiter = Limiter::builder(Executor::new().clock()).build();
    limiter.pause();
    let _waiter = Task::start(limiter.acquire());
    assert_causes(&[PAUSED]);
    limiter.resume();
    assert_shows("granted, not polled 1 slot");
}

#[test]
fn the_permits_that_exist_follow_every_change() {
    let _alone = alone();
    let semaphore = Semaphore::new(4);
    semaphore.add_permits(3);
    semaphore.add_permits_up_to(9, 8);
    semaphore.forget_permits(1);
    let (permit, line) = (semaphore.try_acquire_many(2).unwrap(), line!());
    permit.forget();
    let _waiter = Task::start(semaphore.acquire_many(6));
    assert_causes(&[TOO_LARGE]);
    assert_shows("wants 6 permits, but the total is 5");
    assert_shows(&format!("forgotten was taken at {}:{line}.", file!()));

    semaphore.reduce_permits(7);
    assert_causes(&["a semaphore has no permits."]);
    assert_shows("2 more removed than existed");
    semaphore.close();
    assert_eq!(report(), "Nothing is waiting.\n");
}

#[test]
fn a_sure_fault_comes_before_an_older_doubt() {
    let _alone = alone();
    let (held, small) = (Mutex::new(()), Semaphore::new(1));
    let _held = (held.try_lock(), Task::start(held.lock()));
    let _large = Task::start(small.acquire_many(2));
    assert_causes(&[TOO_LARGE, LOCK_HELD]);
}

#[test]
fn a_long_hold_is_a_cause_only_while_no_other_permit_changes_hands() {
    let _alone = alone();
    let semaphore = Semaphore::new(2);
    let (_long, brief) = (semaphore.try_acquire(), semaphore.try_acquire());
    let mut waiters = [(); 2].map(|()| holding(semaphore.acquire(), endless()));
    std::thread::sleep(secs(1));
    assert!(diagnostics::report().has_cause());

    drop(brief);
    waiters[0].resume();
    assert!(!diagnostics::report().has_cause(), "{}", report());
}

#[test]
fn a_cycle_through_poll_semaphores_is_named() {
    let _alone = alone();
    let semaphores = [(); 2].map(|()| PollSemaphore::new(Arc::new(Semaphore::new(1))));
    let acquire = |index: usize| {
        let mut semaphore = semaphores[index].clone();
        poll_fn(move |cx| semaphore.poll_acquire(cx))
    };
    let mut tasks = [0, 1].map(|index| holding(acquire(index), acquire(1 - index)));
    tasks.iter_mut().for_each(Task::resume);
    assert_causes(&[EACH_OTHER]);
}

#[test]
fn a_leaked_wait_goes_with_what_it_waited_for() {
    let _alone = alone();
    {
        let (semaphore, pool) = (Semaphore::new(0), Pool::new(1));
        pool.pause();
        std::mem::forget((
            Task::start(semaphore.acquire()),
            Task::start(pool.acquire()),
        ));
        assert_causes(&[PAUSED, "a semaphore has no permits."]);
    }
    assert_eq!(report(), "Nothing is waiting.\n");
}

#[test]
fn the_total_is_right_after_an_add_that_panics() {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("a broken waker");
        }
    }
    fn check<F: Future>(acquire: impl Fn() -> F, add: impl Fn(usize)) {
        let (mut first, waker) = (Box::pin(acquire()), Waker::from(Arc::new(Panics)));
        assert!(
            first
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        let _second = Task::start(acquire());
        assert!(catch_unwind(AssertUnwindSafe(|| add(1))).is_err());
        assert_shows("1 of 1 in use");
    }
    let _alone = alone();
    let (plain, capped) = (Semaphore::new(0), Semaphore::new(0));
    let barging = BargingSemaphore::new(0, 16);
    check(|| plain.acquire(), |n| plain.add_permits(n));
    check(|| capped.acquire(), |n| _ = capped.add_permits_up_to(n, 9));
    check(|| barging.acquire(), |n| barging.add_permits(n));

    assert!(catch_unwind(|| plain.add_permits(usize::MAX)).is_err());
    let _waiter = Task::start(plain.acquire_many(2));
    assert_shows("0 of 1 in use");
}
