//! A waker that panics strands no other waiter and loses no slot, in any pattern.

use std::future::{pending, poll_fn, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use anysem::channel::{self, PollSender, TryRecvError};
use anysem::{KeyedPool, Pool, Semaphore, SerialQueue, SharedPool, batches};
use anysem_testkit::{CountingWaker, Executor};
use futures_util::future::{FutureExt, LocalBoxFuture};
use futures_util::stream::{self, StreamExt};

use crate::support::{assert_all_free, waiting};

type Wait<'a> = LocalBoxFuture<'a, ()>;

fn wait<'a>(future: impl Future + 'a) -> Wait<'a> {
    future.map(drop).boxed_local()
}

/// Polls `wait` with a waker that panics.
#[track_caller]
fn broken(mut wait: Wait<'_>) -> Wait<'_> {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("a broken waker");
        }
    }
    let waker = Waker::from(Arc::new(Panics));
    assert!(
        wait.poll_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );
    wait
}

#[track_caller]
fn assert_waker_panics<T>(call: impl FnOnce() -> T) {
    let panic = catch_unwind(AssertUnwindSafe(call)).err();
    let panic = panic.expect("no waker panicked");
    assert_eq!(panic.downcast_ref(), Some(&"a broken waker"));
}

/// Queues `waits` in order, all but the last with a waker that panics. `event` must wake the last,
/// and let each of them finish.
#[track_caller]
fn assert_last_is_woken<T>(
    waits: impl IntoIterator<Item = impl Future>,
    event: impl FnOnce() -> T,
) {
    let mut waits: Vec<_> = waits.into_iter().map(wait).collect();
    let mut last = waits.pop().unwrap();
    let waits: Vec<_> = waits.into_iter().map(broken).collect();
    let task = CountingWaker::new();
    assert!(task.poll(last.as_mut()).is_pending());

    assert_waker_panics(event);
    assert!(task.wakes() > 0, "the last waiter was stranded");
    assert!(task.poll(last.as_mut()).is_ready());
    assert!(waits.into_iter().all(|wait| wait.now_or_never().is_some()));
}

/// Each way to wait for one slot.
fn waits_for_a_slot(pool: &Arc<Pool>) -> [Wait<'_>; 6] {
    [
        wait(pool.acquire()),
        wait(Arc::clone(pool).acquire_owned()),
        wait(pool.run(ready(()))),
        wait(pool.map([()], ready)),
        wait(pool.stream(stream::iter([()]), ready).into_future()),
        wait((pool.stream_unordered(stream::iter([()]), ready)).into_future()),
    ]
}

#[test]
fn a_resume_or_a_higher_limit_wakes_every_kind_of_waiter() {
    for last in 0..6 {
        let pool = Arc::new(Pool::new(6));
        let waits = || {
            let mut waits = waits_for_a_slot(&pool);
            waits.swap(last, 5);
            waits
        };
        pool.pause();
        assert_last_is_woken(waits(), || pool.resume());

        pool.set_limit(1);
        let running = pool.try_acquire();
        assert_last_is_woken(waits(), || pool.set_limit(7));
        drop(running);
        assert_all_free(&pool, 7);
    }
}

#[test]
fn a_dropped_map_frees_every_slot() {
    let pool = Pool::new(3);
    let map = waiting(pool.map(0..3, |_| pending::<()>()));
    assert_last_is_woken([(); 3].map(|()| pool.acquire()), || drop(map));
    assert_all_free(&pool, 3);
}

#[test]
fn a_higher_limit_widens_a_streams_window() {
    let pool = Pool::new(1);
    let job = async |n| {
        if n == 0 {
            pending().await
        }
    };
    let mut outputs = pool.stream(stream::iter(0..2), job);
    let task = CountingWaker::new();
    let mut next = wait(outputs.next());
    assert!(task.poll(next.as_mut()).is_pending());
    let _queued = broken(wait(pool.acquire()));

    assert_waker_panics(|| pool.set_limit(3));
    assert_eq!(task.wakes(), 1);
}

#[test]
fn an_idle_pool_wakes_every_watcher() {
    let pool = Pool::new(1);
    let running = pool.try_acquire();
    assert_last_is_woken([(); 3].map(|()| pool.wait_idle()), || drop(running));
    assert_all_free(&pool, 1);
}

