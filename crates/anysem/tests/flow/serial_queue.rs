use std::cell::RefCell;
use std::future::{pending, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

use anysem::{SerialQueue, Spawn, Timer};
use anysem_testkit::{CountingWaker, Executor, ms};

#[test]
fn jobs_run_in_the_order_of_the_calls_and_never_overlap() {
    let (executor, queue) = (Executor::new(), SerialQueue::new());
    let jobs = [30, 20, 10].map(|needs| {
        let clock = executor.clock();
        queue.enqueue(async move {
            let began = clock.now();
            clock.sleep(ms(needs)).await;
            began
        })
    });
    let backwards = Vec::from_iter(jobs.into_iter().rev().map(|job| executor.spawn(job)));
    let began = Vec::from_iter(backwards.into_iter().map(|task| executor.block_on(task)));
    assert_eq!(began, [50, 30, 0].map(ms));
}

#[test]
fn an_unpolled_job_holds_up_the_rest_until_it_is_dropped() {
    let (queue, waker) = (SerialQueue::new(), CountingWaker::new());
    let [first, second] = [1, 2].map(|n| queue.enqueue(ready(n)));
    let mut third = pin!(queue.enqueue(ready(3)));
    assert!(waker.poll(third.as_mut()).is_pending());
    assert_eq!(queue.len(), 3);

    drop(first);
    assert_eq!((queue.len(), waker.wakes()), (2, 0));
    drop(second);
    assert_eq!((queue.len(), waker.wakes()), (1, 1));

    assert_eq!(waker.poll(third.as_mut()), Poll::Ready(3));
    assert!(
        queue.is_empty(),
        "a finished job leaves though its future is kept"
    );
}

#[test]
fn a_cancelled_job_is_gone_before_the_next_may_start() {
    struct NotesWakes<'a>(&'a CountingWaker, &'a RefCell<Vec<usize>>);
    impl Drop for NotesWakes<'_> {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0.wakes());
        }
    }
    let (queue, next_waker, seen) = (SerialQueue::new(), CountingWaker::new(), RefCell::default());
    let mut running = Box::pin(queue.enqueue(async {
        let _guard = NotesWakes(&next_waker, &seen);
        pending::<()>().await;
    }));
    let mut next = pin!(queue.enqueue(ready(())));
    assert!(CountingWaker::new().poll(running.as_mut()).is_pending());
    assert!(next_waker.poll(next.as_mut()).is_pending());
    drop(running);
    assert_eq!((seen.into_inner(), next_waker.wakes()), (vec![0], 1));
}

#[test]
fn a_job_that_panics_does_not_stop_the_queue() {
    let (executor, queue) = (Executor::new(), SerialQueue::new());
    let failing = queue.enqueue(async { panic!("job failed") });
    let next = queue.clone().enqueue(ready(2));
    assert!(catch_unwind(AssertUnwindSafe(|| executor.block_on(failing))).is_err());
    assert_eq!(executor.block_on(next), 2);
}
