//! Which jobs have been woken.
//!
//! Each place has one bit. A wake sets it with one atomic update, and only the first wake in a
//! word takes the lock, to list that word and wake the task.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::task::Wake;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::AcqRel;
use core::task::Waker;

use crate::lock::Lock;
use crate::pool::AtomicUsize;

const PLACES_PER_WORD: usize = usize::BITS as usize;

pub(super) struct Woken {
    inbox: Arc<Lock<Inbox>>,
    words: Vec<Arc<Word>>,
    /// Words taken from the inbox and not yet read.
    unread: VecDeque<usize>,
    /// The word being read, and its bits that are left.
    word: usize,
    bits: usize,
}

struct Inbox {
    /// Words with a bit set. Each is here or in `unread` at most once.
    words: Vec<usize>,
    task: Option<Waker>,
}

struct Word {
    /// `AcqRel` on both sides: a job sees what was written before its wake, and a word is listed
    /// again only after it was read.
    bits: AtomicUsize,
    index: usize,
    inbox: Arc<Lock<Inbox>>,
}

struct PlaceWaker {
    word: Arc<Word>,
    bit: usize,
}

impl Wake for PlaceWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let word = &*self.word;
        if word.bits.fetch_or(self.bit, AcqRel) != 0 {
            return;
        }
        let task = word.inbox.with(|inbox| {
            inbox.words.push(word.index);
            inbox.task.take()
        });
        if let Some(task) = task {
            task.wake();
        }
    }
}

impl Woken {
    pub(super) fn new() -> Self {
        Self {
            inbox: Arc::new(Lock::new(Inbox {
                words: Vec::new(),
                task: None,
            })),
            words: Vec::new(),
            unread: VecDeque::new(),
            word: 0,
            bits: 0,
        }
    }

    /// The waker for a new place. Places are numbered from 0 without gaps.
    pub(super) fn waker(&mut self, place: usize) -> Waker {
        let index = place / PLACES_PER_WORD;
        if index == self.words.len() {
            self.words.push(Arc::new(Word {
                bits: AtomicUsize::new(0),
                index,
                inbox: Arc::clone(&self.inbox),
            }));
            // A wake may come from an interrupt, so it must not allocate.
            self.inbox.with(|inbox| inbox.words.reserve(index + 1));
        }
        Waker::from(Arc::new(PlaceWaker {
            word: Arc::clone(&self.words[index]),
            bit: 1 << (place % PLACES_PER_WORD),
        }))
    }

    /// Takes the wakes so far for [`Self::next`]. Any that it will not return wakes `task`.
    pub(super) fn collect(&mut self, task: &Waker) {
        let task = task.clone();
        let _dropped_outside_the_lock = self.inbox.with(|inbox| {
            self.unread.extend(inbox.words.drain(..));
            inbox.task.replace(task)
        });
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            self.word = self.unread.pop_front()?;
            self.bits = self.words[self.word].bits.swap(0, AcqRel);
        }
        let bit = self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(self.word * PLACES_PER_WORD + bit)
    }
}

impl Drop for Woken {
    /// A job's waker may outlive the job. It must not keep the task alive, or wake it.
    fn drop(&mut self) {
        let _dropped_outside_the_lock = self.inbox.with(|inbox| inbox.task.take());
    }
}
