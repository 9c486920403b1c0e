//! A barging semaphore's atomic word, `[ free permits | overtakes | offer ]`, and every step of it.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::engine::State as Outcome;
use crate::sync::atomic::AtomicUsize;
use crate::sync::{const_unless_loom, load_store};

const OFFER_BITS: u32 = 2;
const OVERTAKE_BITS: u32 = usize::BITS / 4 - 1;
const ONE_OVERTAKE: usize = 1 << OFFER_BITS;
const ONE_PERMIT: usize = ONE_OVERTAKE << OVERTAKE_BITS;

const MAX_OVERTAKES: usize = (1 << OVERTAKE_BITS) - 1;
pub(super) const MAX_PERMITS: usize = usize::MAX / ONE_PERMIT;

/// What has become of the latest offer. `mod.rs` has the diagram.
#[derive(Clone, Copy, PartialEq)]
enum Offer {
    None,
    /// Its waiter is awake and out of the queue. Its permits are free, or with overtakers.
    Open,
    /// Its waiter found them gone, and is in the queue again or on its way there.
    Missed,
    /// Its permits have left the word, and are kept until its waiter claims them.
    Kept,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Word(usize);

impl Word {
    #[inline]
    fn free(self) -> usize {
        self.0 / ONE_PERMIT
    }

    #[inline]
    pub(super) fn overtakes(self) -> usize {
        (self.0 / ONE_OVERTAKE) & MAX_OVERTAKES
    }

    #[inline]
    fn offer(self) -> Offer {
        match self.0 % ONE_OVERTAKE {
            0 => Offer::None,
            1 => Offer::Open,
            2 => Offer::Missed,
            _ => Offer::Kept,
        }
    }

    #[inline]
    fn with(self, offer: Offer) -> Self {
        Self(self.0 / ONE_OVERTAKE * ONE_OVERTAKE + offer as usize)
    }

    pub(super) fn has_open_offer(self) -> bool {
        self.offer() == Offer::Open
    }

    /// The word less `permits`, which are at most `MAX_PERMITS`, if it has that many.
    #[inline]
    fn minus(self, permits: usize) -> Option<Self> {
        self.0.checked_sub(permits * ONE_PERMIT).map(Self)
    }

    /// The same for the first waiter's permits, which starts the next one's count of overtakes (B2).
    #[inline]
    fn served(self, permits: usize) -> Option<Self> {
        let rest = self.minus(permits)?;
        Some(Self(rest.0 & !(MAX_OVERTAKES * ONE_OVERTAKE)))
    }
}

/// The first waiter in the queue.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) permits: usize,
    pub(super) missed_an_offer: bool,
}

pub(super) struct State {
    word: AtomicUsize,
    /// How many permits the latest offer is of. Relaxed: it is written under the list, before the
    /// update of the word that opens the offer.
    offered: load_store::AtomicUsize,
    pub(super) max_overtakes: usize,
}

impl State {
    const_unless_loom! {
        #[track_caller]
        pub(super) const fn new(permits: usize, max_overtakes: usize) -> Self {
            assert!(
                permits <= MAX_PERMITS,
                "a semaphore cannot start with more than MAX_PERMITS permits"
            );
            Self {
                word: AtomicUsize::new(permits * ONE_PERMIT),
                offered: load_store::AtomicUsize::new(0),
                max_overtakes: if max_overtakes < MAX_OVERTAKES {
                    max_overtakes
                } else {
                    MAX_OVERTAKES
                },
            }
        }
    }

    /// Applies `change` unless it declines, and returns the word that it replaced.
    #[inline]
    fn update(&self, mut change: impl FnMut(Word) -> Option<Word>) -> Option<Word> {
        let change = |word| change(Word(word)).map(|next| next.0);
        // Pairs with itself. It carries a releaser's writes to the next taker. And of a release and
        // a call that has changed the queue, it lets the later one see the other (B3).
        let before = self.word.fetch_update(AcqRel, Relaxed, change);
        before.ok().map(Word)
    }

    /// Relaxed: it only chooses what to try next, or goes into a statistic.
    #[inline]
    pub(super) fn peek(&self) -> Word {
        Word(self.word.load(Relaxed))
    }