#[test]
fn a_spawn_stream_passes_on_the_slot_that_its_consumer_never_comes_for() {
    let (executor, pool) = (Executor::new(), Arc::new(Pool::new(1)));
    let running = pool.try_acquire();
    let mut outputs = pool.spawn_stream(&executor, stream::iter([()]), ready);
    drop(broken(wait(outputs.next())));
    // The stream's extra task goes to sleep, so that it too must be woken.
    executor.block_on(anysem::Timer::sleep(
        &executor.clock(),
        anysem_testkit::ms(1),
    ));

    assert_waker_panics(|| drop(running));
    executor.block_on(pool.run(ready(())));
}

#[test]
fn a_keyed_slot_frees_both_limits_and_its_key() {
    let pool = KeyedPool::new(1).overall_limit(1);
    let running = pool.try_acquire("a");
    let (task, mut same_key) = (CountingWaker::new(), wait(pool.acquire("a")));
    assert!(task.poll(same_key.as_mut()).is_pending());
    let other_key = broken(wait(pool.acquire("b")));

    assert_waker_panics(|| drop(running));
    assert_eq!(task.wakes(), 1);
    assert_eq!(other_key.now_or_never(), Some(()));
    assert_eq!(same_key.now_or_never(), Some(()));
    assert_eq!(pool.active_keys(), 0);
    assert_all_free(pool.overall(), 1);
}

#[test]
fn the_jobs_of_a_map_or_batch_are_still_polled() {
    let (pool, gate) = (Pool::new(2), Semaphore::new(0));
    let job = |_| gate.acquire();
    let waits = [wait(pool.map(0..2, job)), wait(batches(2, 0..2, job))];
    assert_last_is_woken(waits.into_iter().chain([wait(job(0))]), || gate.close());
    assert_all_free(&pool, 2);
}

#[test]
fn a_serial_queue_goes_on() {
    let queue = SerialQueue::new();
    let [first, second, mut third] = [(); 3].map(|()| wait(queue.enqueue(ready(()))));
    let (second, task) = (broken(second), CountingWaker::new());
    assert!(task.poll(third.as_mut()).is_pending());

    assert_waker_panics(|| first.now_or_never());
    drop(second);
    assert_eq!((task.wakes(), third.now_or_never()), (1, Some(())));
    assert!(queue.is_empty());
}

#[test]
fn the_last_end_of_a_channel_wakes_the_whole_other_side() {
    let (sender, receiver) = channel::bounded::<()>(1);
    assert_last_is_woken([(); 3].map(|()| receiver.recv()), || drop(sender));

    let (sender, receiver) = channel::bounded(1);
    let value = Arc::new(());
    sender.try_send(Arc::clone(&value)).unwrap();
    let waits = [(); 2].map(|()| wait(sender.reserve()));
    let waits = waits.into_iter().chain([wait(sender.closed())]);
    assert_last_is_woken(waits, || drop(receiver));
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn a_value_and_room_pass_to_the_next_in_the_queue() {
    let (sender, receiver) = channel::bounded(1);
    let (first, task) = (broken(wait(receiver.recv())), CountingWaker::new());
    let mut second = receiver.recv().boxed();
    assert!(task.poll(second.as_mut()).is_pending());
    assert_waker_panics(|| sender.try_send(7));
    drop(first);
    assert_eq!((task.wakes(), second.now_or_never()), (1, Some(Some(7))));

    let room = sender.try_reserve().unwrap();
    let (first, mut second) = (broken(wait(sender.send(8))), wait(sender.send(9)));
    assert!(task.poll(second.as_mut()).is_pending());
    assert_waker_panics(|| drop(room));
    drop(first);
    assert_eq!((task.wakes(), second.now_or_never()), (2, Some(())));
    assert_eq!((receiver.try_recv(), sender.capacity()), (Ok(9), 1));
}

#[test]
fn a_closed_poll_sender_lets_go_of_the_channel_with_its_last_value() {
    let (sender, receiver) = channel::bounded(1);
    let mut sender = PollSender::new(sender);
    assert!(
        poll_fn(|cx| sender.poll_reserve(cx))
            .now_or_never()
            .is_some()
    );
    sender.close();
    assert_last_is_woken([(); 2].map(|()| receiver.recv()), || sender.send_item(()));
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
}
