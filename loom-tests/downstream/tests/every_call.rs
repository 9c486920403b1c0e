//! Each call that can tell what another thread has done is tried both before and after it.
//!
//! A model in which loom tried only one order would pass, whatever race the user's code had.
#![cfg(loom)]

use std::collections::HashSet;
use std::fmt::Debug;
use std::future::{Pending, pending};
use std::mem::{ManuallyDrop, forget};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use anysem::{
    BargingSemaphore, KeyedPool, Limiter, Mutex, Pool, Rate, RateLimiter, RwLock, Semaphore, Timer,
    channel,
};
use loom::thread;

/// As with `LOOM_MAX_PREEMPTIONS=2`.
fn with_recommended_bound() -> loom::model::Builder {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model
}

/// Fails unless `look` gives two answers in a race with `act`, whichever has the main thread.
#[track_caller]
fn assert_raced<S: 'static, A: Debug + 'static>(make: fn() -> S, look: fn(&S) -> A, act: fn(&S)) {
    for main_looks in [true, false] {
        let answers = Arc::new(std::sync::Mutex::new(HashSet::new()));
        let seen = Arc::clone(&answers);
        with_recommended_bound().check(move || {
            let shared = std::rc::Rc::new(make());
            let same = shared.clone();
            let answer = if main_looks {
                let other = thread::spawn(move || act(&same));
                (look(&shared), other.join().unwrap()).0
            } else {
                let other = thread::spawn(move || look(&same));
                act(&shared);
                other.join().unwrap()
            };
            seen.lock().unwrap().insert(format!("{answer:?}"));
        });
        let answers = answers.lock().unwrap();
        assert!(answers.len() > 1, "loom found only {answers:?}");
    }
}

/// Polls `future` once, and then cancels it.
fn is_ready(future: impl Future) -> bool {
    let cx = &mut Context::from_waker(Waker::noop());
    std::pin::pin!(future).poll(cx).is_ready()
}

struct StoppedClock;

impl Timer for StoppedClock {
    type Sleep = Pending<()>;

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn sleep(&self, _: Duration) -> Pending<()> {
        pending()
    }
}

#[test]
#[should_panic(expected = "divide by zero")]
fn a_division_by_the_free_permits_is_found() {
    loom::model(|| {
        let semaphore = Arc::new(Semaphore::new(1));
        let same = semaphore.clone();
        let taker = thread::spawn(move || same.try_acquire().unwrap().forget());
        let share = 100 / semaphore.available_permits();
        taker.join().unwrap();
        assert_eq!(share, 100);
    });
}

#[test]
fn of_a_semaphore() {
    let (one, none) = (|| Semaphore::new(1), || Semaphore::new(0));
    let takes: [fn(&Semaphore); 4] = [
        |it| forget(it.try_acquire()),
        |it| forget(it.blocking_acquire_timeout(Duration::ZERO)),
        |it| _ = it.forget_permits(1),
        |it| it.reduce_permits(1),
    ];
    let gives: [fn(&Semaphore); 3] = [
        |it| it.add_permits(1),
        |it| it.add_permits(2),
        |it| _ = it.add_permits_up_to(1, 1),
    ];
    let looks: [fn(&Semaphore) -> bool; 5] = [
        |it| it.available_permits() > 0,
        |it| it.try_acquire().is_ok(),
        |it| is_ready(it.acquire()),
        |it| it.forget_permits(1) > 0,
        |it| it.add_permits_up_to(1, 1) > 0,
    ];
    for look in looks {
        takes.iter().for_each(|&act| assert_raced(one, look, act));
        gives.iter().for_each(|&act| assert_raced(none, look, act));
    }
    assert_raced(none, Semaphore::queued, |it| _ = is_ready(it.acquire()));
    assert_raced(none, Semaphore::is_closed, |it| {
        _ = it.try_acquire();
        it.close();
    });
}

