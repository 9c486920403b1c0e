//! Counts never wrap: too many permits is a panic that leaves the semaphore as it was.

use std::sync::Arc;

use anysem_core::Semaphore;

use crate::task::{Task, assert_panics};

const MAX: usize = Semaphore::MAX_PERMITS;
const TOO_MANY: [usize; 4] = [MAX + 1, MAX * 4 + 4, isize::MAX as usize, usize::MAX];

const _: () = assert!(MAX >= usize::MAX >> 8);

#[test]
fn starting_with_or_requesting_too_many() {
    let semaphore = Arc::new(Semaphore::new(MAX));
    for count in TOO_MANY {
        assert_panics("start with more than MAX_PERMITS", || Semaphore::new(count));
        assert_panics("request more than MAX_PERMITS", || semaphore.request(count));
        assert_panics("request more than MAX_PERMITS", || {
            semaphore.clone().request_owned(count)
        });
    }
    assert_eq!(
        semaphore.request(MAX).try_acquire().unwrap().num_permits(),
        MAX
    );
}

#[test]
fn adding_too_many() {
    let semaphore = Semaphore::new(0);
    for count in TOO_MANY {
        assert_panics("hold more than MAX_PERMITS", || {
            semaphore.add_permits(count)
        });
    }
    semaphore.add_permits(MAX);
    for count in [1, 2, MAX] {
        assert_panics("hold more than MAX_PERMITS", || {
            semaphore.add_permits(count)
        });
    }
    assert_eq!(semaphore.add_permits_up_to(usize::MAX, usize::MAX), 0);
    assert_eq!(semaphore.forget_permits(usize::MAX), MAX);
    assert_eq!(semaphore.available_permits(), 0);
}

#[test]
fn returning_too_many() {
    for weight in [1, 2] {
        let semaphore = Semaphore::new(weight);
        let taken_at_once = semaphore.request(weight).try_acquire().unwrap();
        let mut waiter = Task::waiting(semaphore.request(weight).acquire());
        semaphore.add_permits(weight);
        let waited_for = waiter.finish();
        semaphore.add_permits(MAX);
        assert_panics("hold more than MAX_PERMITS", || drop(taken_at_once));
        assert_panics("hold more than MAX_PERMITS", || drop(waited_for));
        assert_eq!(semaphore.forget_permits(usize::MAX), MAX);
        assert_eq!(semaphore.available_permits(), 0);
    }
}

#[test]
fn returning_too_many_to_a_queue() {
    let semaphore = Semaphore::new(0);
    let mut first = Task::waiting(semaphore.request(MAX).acquire());
    semaphore.add_permits(MAX);
    let mut merged = first.finish().unwrap();
    semaphore.add_permits(1);
    merged.merge(semaphore.try_acquire().unwrap());

    let mut waiter = Task::waiting(semaphore.acquire());
    assert_panics("hold more than MAX_PERMITS", || drop(merged));
    semaphore.add_permits(1);
    assert!(waiter.finish().is_ok());
}

#[cfg(feature = "std")]
#[test]
fn a_permit_that_overflows_while_unwinding_does_not_abort() {
    let semaphore = Semaphore::new(1);
    assert_panics("hold more than MAX_PERMITS", || {
        let _held = semaphore.try_acquire();
        semaphore.add_permits(MAX);
        semaphore.add_permits(1);
    });
    assert_eq!(semaphore.available_permits(), MAX);
}

#[test]
fn owing_too_many() {
    let semaphore = Semaphore::new(MAX);
    for count in [2 * MAX + 1, isize::MAX as usize, usize::MAX] {
        assert_panics("owe more than MAX_PERMITS", || {
            semaphore.reduce_permits(count)
        });
    }
    semaphore.reduce_permits(2 * MAX);
    assert_panics("owe more than MAX_PERMITS", || semaphore.reduce_permits(1));
    semaphore.add_permits(1);
    assert!(semaphore.try_acquire().is_err());
    semaphore.add_permits(2 * MAX - 1);
    assert_eq!(semaphore.available_permits(), MAX);
}

#[test]
fn merging_across_semaphores_loses_nothing() {
    let (one, other) = (Semaphore::new(1), Semaphore::new(1));
    let mut permit = one.try_acquire().unwrap();
    assert_panics("different semaphore", || {
        permit.merge(other.try_acquire().unwrap())
    });
    drop(permit);
    assert_eq!((one.available_permits(), other.available_permits()), (1, 1));
}
