//! The reader-writer lock's order, limits and `Debug`.

use std::sync::{Arc, Mutex};

use anysem_core::{RwLock, RwLockWriteGuard};

use crate::task::{Task, assert_panics};
use crate::wakers::{Call, panicking_once};

#[test]
fn a_waiting_writer_goes_before_readers_that_keep_arriving() {
    let lock = RwLock::new(0);
    let first = lock.try_read().unwrap();
    let mut writer = Task::waiting(lock.write());
    let mut later = [(); 3].map(|()| Task::waiting(lock.read()));
    assert!(lock.try_read().is_err());

    drop(first);
    assert_eq!(writer.wakes(), 1);
    assert!(later.iter().all(|reader| reader.wakes() == 0));
    *writer.finish() = 1;
    assert_eq!(later.each_mut().map(Task::finish).map(|it| *it), [1; 3]);
}

#[test]
fn dropping_a_waiting_writer_wakes_the_readers_behind_it() {
    let lock = RwLock::new(7);
    let _first = lock.try_read().unwrap();
    let writer = Task::waiting(lock.write());
    let mut readers = [(); 2].map(|()| Task::waiting(lock.read()));
    drop(writer);
    assert!(readers.iter().all(|reader| reader.wakes() == 1));
    assert_eq!(readers.each_mut().map(Task::finish).map(|it| *it), [7; 2]);
}

#[test]
fn a_downgrade_lets_in_the_readers_ahead_of_the_next_writer() {
    let lock = RwLock::new(0);
    let guard = lock.try_write().unwrap();
    let mut ahead = Task::waiting(lock.read());
    let mut writer = Task::waiting(lock.write());
    let behind = Task::waiting(lock.read());

    let guard = guard.downgrade();
    drop(ahead.finish());
    assert_eq!((writer.wakes(), behind.wakes()), (0, 0));
    drop(guard);
    let _writing = writer.finish();
    assert_eq!(behind.wakes(), 0);
}

#[test]
fn the_number_of_readers_is_checked() {
    assert_panics("at least 1 reader", || RwLock::with_max_readers((), 0));
    assert_panics("cannot allow more", || {
        RwLock::with_max_readers((), u32::MAX)
    });
    // More than a semaphore holds on 32 bits.
    let lock = RwLock::with_max_readers((), u32::MAX >> 3);
    assert!(lock.try_write().is_ok());
}

#[test]
fn a_panic_while_mapping_unlocks() {
    let lock = RwLock::new(vec![1]);
    assert_panics("out of bounds", || {
        drop(RwLockWriteGuard::map(lock.try_write().unwrap(), |all| {
            &mut all[1]
        }));
    });
    assert_panics("out of bounds", || {
        drop(RwLockWriteGuard::downgrade_map(
            lock.try_write().unwrap(),
            |all| &all[1],
        ));
    });
    assert!(lock.try_write().is_ok());
}

#[test]
fn a_waker_that_panics_during_a_downgrade_leaks_no_reader() {
    let lock = RwLock::new(0);
    let guard = lock.try_write().unwrap();
    let mut reader = Box::pin(lock.read());
    let waker = waker_fn::waker_fn(|| panic!("a bad waker"));
    let cx = &mut std::task::Context::from_waker(&waker);
    assert!(reader.as_mut().poll(cx).is_pending());

    assert_panics("a bad waker", || drop(guard.downgrade()));
    drop(reader);
    assert!(lock.try_write().is_ok());
}

#[test]
fn a_waker_that_panics_strands_no_reader() {
    for bad in 0..5 {
        let lock = RwLock::new(0);
        let guard = lock.try_write().unwrap();
        let mut readers: Vec<_> = (0..bad).map(|_| Task::waiting(lock.read())).collect();
        let mut panicking = Task::waiting_with(lock.read(), &panicking_once(Call::Wake));
        readers.extend((bad..5).map(|_| Task::waiting(lock.read())));

        assert_panics("bad waker", || drop(guard));
        assert!(readers.iter().all(|reader| reader.wakes() == 1));
        drop((panicking.finish(), readers));
        assert!(lock.try_write().is_ok());
    }
}

