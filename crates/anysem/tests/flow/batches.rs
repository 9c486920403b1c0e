use std::cell::RefCell;
use std::future::ready;
use std::pin::pin;

use anysem::{Spawn, Timer, batches};
use anysem_testkit::{CountingWaker, Executor, ms};
use futures_util::FutureExt;

#[test]
fn a_batch_is_pulled_and_begun_when_the_slowest_job_before_it_ends() {
    let executor = Executor::new();
    let (clock, pulled) = (&executor.clock(), RefCell::new(Vec::new()));
    let items = [30, 0, 10, 0, 0, 0, 5, 20, 5, 7].into_iter();
    let items = items.inspect(|_| pulled.borrow_mut().push(clock.now()));
    let ended = executor.block_on(batches(3, items, |needs| async move {
        clock.sleep(ms(needs)).await;
        clock.now()
    }));
    assert_eq!(
        pulled.into_inner(),
        [0, 0, 0, 30, 30, 30, 30, 30, 30, 50].map(ms)
    );
    assert_eq!(ended, [30, 0, 10, 30, 30, 30, 35, 50, 35, 57].map(ms));
}

#[test]
fn any_number_of_items_comes_back_whole() {
    let executor = Executor::new();
    let clock = executor.clock();
    for size in [1, 2, 1000, usize::MAX] {
        for count in [0, 1, 2, 2000] {
            let job = |n: u64| clock.sleep(ms(n % 2)).map(move |()| n);
            let outputs = executor.block_on(batches(size, 0..count, job));
            assert_eq!(outputs, Vec::from_iter(0..count));
        }
    }
}

#[test]
fn jobs_that_are_always_ready_still_yield() {
    let waker = CountingWaker::new();
    assert!(waker.poll(pin!(batches(2, 0..100_000, ready))).is_pending());
    assert_eq!(waker.wakes(), 1);
}

#[test]
fn batches_of_borrowed_items_can_be_spawned() {
    let executor = Executor::new();
    let task = executor.spawn(async {
        let words = ["a", "bc", "def"].map(String::from);
        batches(
            2,
            words.iter().map(|word| word.as_str()),
            |word| async move { word.len() },
        )
        .await
    });
    assert_eq!(executor.block_on(task), [1, 2, 3]);
}

#[test]
fn a_size_of_zero_is_named() {
    crate::assert_panics_naming("size", || batches(0, [1], ready));
}