    #[inline]
    pub(super) fn available(&self) -> usize {
        // Pairs with `update`: whoever sees that a permit is back sees its holder's writes.
        Word(self.word.load(Acquire)).free()
    }

    /// Takes `permits` for an arrival. If someone waits, that is one of `max_overtakes` (B2).
    #[inline]
    pub(super) fn take_as_arrival(&self, permits: usize, is_queued: bool) -> bool {
        let take = |word: Word| {
            let rest = word.minus(permits)?;
            if !is_queued && matches!(word.offer(), Offer::None | Offer::Kept) {
                return Some(rest);
            }
            (word.overtakes() < self.max_overtakes).then(|| Word(rest.0 + ONE_OVERTAKE))
        };
        self.update(take).is_some()
    }

    /// Adds `permits` and returns the new word, or changes nothing if they do not fit.
    #[inline]
    pub(super) fn add(&self, permits: usize) -> Option<Word> {
        let added = permits.checked_mul(ONE_PERMIT)?;
        let add = |word: Word| word.0.checked_add(added).map(Word);
        self.update(add).and_then(add)
    }

    /// Whether a waiter for `permits` may be left to claim them when it runs (B1).
    #[inline]
    fn may_offer(&self, word: Word, permits: usize) -> bool {
        word.free() == permits && word.overtakes() < self.max_overtakes
    }

    /// Whether `serve` could have anything to do.
    #[inline]
    pub(super) fn may_serve(&self, word: Word, is_queued: impl FnOnce() -> bool) -> bool {
        if word.offer() != Offer::Open {
            return word.free() > 0 && is_queued();
        }
        let offered = self.offered.load(Relaxed);
        word.free() >= offered && !self.may_offer(word, offered)
    }

    /// Keeps an open offer's permits if B1 says so, and returns the outcome that `head` is due.
    /// The caller holds the list.
    pub(super) fn serve(&self, head: Option<Head>) -> Option<Outcome> {
        let mut outcome = None;
        self.update(|before| {
            let word = self.kept_if_due(before);
            let served = head.and_then(|head| self.with_head_served(word, head));
            outcome = served.map(|(_, outcome)| outcome);
            Some(served.map_or(word, |(word, _)| word)).filter(|&word| word != before)
        });
        outcome
    }

    fn kept_if_due(&self, word: Word) -> Word {
        if word.has_open_offer() {
            let offered = self.offered.load(Relaxed);
            if let (Some(rest), false) = (word.served(offered), self.may_offer(word, offered)) {
                return rest.with(Offer::Kept);
            }
        }
        word
    }

    fn with_head_served(&self, word: Word, head: Head) -> Option<(Word, Outcome)> {
        let rest = word.served(head.permits)?;
        match word.offer() {
            // The waiter of that offer comes first.
            Offer::Open => None,
            Offer::Missed if !head.missed_an_offer => None,
            Offer::Kept => Some((rest, Outcome::SERVED)),
            _ if self.may_offer(word, head.permits) => {
                self.offered.store(head.permits, Relaxed);
                Some((word.with(Offer::Open), Outcome::OFFERED))
            }
            _ => Some((rest.with(Offer::None), Outcome::SERVED)),
        }
    }

    /// Takes the `permits` of the caller's offer, unless overtakers have them.
    #[inline]
    pub(super) fn claim(&self, permits: usize) -> bool {
        let claim = |word: Word| match word.offer() {
            Offer::Kept => Some(word.with(Offer::None)),
            _ => Some(word.served(permits)?.with(Offer::None)),
        };
        self.update(claim).is_some()
    }

    /// Notes that the caller goes back to the queue, unless it could claim its `permits` by now.
    pub(super) fn miss(&self, permits: usize) -> bool {
        let is_short = |word: Word| word.has_open_offer() && word.free() < permits;
        self.update(|word| is_short(word).then(|| word.with(Offer::Missed)))
            .is_some()
    }

    /// Ends the caller's offer. Returns whether its permits were kept, and so are the caller's.
    pub(super) fn withdraw(&self) -> bool {
        let before = self.update(|word| Some(word.with(Offer::None)));
        before.is_some_and(|word| word.offer() == Offer::Kept)
    }
}