#[test]
fn a_waker_may_cancel_the_readers_behind_it_and_queue_a_writer() {
    for ahead in 0..5 {
        let lock = Arc::new(RwLock::new(0));
        let read = || Arc::clone(&lock).read_owned();
        let guard = lock.try_write().unwrap();
        let (behind, writer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(None)));
        let waker = waker_fn::waker_fn({
            let (lock, behind, writer) = (lock.clone(), behind.clone(), writer.clone());
            move || {
                behind.lock().unwrap().clear();
                *writer.lock().unwrap() = Some(Task::waiting(lock.clone().write_owned()));
            }
        });
        let mut readers: Vec<_> = (0..ahead).map(|_| Task::waiting(read())).collect();
        readers.push(Task::waiting_with(read(), &waker));
        (behind.lock().unwrap()).extend((0..5).map(|_| Task::waiting(read())));

        drop(guard);
        let mut writer = writer.lock().unwrap().take().unwrap();
        assert_eq!(writer.wakes(), 0);
        readers.iter_mut().for_each(|reader| drop(reader.finish()));
        assert_eq!((writer.wakes(), *writer.finish()), (1, 0));
    }
}

#[cfg(feature = "std")]
#[test]
fn a_readers_waker_may_block_on_a_write() {
    use std::collections::VecDeque;

    for blocks in 0..5 {
        let lock = Arc::new(RwLock::new(0));
        let guard = lock.try_write().unwrap();
        let readers = Arc::new(Mutex::new(VecDeque::<Task<_>>::new()));
        for number in 0..5 {
            // From that waker on, each runs the readers that were woken, as an inline executor does.
            let waker = waker_fn::waker_fn({
                let (lock, readers) = (lock.clone(), readers.clone());
                move || {
                    if number == blocks {
                        let mut woken: Vec<_> = readers.lock().unwrap().drain(..=blocks).collect();
                        woken.iter_mut().for_each(|reader| drop(reader.finish()));
                        *lock.blocking_write() += 1;
                    } else if number > blocks {
                        let mut own = readers.lock().unwrap().pop_front().unwrap();
                        drop(own.finish());
                    }
                }
            });
            let reader = Task::waiting_with(lock.clone().read_owned(), &waker);
            readers.lock().unwrap().push_back(reader);
        }
        drop(guard);
        assert_eq!(*lock.try_write().unwrap(), 1);
    }
}

#[test]
fn an_owned_guard_keeps_an_unsized_lock_alive() {
    let lock: Arc<RwLock<[u8]>> = Arc::new(RwLock::new([1, 2]));
    let mut guard = Task::new(lock.write_owned()).finish();
    guard[0] = 3;
    assert_eq!(*guard.downgrade(), [3, 2]);
}

#[test]
fn debug_shows_who_holds_and_who_waits() {
    let lock = RwLock::new(5);
    assert_eq!(format!("{lock:?}"), "RwLock { value: 5 }");
    let readers = (lock.try_read(), lock.try_read());
    assert_eq!(format!("{lock:?}"), "RwLock { value: 5, readers: 2 }");

    let mut writer = Task::waiting(lock.write());
    let _reader = Task::waiting(lock.read());
    assert_eq!(
        format!("{lock:?}"),
        "RwLock { value: <locked>, readers: 2, queued: 2, head: writer }"
    );
    drop(readers);
    let _writing = writer.finish();
    assert_eq!(
        format!("{lock:?}"),
        "RwLock { value: <locked>, writer: true, queued: 1, head: reader }"
    );
}

#[cfg(feature = "std")]
#[test]
fn readers_never_see_half_a_write() {
    const ROUNDS: usize = crate::sized(300, 5);
    let lock = RwLock::new((0, 0));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                for _ in 0..ROUNDS {
                    let mut pair = lock.blocking_write();
                    pair.0 += 1;
                    std::hint::black_box(&mut *pair).1 += 1;
                    let written = *pair;
                    assert_eq!(*pair.downgrade(), written);

                    let pair = futures_executor::block_on(lock.read());
                    assert_eq!(pair.0, pair.1);
                }
            });
        }
    });
    assert_eq!(lock.into_inner(), (2 * ROUNDS, 2 * ROUNDS));
}
