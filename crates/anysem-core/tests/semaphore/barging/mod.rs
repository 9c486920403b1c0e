//! `BargingSemaphore`, case by case. `reference.rs` mixes the calls.

mod reference;

use std::future::poll_fn;
use std::mem::replace;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use anysem_core::{
    BargingAcquire, BargingAcquireOwned, BargingPermit, BargingSemaphore, OwnedBargingPermit,
    TryAcquireError,
};
use futures_core::FusedFuture;
use futures_util::{StreamExt, stream};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::task::{Task, assert_panics, poll_with};
use crate::wakers::{Call, hooked, panicking_once};

assert_impl_all!(BargingSemaphore: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
assert_impl_all!(BargingPermit<'_>: Send, Sync, Unpin, UnwindSafe);
assert_impl_all!(OwnedBargingPermit: Send, Sync, Unpin, UnwindSafe);
assert_impl_all!(BargingAcquire<'_>: Send, Sync);
assert_impl_all!(BargingAcquireOwned: Send, Sync);
assert_not_impl_any!(BargingAcquire<'_>: Unpin);
assert_not_impl_any!(BargingAcquireOwned: Unpin);

/// More than any bound in these tests.
const ENDLESS: usize = crate::sized(40_000, 200);

/// How many arrivals in a row get a permit, each giving it straight back.
fn overtakes_left(semaphore: &BargingSemaphore) -> usize {
    (0..ENDLESS)
        .take_while(|_| semaphore.try_acquire().is_ok())
        .count()
}

#[test]
fn a_head_that_is_never_polled_is_overtaken_exactly_to_the_bound() {
    for bound in [0, 1, 16, 127] {
        let semaphore = BargingSemaphore::new(0, bound);
        let waiters = [(); 3].map(|()| Task::waiting(semaphore.acquire()));
        semaphore.add_permits(1);
        for mut head in waiters {
            assert_eq!(overtakes_left(&semaphore), bound);
            assert_eq!(head.wakes(), 1);
            drop(head.finish().unwrap());
        }
        assert_eq!(overtakes_left(&semaphore), ENDLESS);
    }
}

#[test]
fn a_stream_and_its_consumer_finish_although_a_job_queued_in_a_burst() {
    let semaphore = &BargingSemaphore::new(4, 16);
    let burst = semaphore.try_acquire_many(3).unwrap();
    let job = |_| async {
        let _permit = semaphore.acquire().await.unwrap();
        let mut has_yielded = false;
        poll_fn(|cx| {
            cx.waker().wake_by_ref();
            if replace(&mut has_yielded, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    };
    let mut consumer = Task::waiting(async {
        let mut jobs = stream::iter(0..3).map(job).buffered(2);
        while jobs.next().await.is_some() {
            for _ in 0..100 {
                drop(semaphore.acquire().await.unwrap());
            }
        }
    });
    assert_eq!(semaphore.queued(), 1);
    drop(burst);
    assert!((0..10).any(|_| consumer.poll().is_ready()), "it hangs");
}

#[test]
fn a_waiter_that_is_never_polled_holds_up_only_its_own_permits() {
    for (bound, weight, at_once) in [(0, 1, 1), (16, 1, 1), (16, 1, 4), (16, 2, 1), (16, 2, 2)] {
        let semaphore = BargingSemaphore::new(0, bound);
        let mut unpolled = Task::waiting(semaphore.acquire_many(weight));
        let mut behind = Task::waiting(semaphore.acquire());
        (0..4 / at_once).for_each(|_| semaphore.add_permits(at_once));

        assert_eq!(behind.wakes(), 1);
        drop(behind.finish().unwrap());
        assert_eq!(overtakes_left(&semaphore), ENDLESS);
        let _others = semaphore.try_acquire_many(4 - weight).unwrap();
        assert!(unpolled.finish().is_ok());
    }
}

#[test]
#[cfg_attr(miri, ignore = "it counts to 32,767")]
fn a_bound_too_large_for_the_word_is_still_a_bound() {
    let semaphore = BargingSemaphore::new(1, usize::MAX);
    let _head = Task::waiting(semaphore.acquire_many(2));
    let ceiling = if usize::BITS == 64 { 32_767 } else { 127 };
    assert_eq!(overtakes_left(&semaphore), ceiling);
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn an_overtaken_head_yields_once_and_then_sleeps() {
    let semaphore = BargingSemaphore::new(0, 16);
    let mut head = Task::waiting(semaphore.acquire());
    semaphore.add_permits(1);
    let overtaker = semaphore.try_acquire().unwrap();
    for wakes in [2, 2, 2] {
        assert!(head.poll().is_pending());
        assert_eq!(head.wakes(), wakes);
    }
    drop(overtaker);
    assert_eq!(head.wakes(), 3);
    assert!(head.finish().is_ok());
}

#[test]
fn close_fails_a_head_that_has_yielded_although_its_permit_is_free() {
    let semaphore = BargingSemaphore::new(0, 16);
    let mut head = Task::waiting(semaphore.acquire());
    semaphore.add_permits(1);
    let overtaker = semaphore.try_acquire().unwrap();
    assert!(head.poll().is_pending());
    drop(overtaker);
    semaphore.close();
    assert!(head.finish().is_err());
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn a_waiter_is_not_woken_for_permits_that_the_one_before_took() {
    let semaphore = BargingSemaphore::new(0, 16);
    let [mut first, second] = [(); 2].map(|()| Task::waiting(semaphore.acquire()));
    semaphore.add_permits(1);
    let permit = first.finish().unwrap();
    assert_eq!(second.wakes(), 0);
    drop(permit);
    assert_eq!(second.wakes(), 1);
}

#[test]
fn guards_split_merge_and_forget() {
    let semaphore = Arc::new(BargingSemaphore::new(10, 16));
    let mut borrowed = semaphore.try_acquire_many(4).unwrap();
    assert!(borrowed.split(5).is_none());
    borrowed.split(1).unwrap().forget();
    borrowed.merge(semaphore.try_acquire().unwrap());
    assert!(std::ptr::eq(borrowed.semaphore(), &*semaphore));

    let mut owned = Task::new(semaphore.clone().acquire_many_owned(3))
        .finish()
        .unwrap();
    owned.split(1).unwrap().forget();
    owned.merge(semaphore.clone().try_acquire_owned().unwrap());
    assert!(Arc::ptr_eq(owned.semaphore(), &semaphore));
    assert_eq!((borrowed.num_permits(), owned.num_permits()), (4, 3));

    let other = BargingSemaphore::new(1, 16);
    assert_panics("different semaphore", || {
        borrowed.merge(other.try_acquire().unwrap())
    });
    drop((borrowed, owned));
    assert_eq!(
        (semaphore.available_permits(), other.available_permits()),
        (8, 1)
    );
}

#[test]
fn a_finished_acquire_lets_go_of_the_semaphore_and_says_that_it_is_finished() {
    for close in [false, true] {
        let semaphore = Arc::new(BargingSemaphore::new(0, 16));
        let mut acquire = pin!(semaphore.clone().acquire_owned());
        assert!(poll_with(acquire.as_mut(), Waker::noop()).is_pending());
        assert!(!acquire.is_terminated());
        semaphore.add_permits(1);
        if close {
            semaphore.close();
        }
        assert!(poll_with(acquire.as_mut(), Waker::noop()).is_ready());
        assert!(acquire.is_terminated());
        assert_eq!(Arc::strong_count(&semaphore), 1);
        assert_panics("after it had finished", || {
            poll_with(acquire, Waker::noop())
        });
    }
}

#[test]
fn counts_never_wrap() {
    const MAX: usize = BargingSemaphore::MAX_PERMITS;
    assert_eq!(MAX.count_ones(), if usize::BITS == 64 { 47 } else { 23 });
    assert_panics("MAX_PERMITS", || BargingSemaphore::new(MAX + 1, 0));

    let semaphore = BargingSemaphore::new(MAX, 16);
    let permit = semaphore.try_acquire().unwrap();
    for too_many in [2, MAX + 1, usize::MAX] {
        assert_panics("MAX_PERMITS", || semaphore.add_permits(too_many));
    }
    semaphore.add_permits(1);
    assert_panics("MAX_PERMITS", || drop(permit));
    assert_eq!(semaphore.available_permits(), MAX);

    #[cfg(target_pointer_width = "32")]
    {
        assert_panics("MAX_PERMITS", || semaphore.acquire_many(u32::MAX));
        assert_panics("MAX_PERMITS", || semaphore.try_acquire_many(u32::MAX));
    }
}

#[test]
fn nothing_allocates() {
    let semaphore = Arc::new(BargingSemaphore::new(0, 1));
    let allocations = allocation_counter::measure(|| {
        let mut head = pin!(semaphore.clone().acquire_owned());
        let mut closed = pin!(semaphore.acquire_many(9));
        assert!(poll_with(head.as_mut(), Waker::noop()).is_pending());
        assert!(poll_with(closed.as_mut(), Waker::noop()).is_pending());
        assert!(poll_with(pin!(semaphore.acquire()), Waker::noop()).is_pending());
        semaphore.add_permits(1);
        assert_eq!(overtakes_left(&semaphore), 1);
        assert!(poll_with(head, Waker::noop()).is_ready());
        semaphore.close();
        assert!(poll_with(closed, Waker::noop()).is_ready());
    });
    assert_eq!(allocations.count_total, 0);
    assert_eq!(
        semaphore.try_acquire().unwrap_err(),
        TryAcquireError::Closed
    );
}

#[test]
fn a_permit_freed_while_the_head_goes_back_to_sleep_wakes_it() {
    let semaphore = Arc::new(BargingSemaphore::new(0, 16));
    let mut head = Task::waiting(semaphore.acquire());
    semaphore.add_permits(1);
    semaphore.try_acquire().unwrap().forget();
    assert!(head.poll().is_pending());

    let inner = semaphore.clone();
    let (sender, calls) = std::sync::mpsc::channel();
    let waker = hooked(move |call| match call {
        Call::Clone => inner.add_permits(1),
        Call::Wake => sender.send(()).unwrap(),
        Call::Drop => {}
    });
    assert!(head.poll_with(&waker).is_pending());
    assert_eq!(calls.try_iter().count(), 1);
    assert!(head.finish().is_ok());
}

#[test]
fn a_waker_that_panics_strands_nobody_and_leaks_no_permit() {
    let semaphore = BargingSemaphore::new(0, 16);
    let mut head = Task::waiting_with(semaphore.acquire(), &panicking_once(Call::Wake));
    let mut next = Task::waiting(semaphore.acquire());
    assert_panics("bad waker", || semaphore.add_permits(2));
    assert_eq!(next.wakes(), 1);
    drop((head.finish().unwrap(), next.finish().unwrap()));
    assert_eq!(semaphore.available_permits(), 2);
}

#[test]
fn a_head_whose_waker_panics_keeps_its_place_or_passes_it_on() {
    for cancel in [false, true] {
        let semaphore = BargingSemaphore::new(0, 0);
        let mut head = Task::waiting(semaphore.acquire_many(2));
        let next = Task::waiting(semaphore.acquire());
        semaphore.add_permits(1);
        assert_panics("bad waker", || head.poll_with(&panicking_once(Call::Clone)));
        assert_eq!((semaphore.queued(), next.wakes()), (2, 0));
        if !cancel {
            semaphore.add_permits(1);
            drop(head.finish().unwrap());
        }
        drop(head);
        assert_eq!(next.wakes(), 1);
    }
}

#[test]
fn a_panicking_drop_of_the_heads_waker_strands_nobody() {
    let semaphore = BargingSemaphore::new(1, 0);
    let waker = panicking_once(Call::Drop);
    let head = Task::waiting_with(semaphore.acquire_many(2), &waker);
    let mut next = Task::waiting(semaphore.acquire());
    assert_panics("bad waker", || drop(head));
    assert_eq!(next.wakes(), 1);
    assert!(next.finish().is_ok());
}
