//! Wakers are foreign code: they may call back in, own a permit, or panic.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{RawWaker, RawWakerVTable, Waker};

use anysem_core::Semaphore;
use waker_fn::waker_fn;

use crate::task::{Task, assert_panics};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Call {
    Clone,
    Wake,
    Drop,
}

/// A waker that runs `hook` on every call through its table. `std::task::Wake` cannot see clones.
pub(crate) fn hooked<F: Fn(Call) + Send + Sync + 'static>(hook: F) -> Waker {
    fn raw<F: Fn(Call)>(hook: *const ()) -> RawWaker {
        RawWaker::new(
            hook,
            const { &RawWakerVTable::new(clone::<F>, wake::<F>, |_| unreachable!(), drop::<F>) },
        )
    }
    unsafe fn clone<F: Fn(Call)>(hook: *const ()) -> RawWaker {
        // SAFETY: `hook` is a live `Arc<F>`, whose count goes up only if the clone comes about.
        unsafe {
            (*hook.cast::<F>())(Call::Clone);
            Arc::increment_strong_count(hook.cast::<F>());
        }
        raw::<F>(hook)
    }
    unsafe fn wake<F: Fn(Call)>(hook: *const ()) {
        // SAFETY: the waker that is spent here owns one count of the `Arc<F>`.
        (unsafe { Arc::from_raw(hook.cast::<F>()) })(Call::Wake);
    }
    unsafe fn drop<F: Fn(Call)>(hook: *const ()) {
        // SAFETY: as in `wake`.
        (unsafe { Arc::from_raw(hook.cast::<F>()) })(Call::Drop);
    }
    // SAFETY: the table keeps the count right, and `F` may be shared between threads.
    unsafe { Waker::from_raw(raw::<F>(Arc::into_raw(Arc::new(hook)).cast())) }
}

/// A waker that panics at the first `call`.
pub(crate) fn panicking_once(call: Call) -> Waker {
    let calls = AtomicUsize::new(0);
    hooked(move |made| assert!(made != call || calls.fetch_add(1, SeqCst) > 0, "bad waker"))
}

#[test]
fn every_call_into_a_waker_may_use_the_list() {
    let semaphore = Arc::new(Semaphore::new(0));
    let calls = Arc::new(AtomicUsize::new(0));
    let (inner, counted) = (semaphore.clone(), calls.clone());
    // A cancel needs the list, so it would hang if this thread held it.
    let reentrant = move |_| {
        let mut task = Task::new(inner.request(9).priority(-1).acquire());
        assert!(!matches!(task.poll(), std::task::Poll::Ready(Ok(_))));
        counted.fetch_add(1, SeqCst);
    };
    let wakers = [hooked(reentrant.clone()), hooked(reentrant)];

    let [mut granted, mut passed_to, cancelled, mut closed] =
        [(); 4].map(|()| Task::waiting_with(semaphore.acquire(), &wakers[0]));
    assert!(granted.poll_with(&wakers[1]).is_pending());
    semaphore.add_permits(1);
    drop(granted.finish().unwrap());
    drop(cancelled);
    let _held = passed_to.finish().unwrap();
    semaphore.close();
    assert!(closed.finish().is_err());
    // Each of the five clones ended in one wake or one drop.
    assert_eq!(calls.load(SeqCst), 10);
}

#[test]
fn a_waker_may_own_a_permit() {
    let semaphore = Arc::new(Semaphore::new(1));
    let permit = semaphore.clone().try_acquire_owned().unwrap();
    let waker = waker_fn(move || _ = &permit);
    let first = Task::waiting_with(semaphore.acquire(), &waker);
    let mut second = Task::waiting(semaphore.acquire());
    drop((waker, first));
    assert_eq!(second.wakes(), 1);
    assert!(second.finish().is_ok());
}

