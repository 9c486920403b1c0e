//! `PollSemaphore`.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use anysem_core::{PollSemaphore, Semaphore};
use futures_core::Stream;

use crate::task::Task;

fn with_permits(permits: usize) -> (Arc<Semaphore>, PollSemaphore) {
    let semaphore = Arc::new(Semaphore::new(permits));
    (Arc::clone(&semaphore), PollSemaphore::new(semaphore))
}

/// How many permits one poll gives. They are returned at once.
fn poll(polled: &mut PollSemaphore, permits: u32) -> Poll<Option<usize>> {
    let result = polled.poll_acquire_many(&mut Context::from_waker(Waker::noop()), permits);
    result.map(|permit| permit.map(|permit| permit.num_permits()))
}

#[test]
fn it_keeps_its_place_between_polls_and_wakes_the_latest_task() {
    let (semaphore, mut polled) = with_permits(0);
    assert!(poll(&mut polled, 1).is_pending());
    let behind = Task::waiting(semaphore.acquire());
    let mut task = Task::waiting(std::future::poll_fn(|cx| polled.poll_acquire(cx)));
    semaphore.add_permits(1);
    assert_eq!((task.wakes(), behind.wakes()), (1, 0));
    assert!(task.finish().is_some());
    assert_eq!(behind.wakes(), 1);
}

#[test]
fn a_different_number_gives_up_the_place_and_the_grant() {
    let (semaphore, mut polled) = with_permits(1);
    assert!(poll(&mut polled, 2).is_pending());
    assert_eq!(poll(&mut polled, 1), Poll::Ready(Some(1)));

    assert!(poll(&mut polled, 2).is_pending());
    polled.add_permits(1);
    assert!(poll(&mut polled, 3).is_pending());
    assert_eq!(poll(&mut polled, 2), Poll::Ready(Some(2)));
    assert_eq!((polled.available_permits(), semaphore.queued()), (2, 0));
}

#[test]
fn a_clone_has_no_place_and_into_inner_returns_the_grant() {
    let (semaphore, mut polled) = with_permits(0);
    assert!(poll(&mut polled, 1).is_pending());
    let mut clone = polled.clone();
    assert_eq!(semaphore.queued(), 1);
    semaphore.add_permits(1);
    assert!(poll(&mut clone, 1).is_pending());
    assert!(Arc::ptr_eq(&polled.into_inner(), &clone.clone_inner()));
    assert_eq!(poll(&mut clone, 1), Poll::Ready(Some(1)));
}

#[test]
fn the_stream_ends_for_good_at_close() {
    let (_, mut polled) = with_permits(1);
    let cx = &mut Context::from_waker(Waker::noop());
    let first = Pin::new(&mut polled).poll_next(cx);
    assert!(matches!(first, Poll::Ready(Some(_))));
    assert!(Pin::new(&mut polled).poll_next(cx).is_pending());
    polled.close();
    for _ in 0..2 {
        assert!(matches!(
            Pin::new(&mut polled).poll_next(cx),
            Poll::Ready(None)
        ));
    }
}

#[test]
fn only_the_first_wait_allocates() {
    let (semaphore, mut polled) = with_permits(1);
    let free = allocation_counter::measure(|| assert!(poll(&mut polled, 1).is_ready()));
    let waits = allocation_counter::measure(|| {
        for _ in 0..100 {
            let held = semaphore.try_acquire().unwrap();
            assert!(poll(&mut polled, 1).is_pending());
            drop(held);
            assert!(poll(&mut polled, 1).is_ready());
        }
    });
    assert_eq!((free.count_total, waits.count_total), (0, 1));
}