#[test]
fn of_a_barging_semaphore() {
    let [one, none]: [fn() -> _; 2] = [
        || BargingSemaphore::new(1, 4),
        || BargingSemaphore::new(0, 4),
    ];
    let looks: [fn(&BargingSemaphore) -> bool; 3] = [
        |it| it.available_permits() > 0,
        |it| it.try_acquire().is_ok(),
        |it| is_ready(it.acquire()),
    ];
    for look in looks {
        assert_raced(one, look, |it| forget(it.try_acquire()));
        assert_raced(none, look, |it| it.add_permits(1));
    }
    assert_raced(none, |it| it.queued(), |it| _ = is_ready(it.acquire()));
    assert_raced(none, |it| it.is_closed(), |it| it.close());
}

#[test]
fn of_the_locks() {
    let (mutex, lock) = (|| Mutex::new(()), || RwLock::new(()));
    assert_raced(mutex, |it| it.try_lock().is_ok(), |it| _ = it.try_lock());
    assert_raced(mutex, |it| is_ready(it.lock()), |it| _ = it.try_lock());
    assert_raced(lock, |it| it.try_read().is_ok(), |it| _ = it.try_write());
    assert_raced(lock, |it| it.try_write().is_ok(), |it| _ = it.try_read());
}

#[test]
fn of_a_channel() {
    type Ends = (channel::Sender<()>, channel::Receiver<()>);
    let looks: [fn(&Ends) -> bool; 5] = [
        |(sender, _)| sender.capacity() > 0,
        |(sender, _)| sender.try_reserve().is_ok(),
        |(_, receiver)| receiver.is_empty(),
        |(_, receiver)| receiver.try_recv().is_ok(),
        |(_, receiver)| is_ready(receiver.recv()),
    ];
    let make = || channel::bounded(1);
    for look in looks {
        assert_raced(make, look, |(sender, _)| _ = sender.try_send(()));
    }
    assert_raced(make, |it| it.0.is_closed(), |it| it.1.close());
}

#[test]
fn of_the_pools() {
    let pool = || Pool::new(1);
    assert_raced(pool, Pool::running, |it| _ = it.try_acquire());
    assert_raced(pool, Pool::queued, |it| {
        let _held = it.try_acquire();
        is_ready(it.acquire());
    });
    assert_raced(pool, |it| it.try_acquire().is_some(), Pool::pause);
    assert_raced(pool, Pool::limit, |it| it.set_limit(2));
    assert_raced(
        || KeyedPool::new(1),
        |it| it.try_acquire('a').is_some(),
        |it| _ = it.try_acquire('a'),
    );
}

#[test]
fn of_the_limiters() {
    let limiter = || Limiter::builder(StoppedClock).limit(1).build();
    assert_raced(limiter, |it| it.running(), |it| _ = it.try_acquire());
    assert_raced(limiter, |it| is_ready(it.acquire()), |it| it.pause());
    assert_raced(
        limiter,
        |it| is_ready(it.wait_idle()),
        |it| _ = it.try_acquire(),
    );
    assert_raced(
        || RateLimiter::new(StoppedClock, Rate::per_second(1)),
        |it| it.try_acquire(),
        |it| _ = it.try_acquire(),
    );
}

#[test]
#[should_panic(expected = "deadlock")]
fn locks_taken_in_opposite_orders_are_found_with_the_recommended_bound() {
    fn lock_both(locks: Arc<[Mutex<()>; 2]>, first: usize) {
        struct Unpark(thread::Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        // Leaked, because a guard that is dropped after loom has found a deadlock aborts the test.
        let mut task = ManuallyDrop::new(Box::pin(async move {
            drop((locks[first].lock().await, locks[1 - first].lock().await));
        }));
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        while task
            .as_mut()
            .poll(&mut Context::from_waker(&waker))
            .is_pending()
        {
            thread::park();
        }
    }
    with_recommended_bound().check(|| {
        let locks = Arc::new([Mutex::new(()), Mutex::new(())]);
        let same = locks.clone();
        thread::spawn(move || lock_both(same, 1));
        lock_both(locks, 0);
    });
}
