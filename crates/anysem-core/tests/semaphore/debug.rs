//! `Debug` says why a semaphore or mutex has waiters.

use anysem_core::{Mutex, Semaphore};

use crate::task::Task;

#[test]
fn a_semaphore_shows_its_debt_and_what_the_head_lacks() {
    let semaphore = Semaphore::new(3);
    let shown = || format!("{semaphore:?}");
    assert_eq!(
        shown(),
        "Semaphore { permits: 3, queued: 0, closed: false }"
    );

    let waiters = [5, 1].map(|weight| Task::waiting(semaphore.acquire_many(weight)));
    assert_eq!(
        shown(),
        "Semaphore { permits: 0, queued: 2, head_wants: 5, head_has: 3, closed: false }"
    );
    semaphore.reduce_permits(4);
    assert_eq!(
        shown(),
        "Semaphore { permits: 0, debt: 1, queued: 2, head_wants: 5, head_has: 0, closed: false }"
    );
    assert!(waiters.iter().all(|waiter| waiter.wakes() == 0));
}

#[test]
fn a_mutex_shows_how_many_wait() {
    let mutex = Mutex::new(());
    let _guard = mutex.try_lock();
    let _waiter = Task::waiting(mutex.lock());
    assert_eq!(format!("{mutex:?}"), "Mutex { value: <locked>, queued: 1 }");
}
