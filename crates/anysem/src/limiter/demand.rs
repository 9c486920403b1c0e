//! What each attempt of a job asks of the limiter.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use core::hash::Hash;

use siphasher::sip128::{Hasher128, SipHasher13};

/// The number of the quota that `rate` and `cost` stand for.
pub(super) const RATE: usize = 0;
pub(super) const RATE_NAME: &str = "rate";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Demand {
    pub(super) priority: i8,
    pub(super) weight: usize,
    pub(super) charges: Charges,
    pub(super) key: Key,
    pub(super) share: u32,
    /// Whether its charges may be corrected after the start.
    pub(super) has_feedback: bool,
}

impl Demand {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            priority: 0,
            weight: 1,
            charges: Charges::default(),
            key: Key::NONE,
            share: 1,
            has_feedback: true,
        }
    }

    #[inline]
    pub(super) fn cost(&self) -> u32 {
        self.charges.get(RATE)
    }
}

/// Tokens by the number of their quota. Those that were never set are 1.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Charges {
    inline: [u32; INLINE_CHARGES],
    more: Option<Box<[u32]>>,
}

const INLINE_CHARGES: usize = 4;

impl Default for Charges {
    #[inline]
    fn default() -> Self {
        Self {
            inline: [1; INLINE_CHARGES],
            more: None,
        }
    }
}

impl Charges {
    #[inline]
    pub(super) fn get(&self, quota: usize) -> u32 {
        let more = || self.more.as_ref()?.get(quota - INLINE_CHARGES);
        self.inline.get(quota).or_else(more).copied().unwrap_or(1)
    }

    pub(super) fn set(&mut self, quota: usize, tokens: u32) {
        let Some(index) = quota.checked_sub(INLINE_CHARGES) else {
            self.inline[quota] = tokens;
            return;
        };
        let mut more = self.more.take().unwrap_or_default().into_vec();
        more.resize(more.len().max(index + 1), 1);
        more[index] = tokens;
        self.more = Some(more.into());
    }
}

/// The names of a limiter's quotas, by number.
#[derive(Clone, Debug, Default)]
pub(super) struct QuotaNames(pub(super) Arc<[String]>);

impl QuotaNames {
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|known| known == name)
    }

    #[track_caller]
    pub(super) fn number_of(&self, name: &str) -> usize {
        match self.find(name) {
            Some(number) => number,
            None => self.unknown(name),
        }
    }

    #[track_caller]
    pub(super) fn unknown(&self, name: &str) -> ! {
        panic!("there is no quota named {name:?}, only {:?}", self.0)
    }
}

/// A 128-bit hash of a user's key. It is keyed with a secret, so nobody can choose keys that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(u64, u64);

impl Key {
    pub(super) const NONE: Self = Self(0, 0);

    pub(super) fn of(key: impl Hash, mut secret: SipHasher13) -> Self {
        key.hash(&mut secret);
        let (low, high) = secret.finish128().as_u64();
        Self(low, high)
    }
}
