//! A barging semaphore's one atomic word: `[ free permits | overtakes | PARKED ]`.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::sync::atomic::AtomicUsize;
use crate::sync::const_unless_loom;

/// The word has the turn, until the next release (B3).
const PARKED: usize = 1;
const OVERTAKE_BITS: u32 = usize::BITS / 4;
const ONE_OVERTAKE: usize = 1 << 1;
const ONE_PERMIT: usize = ONE_OVERTAKE << OVERTAKE_BITS;

pub(super) const MAX_OVERTAKES: usize = (1 << OVERTAKE_BITS) - 1;
pub(super) const MAX_PERMITS: usize = usize::MAX / ONE_PERMIT;

#[inline]
fn overtakes(word: usize) -> usize {
    (word / ONE_OVERTAKE) & MAX_OVERTAKES
}

/// The word less `permits`, which are at most `MAX_PERMITS`, if it has that many.
#[inline]
fn minus(word: usize, permits: usize) -> Option<usize> {
    word.checked_sub(permits * ONE_PERMIT)
}

/// Who has the turn after a step of the word.
#[must_use = "a turn that is lost or doubled breaks the queue"]
pub(super) enum Turn {
    /// The caller, who must pass it on.
    WithCaller,
    /// The word, or whoever had it before.
    Elsewhere,
}

impl Turn {
    #[inline]
    fn with_caller_if(condition: bool) -> Self {
        if condition {
            Self::WithCaller
        } else {
            Self::Elsewhere
        }
    }
}

pub(super) struct State(AtomicUsize);

impl State {
    const_unless_loom! {
        #[track_caller]
        pub(super) const fn new(permits: usize) -> Self {
            assert!(
                permits <= MAX_PERMITS,
                "a semaphore cannot start with more than MAX_PERMITS permits"
            );
            Self(AtomicUsize::new(permits * ONE_PERMIT))
        }
    }

    /// Applies `change` unless it declines, and returns the word that it replaced.
    #[inline]
    fn update(&self, change: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        // Pairs with itself. It carries a releaser's writes to the next taker, and the parking of
        // the turn to the releaser who passes it on, so that the head is back in the queue by then.
        self.0.fetch_update(AcqRel, Relaxed, change).ok()
    }

    #[inline]
    pub(super) fn available(&self) -> usize {
        // Pairs with `update`: whoever sees that a permit is back sees its holder's writes.
        self.0.load(Acquire) / ONE_PERMIT
    }

    /// Relaxed: the head only chooses by it whether to yield or to sleep.
    #[inline]
    pub(super) fn overtakes(&self) -> usize {
        overtakes(self.0.load(Relaxed))
    }

    pub(super) fn is_parked(&self) -> bool {
        // Relaxed: it only goes into a statistic.
        self.0.load(Relaxed) & PARKED != 0
    }

    /// Takes `permits` for an arrival. If someone waits, that is one of `max_overtakes` (B2).
    #[inline]
    pub(super) fn take_as_arrival(
        &self,
        permits: usize,
        max_overtakes: usize,
        someone_waits: bool,
    ) -> bool {
        let take = |word| {
            let rest = minus(word, permits)?;
            if !someone_waits {
                return Some(rest);
            }
            (overtakes(word) < max_overtakes).then(|| rest + ONE_OVERTAKE)
        };
        self.update(take).is_some()
    }

    /// Takes `permits` for the holder of the turn, and starts the next waiter's count of overtakes.
    /// If they are the last and `others_wait`, it parks the turn and saves a wake-up.
    #[inline]
    pub(super) fn take_as_head(&self, permits: usize, others_wait: bool) -> Option<Turn> {
        let parks = |word| others_wait && word / ONE_PERMIT == permits;
        let before = self.update(|word| {
            let rest = minus(word, permits)? & !(MAX_OVERTAKES * ONE_OVERTAKE);
            Some(if parks(word) { rest | PARKED } else { rest })
        })?;
        Some(Turn::with_caller_if(!parks(before)))
    }

    /// Parks the caller's turn, unless its `permits` are free by now.
    #[inline]
    pub(super) fn park(&self, permits: usize) -> Turn {
        let parked = self.update(|word| minus(word, permits).is_none().then_some(word | PARKED));
        Turn::with_caller_if(parked.is_none())
    }

    /// Adds `permits` and takes the turn if it is parked. Changes nothing if they do not fit.
    #[inline]
    pub(super) fn add(&self, permits: usize) -> Option<Turn> {
        let added = permits.checked_mul(ONE_PERMIT)?;
        let before = self.update(|word| (word & !PARKED).checked_add(added))?;
        Some(Turn::with_caller_if(before & PARKED != 0))
    }
}
