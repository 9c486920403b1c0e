//! The mutex's own surface. Its queue is the semaphore's.

use std::sync::Arc;

use anysem_core::Mutex;

use crate::task::{Task, assert_panics};

#[test]
fn the_lock_goes_round_in_order_and_skips_who_left() {
    let mutex = Mutex::new(String::new());
    let guard = mutex.try_lock().unwrap();
    let [mut first, second, mut third] = [(); 3].map(|()| Task::waiting(mutex.lock()));
    drop((second, guard));
    assert!(mutex.try_lock().is_err());
    assert!(third.poll().is_pending());
    first.finish().push('1');
    third.finish().push('3');
    drop((first, third));
    assert_eq!(mutex.into_inner(), "13");
}

#[test]
fn a_higher_priority_goes_first_and_equals_keep_their_order() {
    let mutex = Arc::new(Mutex::new(String::new()));
    let guard = mutex.try_lock().unwrap();
    let mut low = Task::waiting(mutex.lock().priority(-1));
    let mut plain = Task::waiting(mutex.lock());
    let mut urgent = Task::waiting(mutex.lock().priority(5));
    let mut urgent_too = Task::waiting(Arc::clone(&mutex).lock_owned().priority(5));
    drop(guard);
    urgent.finish().push('1');
    urgent_too.finish().push('2');
    plain.finish().push('3');
    assert_eq!(*low.finish(), "123");
}

#[test]
fn an_owned_guard_keeps_an_unsized_mutex_alive() {
    let mutex: Arc<Mutex<[u8]>> = Arc::new(Mutex::new([1, 2]));
    let mut guard = Task::new(mutex.lock_owned()).finish();
    guard[0] = 3;
    assert_eq!(*guard, [3, 2]);
}

#[test]
fn a_panic_unlocks_and_does_not_poison() {
    let mut mutex = Mutex::from(0);
    assert_panics("halfway", || {
        let mut guard = mutex.try_lock().unwrap();
        *guard = 1;
        panic!("halfway");
    });
    *mutex.get_mut() += 1;
    assert_eq!(*mutex.try_lock().unwrap(), 2);
}

#[test]
fn debug_does_not_wait() {
    let mutex = Mutex::<u8>::default();
    assert_eq!(format!("{mutex:?}"), "Mutex { value: 0 }");
    let _guard = mutex.try_lock();
    assert_eq!(format!("{mutex:?}"), "Mutex { value: <locked> }");
}

#[cfg(feature = "std")]
#[test]
fn threads_and_tasks_exclude_each_other() {
    const ROUNDS: usize = crate::sized(1_000, 10);
    let mutex = Mutex::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..ROUNDS).for_each(|_| *mutex.blocking_lock() += 1));
        (0..ROUNDS).for_each(|_| *futures_executor::block_on(mutex.lock()) += 1);
    });
    assert_eq!(mutex.into_inner(), 2 * ROUNDS);
}