#[test]
fn a_permit_freed_while_the_waker_is_cloned_is_taken() {
    let semaphore = Arc::new(Semaphore::new(0));
    let inner = semaphore.clone();
    let waker = hooked(move |call| match call {
        Call::Clone => inner.add_permits(1),
        Call::Wake | Call::Drop => {}
    });
    assert!(Task::new(semaphore.acquire()).poll_with(&waker).is_ready());
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn a_panicking_wake_strands_nobody() {
    let ways: [fn(&Semaphore); 3] = [
        |semaphore| semaphore.add_permits(3),
        |semaphore| _ = semaphore.add_permits_up_to(3, 0),
        Semaphore::close,
    ];
    for serve in ways {
        let semaphore = Semaphore::new(0);
        let mut first = Task::waiting_with(semaphore.acquire(), &panicking_once(Call::Wake));
        let others = [(); 2].map(|()| Task::waiting(semaphore.acquire()));
        assert_panics("bad waker", || serve(&semaphore));
        assert_eq!(others.each_ref().map(Task::wakes), [1, 1]);
        assert!(first.poll().is_ready());
        drop(others);
        assert_eq!(
            semaphore.available_permits(),
            if semaphore.is_closed() { 0 } else { 3 }
        );
    }
}

#[cfg(feature = "std")]
#[test]
fn many_panicking_wakes_are_one_panic() {
    const WAITERS: usize = crate::sized(1_000, 10);
    let semaphore = Semaphore::new(0);
    let waker = waker_fn(|| std::panic::resume_unwind(Box::new("bad waker")));
    let waiters: Vec<_> = (0..WAITERS)
        .map(|_| Task::waiting_with(semaphore.acquire(), &waker))
        .collect();
    assert_panics("bad waker", || semaphore.add_permits(WAITERS));
    assert_eq!(semaphore.queued(), 0);
    drop(waiters);
    assert_eq!(semaphore.available_permits(), WAITERS);
}

#[test]
fn a_cancel_that_wakes_a_panicking_waker_is_complete() {
    for granted in [false, true] {
        let semaphore = Semaphore::new(1);
        let head = Task::waiting(semaphore.acquire_many(2));
        let next = Task::waiting_with(semaphore.acquire(), &panicking_once(Call::Wake));
        semaphore.add_permits(usize::from(granted));
        assert_panics("bad waker", || drop(head));
        assert_eq!(semaphore.queued(), 0);
        drop(next);
        assert_eq!(semaphore.available_permits(), 1 + usize::from(granted));
    }
}

#[test]
fn a_panicking_clone_leaves_the_acquire_as_it_was() {
    let semaphore = Semaphore::new(0);
    let mut task = Task::new(semaphore.acquire());
    for queued in [0, 1] {
        assert_panics("bad waker", || task.poll_with(&panicking_once(Call::Clone)));
        assert_eq!(semaphore.queued(), queued);
        assert!(task.poll().is_pending());
    }
    semaphore.add_permits(1);
    assert_eq!(task.wakes(), 1);
}

#[test]
fn a_panicking_drop_strands_nobody() {
    let semaphore = Semaphore::new(1);
    let wakers = [(); 2].map(|()| panicking_once(Call::Drop));
    let head = Task::waiting_with(semaphore.acquire_many(2), &wakers[0]);
    let mut next = Task::waiting_with(semaphore.acquire(), &wakers[1]);
    assert_panics("bad waker", || next.poll());
    assert_panics("bad waker", || drop(head));
    assert_eq!(next.wakes(), 1);
    drop(next);
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn a_panicking_drop_of_a_needless_clone_leaks_no_permit() {
    let semaphore = Arc::new(Semaphore::new(0));
    let (inner, drops) = (semaphore.clone(), AtomicUsize::new(0));
    let waker = hooked(move |call| match call {
        Call::Clone => inner.add_permits(1),
        Call::Wake | Call::Drop => assert!(drops.fetch_add(1, SeqCst) > 0, "bad waker"),
    });
    let mut task = Task::new(semaphore.acquire());
    assert_panics("bad waker", || task.poll_with(&waker));
    drop(task);
    assert_eq!(semaphore.available_permits(), 1);
}
