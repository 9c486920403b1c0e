//! Which jobs have been woken.
//!
//! Each cell of the slab has one bit. A wake sets it with one atomic update, and only the first wake in a
//! word takes the lock, to list that word and wake the task.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::task::Wake;
use alloc::vec::Vec;
#[cfg(not(all(loom, feature = "loom")))]
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::AcqRel;
use core::task::Waker;

#[cfg(all(loom, feature = "loom"))]
use loom::sync::atomic::AtomicUsize;

use crate::lock::Lock;

const JOBS_PER_WORD: usize = usize::BITS as usize;

pub(super) struct ReadySet {
    pending: Arc<Lock<Pending>>,
    words: Vec<Arc<Word>>,
    /// Words taken from `pending` and not yet read.
    unread: VecDeque<usize>,
    /// The word being read, and its bits that are left.
    word: usize,
    bits: usize,
}

struct Pending {
    /// Words with a bit set. Each is here or in `unread` at most once.
    words: Vec<usize>,
    task: Option<Waker>,
}

struct Word {
    /// `AcqRel` on both sides: a job sees what was written before its wake, and a word is listed
    /// again only after it was read.
    bits: AtomicUsize,
    index: usize,
    pending: Arc<Lock<Pending>>,
}

struct JobWaker {
    word: Arc<Word>,
    bit: usize,
}

impl Wake for JobWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let word = &*self.word;
        if word.bits.fetch_or(self.bit, AcqRel) != 0 {
            return;
        }
        let task = word.pending.with(|pending| {
            pending.words.push(word.index);
            pending.task.take()
        });
        if let Some(task) = task {
            task.wake();
        }
    }
}

impl ReadySet {
    pub(super) fn new() -> Self {
        Self {
            pending: Arc::new(Lock::new(Pending {
                words: Vec::new(),
                task: None,
            })),
            words: Vec::new(),
            unread: VecDeque::new(),
            word: 0,
            bits: 0,
        }
    }

    /// The waker for a new cell. Cells are numbered from 0 without gaps.
    pub(super) fn waker(&mut self, cell: usize) -> Waker {
        let index = cell / JOBS_PER_WORD;
        if index == self.words.len() {
            self.words.push(Arc::new(Word {
                bits: AtomicUsize::new(0),
                index,
                pending: Arc::clone(&self.pending),
            }));
            // A wake may come from an interrupt, so it must not allocate.
            self.pending
                .with(|pending| pending.words.reserve(index + 1));
        }
        Waker::from(Arc::new(JobWaker {
            word: Arc::clone(&self.words[index]),
            bit: 1 << (cell % JOBS_PER_WORD),
        }))
    }

    /// Takes the wakes so far for [`Self::next`]. Any that it will not return wakes `task`.
    pub(super) fn take_wakes(&mut self, task: &Waker) {
        let task = task.clone();
        let _dropped_outside_the_lock = self.pending.with(|pending| {
            self.unread.extend(pending.words.drain(..));
            pending.task.replace(task)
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
        Some(self.word * JOBS_PER_WORD + bit)
    }
}

impl Drop for ReadySet {
    /// A job's waker may outlive the job. It must not keep the task alive, or wake it.
    fn drop(&mut self) {
        let _dropped_outside_the_lock = self.pending.with(|pending| pending.task.take());
    }
}
