use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anysem::{Mutex, Semaphore, SerialQueue, channel};
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use smol::future::yield_now;

use crate::{Crowd, Runtime};

crate::on_every_runtime!(
    a_task_runs_though_its_handle_is_not_polled,
    dropping_the_handle_aborts_the_task_and_frees_its_permit,
    a_panic_is_resumed_and_frees_its_permit,
    tasks_keep_to_the_limit,
    waiters_are_served_in_order,
    closing_fails_the_waiters,
    a_serial_queue_keeps_the_order_of_the_calls,
    a_channel_delivers_each_value_once,
);

async fn until_queued(semaphore: &Semaphore, waiters: usize) {
    while semaphore.queued() < waiters {
        yield_now().await;
    }
}

async fn a_task_runs_though_its_handle_is_not_polled(runtime: impl Runtime) {
    let (sender, receiver) = channel::unbounded();
    let _task = runtime.spawn(async move { sender.send(7) });
    assert_eq!(receiver.recv().await, Some(7));
}

async fn dropping_the_handle_aborts_the_task_and_frees_its_permit(runtime: impl Runtime) {
    let semaphore = Arc::new(Semaphore::new(1));
    let permit = semaphore.clone().try_acquire_owned().unwrap();
    let (started, has_started) = channel::unbounded();
    let task = runtime.spawn(async move {
        let _permit = permit;
        started.send(()).unwrap();
        pending::<()>().await;
    });
    has_started.recv().await;
    drop(task);
    assert!(semaphore.acquire().await.is_ok());
}

async fn a_panic_is_resumed_and_frees_its_permit(runtime: impl Runtime) {
    let semaphore = Arc::new(Semaphore::new(1));
    let acquire = semaphore.clone().acquire_owned();
    let task = runtime.spawn(async move {
        let _permit = acquire.await;
        std::panic::panic_any(42_u8);
    });
    let payload = AssertUnwindSafe(task).catch_unwind().await.unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&42_u8));
    assert_eq!(semaphore.available_permits(), 1);
}

async fn tasks_keep_to_the_limit(runtime: impl Runtime) {
    let shared = Arc::new((Semaphore::new(3), Crowd::default()));
    let tasks = (0..200).map(|_| {
        let shared = shared.clone();
        runtime.spawn(async move {
            let _permit = shared.0.acquire().await.unwrap();
            shared.1.visit(yield_now()).await;
        })
    });
    join_all(tasks).await;
    shared.1.assert_kept_to(3, 200);
    assert_eq!(shared.0.available_permits(), 3);
}

async fn waiters_are_served_in_order(runtime: impl Runtime) {
    let shared = Arc::new((Semaphore::new(0), Mutex::new(Vec::new())));
    let mut tasks = Vec::new();
    for id in 0..20 {
        let own = shared.clone();
        tasks.push(runtime.spawn(async move {
            let _permit = own.0.acquire().await.unwrap();
            own.1.lock().await.push(id);
        }));
        until_queued(&shared.0, id + 1).await;
    }
    shared.0.add_permits(1);
    join_all(tasks).await;
    assert_eq!(*shared.1.lock().await, Vec::from_iter(0..20));
}

async fn closing_fails_the_waiters(runtime: impl Runtime) {
    let semaphore = Arc::new(Semaphore::new(0));
    let tasks = [(); 5].map(|()| runtime.spawn(semaphore.clone().acquire_owned()));
    until_queued(&semaphore, 5).await;
    semaphore.close();
    assert!(join_all(tasks).await.iter().all(Result::is_err));
}

async fn a_serial_queue_keeps_the_order_of_the_calls(runtime: impl Runtime) {
    let (queue, (sender, receiver)) = (SerialQueue::new(), channel::unbounded());
    let jobs = Vec::from_iter((0..50).map(|id| {
        let sender = sender.clone();
        queue.enqueue(async move { sender.send(id).unwrap() })
    }));
    join_all(jobs.into_iter().rev().map(|job| runtime.spawn(job))).await;
    assert_eq!(
        receiver.take(50).collect::<Vec<_>>().await,
        Vec::from_iter(0..50)
    );
}

async fn a_channel_delivers_each_value_once(runtime: impl Runtime) {
    let (sender, receiver) = channel::bounded(2);
    let _senders = [0..1000, 1000..2000, 2000..3000].map(|values| {
        let sender = sender.clone();
        runtime.spawn(async move {
            for value in values {
                sender.send(value).await.unwrap();
            }
        })
    });
    drop(sender);
    let receivers = [(); 3].map(|()| runtime.spawn(receiver.clone().collect::<Vec<_>>()));
    let mut got = join_all(receivers).await.concat();
    got.sort();
    assert_eq!(got, Vec::from_iter(0..3000));
}
