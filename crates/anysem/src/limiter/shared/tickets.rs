//! Claiming a start without the lock.
//!
//! Two threads that take turns at the lock spend most of their time fetching the scheduler's memory
//! from each other. So a steady scheduler, which is sure of an offer's tokens, issues a *ticket*
//! with it: a word that the job swaps for the time at which it starts. The scheduler collects such
//! starts when it next needs them. Every change that could forbid a start first revokes the
//! tickets, and the swap decides whether the change or the job came first.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;

use crate::atomic::AtomicUsize;
use crate::limiter::scheduler::{Id, Permit, Scheduler};

/// As many as fill a cache line. An offer that finds its word in use gets no ticket.
const WORDS: usize = 8;

const REVOKED: usize = 0;
/// Set in a word that holds the nanoseconds of a start. Otherwise it holds a job's id.
const CLAIMED: usize = 1;

/// What a waiting job needs to claim its ticket, should it be issued.
#[derive(Clone, Copy)]
pub(in crate::limiter) struct Ticket {
    pub(in crate::limiter) id: Id,
    place: u8,
    weight: usize,
}

impl Ticket {
    /// Jobs mostly start in order of arrival, so they seldom want the same word.
    #[inline(always)]
    pub(in crate::limiter) fn of(scheduler: &Scheduler, id: Id) -> Self {
        let (number, weight) = scheduler.number_and_weight(id);
        let place = (number % WORDS as u64) as u8;
        Self { id, place, weight }
    }

    #[inline]
    fn index(self) -> usize {
        usize::from(self.place) % WORDS
    }
}

/// The part that is outside the lock.
#[repr(align(64))]
pub(super) struct Tickets([AtomicUsize; WORDS]);

/// The part that is under the lock: whose tickets the scheduler has yet to hear of.
pub(super) struct Issued {
    /// A bit for each word.
    places: u8,
    jobs: [Id; WORDS],
}

impl Issued {
    pub(super) const NONE: Self = Self {
        places: 0,
        jobs: [Id::FIRST; WORDS],
    };

    #[inline]
    fn has(&self, index: usize) -> bool {
        self.places & (1 << index) != 0
    }

    #[inline]
    fn remove(&mut self, index: usize) {
        self.places &= !(1 << index);
    }
}

/// It cannot overflow, because each id stands for many bytes of memory.
#[inline]
fn word_of_offer(id: Id) -> usize {
    (id.position() + 1) * 2
}

/// `None` after 292 years, or on a 32-bit target after two seconds. The job then takes the lock.
#[inline]
fn word_of_start(at: Duration) -> Option<usize> {
    usize::try_from(at.as_nanos() * 2 + CLAIMED as u128).ok()
}

/// The indices of the bits that are set.
#[inline]
fn indices(mut places: u8) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = (places != 0).then(|| places.trailing_zeros() as usize)?;
        places &= places - 1;
        Some(lowest)
    })
}

impl Tickets {
    pub(super) fn new() -> Self {
        Self(core::array::from_fn(|_| AtomicUsize::new(REVOKED)))
    }

    /// For a job that has just been offered a start.
    #[inline(always)]
    pub(super) fn issue(&self, issued: &mut Issued, scheduler: &mut Scheduler, id: Id) {
        let index = Ticket::of(scheduler, id).index();
        // Collecting several starts at once fetches the quotas' memory once for them all.
        if issued.has(index) {
            self.collect_issued(issued, scheduler);
        }
        if !issued.has(index) && !scheduler.offer_has_record(id) {
            issued.places |= 1 << index;
            issued.jobs[index] = id;
            // Release: pairs with `claim`, so the job sees what the slots' last holder wrote.
            self.0[index].store(word_of_offer(id), Release);
        }
    }

    #[inline(always)]
    pub(super) fn claim(&self, ticket: Ticket, now: Duration) -> Option<Permit> {
        let (offer, start) = (word_of_offer(ticket.id), word_of_start(now)?);
        // Acquire: pairs with `issue`.
        let claimed = self.0[ticket.index()].compare_exchange(offer, start, Acquire, Relaxed);
        (claimed.is_ok()).then(|| Permit::without_record(ticket.weight))
    }

    /// For a job that claims under the lock, after which its id may go to another.
    #[inline]
    pub(super) fn revoke_own(&self, issued: &mut Issued, ticket: Ticket) {
        let index = ticket.index();
        if issued.has(index) && issued.jobs[index] == ticket.id {
            issued.remove(index);
            // Relaxed: the next job with this id gets it under the lock.
            self.0[index].store(REVOKED, Relaxed);
        }
    }

    /// Tells the scheduler of the starts so far.
    #[inline(always)]
    pub(super) fn collect(&self, issued: &mut Issued, scheduler: &mut Scheduler) {
        if issued.places != 0 {
            self.collect_issued(issued, scheduler);
        }
    }

    /// The earliest goes first, because a rate keeps its starts in order.
    fn collect_issued(&self, issued: &mut Issued, scheduler: &mut Scheduler) {
        let (mut starts, mut len) = ([(0, 0); WORDS], 0);
        for index in indices(issued.places) {
            // Relaxed: the word is all there is to see. A claim that is missed counts as later.
            let word = self.0[index].load(Relaxed);
            if word & CLAIMED != 0 {
                issued.remove(index);
                starts[len] = (word, index);
                len += 1;
            }
        }
        starts[..len].sort_unstable_by_key(|(word, _)| *word);
        for &(word, index) in &starts[..len] {
            scheduler.note_start(issued.jobs[index], Duration::from_nanos(word as u64 / 2));
        }
    }

    /// The same, and from now on the other offers must be claimed under the lock.
    #[inline(always)]
    pub(super) fn revoke(&self, issued: &mut Issued, scheduler: &mut Scheduler) {
        if issued.places != 0 {
            self.revoke_issued(issued, scheduler);
        }
    }

    fn revoke_issued(&self, issued: &mut Issued, scheduler: &mut Scheduler) {
        for index in indices(issued.places) {
            let offer = word_of_offer(issued.jobs[index]);
            // Relaxed: as in `collect_issued`. Only the order of this swap and the job's matters.
            if (self.0[index].compare_exchange(offer, REVOKED, Relaxed, Relaxed)).is_ok() {
                issued.remove(index);
            }
        }
        self.collect(issued, scheduler);
    }
}
