//! A writer leaves to a run of readers, while another thread acts on one of them or arrives.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use loom::cell::Cell;

use crate::anysem::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
use crate::harness::*;

type Lock = Arc<RwLock<Cell<u8>>>;
type ReadGuard = OwnedRwLockReadGuard<Cell<u8>>;
type WriteGuard = OwnedRwLockWriteGuard<Cell<u8>>;

/// Two are woken singly, two by the batch, and the last in the step that ends the batch.
const READERS: usize = 5;
const FIRST_OF_BATCH: usize = 2;
const LAST: usize = READERS - 1;

struct Reader {
    future: Pin<Box<dyn Future<Output = ReadGuard>>>,
    signal: Arc<Signal>,
}

impl Reader {
    fn new(lock: &Lock) -> Self {
        Self {
            future: Box::pin(Arc::clone(lock).read_owned()),
            signal: Signal::new(),
        }
    }

    fn poll(&mut self) -> Option<ReadGuard> {
        match self.signal.poll(Pin::new(&mut self.future)) {
            Poll::Ready(guard) => {
                assert_eq!(guard.get(), 1, "it missed the write");
                Some(guard)
            }
            Poll::Pending => None,
        }
    }

    /// Checks that it has been granted the lock, and told so once.
    fn finish(mut self) {
        assert_eq!(self.signal.wakes(), 1);
        assert!(self.poll().is_some());
    }

    fn finish_if(self, waits: bool) {
        if waits {
            self.finish();
        }
    }
}

/// A lock, the writer that holds it, and the readers that wait.
fn writer_and_readers(max_readers: u32) -> (Lock, WriteGuard, Vec<Reader>) {
    #[allow(clippy::arc_with_non_send_sync, reason = "owned guards need an `Arc`")]
    let lock = Arc::new(RwLock::with_max_readers(Cell::new(0), max_readers));
    let writer = Arc::clone(&lock).try_write_owned().expect("it is free");
    let mut readers = Vec::from([(); READERS].map(|()| Reader::new(&lock)));
    assert!(readers.iter_mut().all(|reader| reader.poll().is_none()));
    (lock, writer, readers)
}

fn write_and_leave(writer: WriteGuard) {
    writer.set(1);
}

/// Races the writer's release with `act`, which is given one of the readers, and returns what to do
/// after the race. Every other reader must be served in turn, and the lock must end free.
fn race_with_batch<After: FnOnce() + 'static>(
    max_readers: u32,
    chosen: usize,
    act: impl FnOnce(&Lock, Reader) -> After + 'static,
) {
    let (lock, writer, mut readers) = writer_and_readers(max_readers);
    let (chosen, for_act) = (readers.remove(chosen), Arc::clone(&lock));
    let after = Rc::new(std::cell::Cell::new(None));
    let from_act = Rc::clone(&after);
    race![
        write_and_leave(writer),
        from_act.set(Some(act(&for_act, chosen)))
    ];
    let holding = readers.iter().filter(|it| it.signal.wakes() > 0).count();
    assert!(holding <= max_readers as usize, "too many read at once");
    readers.into_iter().for_each(Reader::finish);
    after.take().expect("it has acted")();
    let _writer = lock.try_write().expect("no permit is lost");
    assert!(lock.try_read().is_err(), "a permit was made up");
}

#[test]
fn a_reader_is_cancelled() {
    for chosen in [FIRST_OF_BATCH, LAST] {
        unbounded(move || {
            race_with_batch(8, chosen, |_, reader| {
                drop(reader);
                || ()
            });
        });
    }
}

#[test]
fn a_batch_stops_at_the_limit_of_readers() {
    unbounded(|| {
        race_with_batch(3, LAST, |_, reader| {
            drop(reader);
            || ()
        });
    });
}

#[test]
fn a_batch_stops_at_a_writer() {
    unbounded(|| {
        let (lock, first_writer, mut ahead) = writer_and_readers(8);
        let (signal, mut writer) = (Signal::new(), Box::pin(Arc::clone(&lock).write_owned()));
        assert!(signal.poll(writer.as_mut()).is_pending());
        let mut behind = Reader::new(&lock);
        assert!(behind.poll().is_none());

        let mut leaving = ahead.remove(FIRST_OF_BATCH);
        race![write_and_leave(first_writer), {
            sometimes(leaving.poll().is_some());
            drop(leaving)
        }];
        assert_eq!((signal.wakes(), behind.signal.wakes()), (0, 0));
        ahead.into_iter().for_each(Reader::finish);
        assert!(signal.poll(writer.as_mut()).is_ready());
        behind.finish();
    });
}

#[test]
fn a_reader_changes_its_waker() {
    unbounded(|| {
        race_with_batch(8, FIRST_OF_BATCH, |_, mut reader| {
            reader.signal = Signal::new();
            let waits = reader.poll().is_none();
            sometimes(waits);
            sometimes(!waits);
            move || reader.finish_if(waits)
        });
    });
}

#[test]
fn a_reader_reads_and_leaves_a_lock_that_has_no_room_for_all() {
    for chosen in [0, FIRST_OF_BATCH] {
        unbounded(move || {
            race_with_batch(3, chosen, |_, mut reader| {
                let waits = reader.poll().is_none();
                sometimes(!waits);
                move || reader.finish_if(waits)
            });
        });
    }
}

#[test]
fn the_last_reader_finds_nobody_queued() {
    unbounded(|| {
        race_with_batch(8, LAST, |lock, mut reader| {
            let waits = reader.poll().is_none();
            sometimes(!waits);
            assert!(waits || lock.try_read().is_ok());
            move || reader.finish_if(waits)
        });
    });
}

#[test]
fn a_writer_arrives() {
    unbounded(|| {
        race_with_batch(8, LAST, |lock, reader| {
            let (signal, mut writer) = (Signal::new(), Box::pin(Arc::clone(lock).write_owned()));
            assert!(signal.poll(writer.as_mut()).is_pending());
            move || {
                assert_eq!(signal.wakes(), 0);
                reader.finish();
                assert_eq!(signal.wakes(), 1);
                assert!(signal.poll(writer.as_mut()).is_ready());
            }
        });
    });
}
