//! Which jobs have been woken.
//!
//! Each cell of the slab has one bit. A wake sets it with one atomic update, and only the first wake in a
//! word takes the lock, to list that word and wake the task.

use alloc::sync::Arc;
use alloc::task::Wake;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering::AcqRel;
use core::task::Waker;

use crate::atomic::AtomicUsize;
use crate::lock::Lock;

const JOBS_PER_WORD: usize = usize::BITS as usize;

pub(super) struct ReadySet {
    pending: Arc<Lock<Pending>>,
    words: Vec<Arc<Word>>,
    /// The words of this round, and how many of them [`Self::next`] has reached.
    round: Vec<ReadyBits>,
    reached: usize,
    current: ReadyBits,
}

/// The bits that were set in a word when the round began, less the jobs polled since.
#[derive(Clone, Copy, Default)]
struct ReadyBits {
    word: usize,
    bits: usize,
}

impl ReadyBits {
    /// The lowest index here that is at least `from`.
    fn first_from(self, from: usize) -> Option<usize> {
        let base = self.word * JOBS_PER_WORD;
        let skipped = from.saturating_sub(base);
        let bits = (skipped < JOBS_PER_WORD).then(|| self.bits >> skipped)?;
        (bits != 0).then(|| base + skipped + bits.trailing_zeros() as usize)
    }
}

struct Pending {
    /// Words with a bit set. Each is here at most once.
    words: Vec<ReadyBits>,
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
            pending.words.push(ReadyBits {
                word: word.index,
                bits: 0,
            });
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
            round: Vec::new(),
            reached: 0,
            current: ReadyBits::default(),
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
            // A wake may come from an interrupt, so it must not allocate. The two lists swap places.
            self.round.reserve(index + 1);
            self.pending
                .with(|pending| pending.words.reserve(index + 1));
        }
        Waker::from(Arc::new(JobWaker {
            word: Arc::clone(&self.words[index]),
            bit: 1 << (cell % JOBS_PER_WORD),
        }))
    }

    #[inline]
    pub(super) fn round_is_over(&self) -> bool {
        self.current.bits == 0 && self.reached == self.round.len()
    }

    /// Takes the wakes so far for [`Self::next`]. The first wake after them wakes `task`.
    pub(super) fn begin_round(&mut self, task: &Waker) {
        let task = task.clone();
        self.round.clear();
        self.reached = 0;
        let _dropped_outside_the_lock = self.pending.with(|pending| {
            mem::swap(&mut self.round, &mut pending.words);
            pending.task.replace(task)
        });
        for ready in &mut self.round {
            ready.bits = self.words[ready.word].bits.swap(0, AcqRel);
        }
    }

    /// Takes a job out of a round that has just begun: that with the lowest index from `from` on.
    pub(super) fn take_first_from(&mut self, from: usize) -> Option<usize> {
        let candidates = self
            .round
            .iter_mut()
            .filter_map(|ready| Some((ready.first_from(from)?, ready)));
        let (index, ready) = candidates.min_by_key(|(index, _)| *index)?;
        ready.bits &= !(1 << (index % JOBS_PER_WORD));
        Some(index)
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<usize> {
        while self.current.bits == 0 {
            self.current = *self.round.get(self.reached)?;
            self.reached += 1;
        }
        let ReadyBits { word, bits } = self.current;
        self.current.bits &= bits - 1;
        Some(word * JOBS_PER_WORD + bits.trailing_zeros() as usize)
    }
}

impl Drop for ReadySet {
    /// A job's waker may outlive the job. It must not keep the task alive, or wake it.
    fn drop(&mut self) {
        let _dropped_outside_the_lock = self.pending.with(|pending| pending.task.take());
    }
}
