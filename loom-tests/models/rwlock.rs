//! `RwLock` keeps a writer apart from everyone else. loom's cell reports any access that is not
//! ordered after the last write, and any write that is not ordered after the reads.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use loom::cell::Cell;

use crate::anysem::{RwLock, RwLockWriteGuard};
use crate::harness::*;

type Counter = RwLock<Cell<usize>>;

/// Races the `ways` to use a counter, each of which says how much it added.
fn count_with(ways: &[fn(&Counter) -> usize]) {
    let counter = std::rc::Rc::new(RwLock::new(Cell::new(0)));
    let added = std::rc::Rc::new(std::cell::Cell::new(0));
    let role = |&way: &fn(&Counter) -> usize| -> Role {
        let (counter, added) = (counter.clone(), added.clone());
        Box::new(move || added.set(way(&counter) + added.get()))
    };
    run_together(ways.iter().map(role).collect());
    let count = counter.try_write().expect("it is free");
    assert_eq!(count.get(), added.get());
    assert!(counter.try_read().is_err(), "a permit was made up");
}

fn add_one(count: &Cell<usize>) -> usize {
    count.set(count.get() + 1);
    1
}

fn by_write(counter: &Counter) -> usize {
    add_one(&Signal::new().block_on(counter.write()))
}

fn by_mapped_write(counter: &Counter) -> usize {
    let guard = Signal::new().block_on(counter.write());
    add_one(&RwLockWriteGuard::into_mapped(guard))
}

fn by_write_or_giving_up(counter: &Counter) -> usize {
    let polled = Signal::new().poll(pin!(counter.write()));
    sometimes(polled.is_pending());
    match polled {
        Poll::Ready(count) => add_one(&count),
        Poll::Pending => 0,
    }
}

fn by_write_and_downgrade(counter: &Counter) -> usize {
    let count = Signal::new().block_on(counter.write());
    add_one(&count);
    let written = count.get();
    assert_eq!(count.downgrade().get(), written);
    1
}

fn read(counter: &Counter) -> usize {
    sometimes(Signal::new().block_on(counter.read()).get() > 0);
    0
}

fn try_read(counter: &Counter) -> usize {
    let seen = counter.try_read().map(|count| count.get());
    sometimes(seen.is_err());
    sometimes(seen == Ok(1));
    0
}

#[test]
fn a_writer_excludes_a_reader() {
    bounded(3, || count_with(&[by_write, read]));
    bounded(3, || count_with(&[by_mapped_write, try_read]));
}

#[test]
fn a_downgrade_lets_no_writer_in_between() {
    bounded(3, || count_with(&[by_write_and_downgrade, by_write]));
}

#[test]
fn a_downgrade_publishes_the_write_to_a_reader() {
    bounded(3, || count_with(&[by_write_and_downgrade, read]));
}

#[test]
fn a_dropped_writer_lets_the_reader_behind_it_in() {
    bounded(3, || {
        let lock = Arc::new(RwLock::new(7));
        let _first = lock.try_read().expect("it is free");
        let mut writer = Box::pin(Arc::clone(&lock).write_owned());
        assert!(Signal::new().poll(writer.as_mut()).is_pending());
        let reader = Arc::clone(&lock).read_owned();
        run_together(vec![
            Box::new(move || drop(writer)),
            Box::new(move || assert_eq!(*Signal::new().block_on(reader), 7)),
        ]);
    });
}

/// Runs `model` with a lock that has two borrowed read guards, and a role that drops each.
fn with_two_readers(max_readers: u32, model: impl FnOnce(Arc<RwLock<u8>>, [Role; 2])) {
    let lock = Arc::new(RwLock::with_max_readers(7, max_readers));
    let leave = |_| -> Role {
        let lock = Arc::clone(&lock);
        let mut reading = Box::pin(async move {
            let _guard = lock.try_read().expect("it has room");
            std::future::pending::<()>().await;
        });
        assert!(Signal::new().poll(reading.as_mut()).is_pending());
        Box::new(move || drop(reading))
    };
    let leaves = std::array::from_fn(leave);
    model(lock, leaves);
}

#[test]
fn whichever_reader_leaves_last_serves_the_writer() {
    unbounded(|| {
        with_two_readers(3, |lock, leaves| {
            let (signal, mut writer) = (Signal::new(), Box::pin(lock.write_owned()));
            assert!(signal.poll(writer.as_mut()).is_pending());
            run_together(leaves.into());
            assert_eq!(signal.wakes(), 1);
        });
    });
}

#[test]
fn a_reader_that_leaves_a_full_lock_serves_the_next() {
    unbounded(|| {
        with_two_readers(2, |lock, leaves| {
            let mut readers = [(); 2].map(|()| Box::pin(Arc::clone(&lock).read_owned()));
            let signal = Signal::new();
            assert!((readers.iter_mut()).all(|reader| signal.poll(reader.as_mut()).is_pending()));
            run_together(leaves.into());
            assert_eq!(signal.wakes(), 2);
        });
    });
}

#[test]
fn a_reader_that_leaves_as_a_writer_is_dropped_strands_no_reader() {
    unbounded(|| {
        with_two_readers(3, |lock, [leave, _stay]| {
            let mut writer = Box::pin(Arc::clone(&lock).write_owned());
            assert!(Signal::new().poll(writer.as_mut()).is_pending());
            let mut readers = [(); 2].map(|()| Box::pin(Arc::clone(&lock).read_owned()));
            let signal = Signal::new();
            assert!((readers.iter_mut()).all(|reader| signal.poll(reader.as_mut()).is_pending()));
            run_together(vec![leave, Box::new(move || drop(writer))]);
            assert_eq!(signal.wakes(), 2);
        });
    });
}

#[test]
fn an_urgent_reader_passes_a_waiting_writer_as_another_reader_leaves() {
    bounded(3, || {
        with_two_readers(3, |lock, [leave, _stay]| {
            let (signal, mut writer) = (Signal::new(), Box::pin(Arc::clone(&lock).write_owned()));
            assert!(signal.poll(writer.as_mut()).is_pending());
            let urgent = lock.read_owned().priority(1);
            let read = move || assert_eq!(*Signal::new().block_on(urgent), 7);
            run_together(vec![leave, Box::new(read)]);
            assert_eq!(signal.wakes(), 0);
        });
    });
}

mod three_threads {
    use super::*;

    #[test]
    fn a_dropped_writer_strands_neither_reader_nor_writer() {
        bounded(1, || count_with(&[read, by_write_or_giving_up, by_write]));
    }
}
