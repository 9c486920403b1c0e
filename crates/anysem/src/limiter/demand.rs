//! What each attempt of a job asks of the limiter.

use alloc::sync::Arc;
use core::hash::Hash;
use core::num::NonZeroU64;

use siphasher::sip::SipHasher13;
use siphasher::sip128::{self, Hasher128};

#[derive(Clone, Debug)]
pub(crate) struct Demand {
    pub(crate) priority: i8,
    pub(crate) weight: usize,
    pub(crate) charges: Charges,
    pub(crate) key: Key,
    pub(crate) share: u32,
    /// Whether its caller may correct its charges after the start.
    pub(crate) has_feedback: bool,
    pub(crate) has_key_limits: bool,
    /// For the item of a map in a fleet: how many like it to ask for along with it.
    pub(crate) likely_followers: u16,
    /// Its last attempt failed while its key's breaker was open.
    pub(crate) has_failed_probe: bool,
}

impl Default for Demand {
    #[inline]
    fn default() -> Self {
        Self {
            priority: 0,
            weight: 1,
            charges: Charges::default(),
            key: Key::NONE,
            share: 1,
            has_feedback: false,
            has_key_limits: false,
            likely_followers: 0,
            has_failed_probe: false,
        }
    }
}

impl Demand {
    /// Whether a grant for one would do for the other.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.key, self.weight, &self.charges) == (other.key, other.weight, &other.charges)
    }

    /// Whether its key's bounds matter, even on a limiter that has no `*_per_key` settings.
    #[inline]
    pub(crate) fn needs_its_key(&self) -> bool {
        self.key != Key::NONE || self.has_key_limits
    }
}

/// A hash of a quota's name, so that a charge needs neither a string nor a table of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QuotaId(NonZeroU64);

impl QuotaId {
    /// The quota that `rate` and `cost` stand for.
    pub(crate) const RATE: Self = Self(NonZeroU64::MIN);
    pub(crate) const RATE_NAME: &str = "rate";

    pub(crate) fn of(name: &str) -> Self {
        if name == Self::RATE_NAME {
            return Self::RATE;
        }
        Self(NonZeroU64::MIN | SipHasher13::new().hash(name.as_bytes()))
    }
}

/// The tokens for each quota. Those that were never set are 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Charges {
    rate: Option<u32>,
    named: Option<Arc<[(QuotaId, u32)]>>,
}

impl Charges {
    #[inline]
    pub(crate) fn get(&self, quota: QuotaId) -> u32 {
        self.find(quota).unwrap_or(1)
    }

    #[inline]
    pub(crate) fn is_default(&self) -> bool {
        self.rate.is_none() && self.named.is_none()
    }

    /// `None` if it was never set.
    #[inline]
    pub(crate) fn find(&self, quota: QuotaId) -> Option<u32> {
        match quota {
            QuotaId::RATE => self.rate,
            _ => self.named().find(|it| it.0 == quota).map(|it| it.1),
        }
    }

    #[inline]
    fn named(&self) -> impl Iterator<Item = (QuotaId, u32)> {
        self.named.as_deref().unwrap_or_default().iter().copied()
    }

    pub(crate) fn set(&mut self, quota: QuotaId, tokens: u32) {
        if quota == QuotaId::RATE {
            self.rate = Some(tokens);
        } else {
            let others = self.named().filter(|it| it.0 != quota);
            self.named = Some(others.chain([(quota, tokens)]).collect());
        }
    }

    /// Takes over those that `later` has set.
    pub(crate) fn merge(&mut self, later: &Self) {
        self.rate = later.rate.or(self.rate);
        later.named().for_each(|it| self.set(it.0, it.1));
    }

    #[inline]
    pub(crate) fn class(&self) -> Class {
        let free = self.named().filter(|it| it.1 == 0).map(|it| it.0.0.get());
        Class(free.fold((self.rate == Some(0)).into(), u64::wrapping_add))
    }
}

/// The set of quotas of which a job is charged nothing. Jobs of one class never pass each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Class(u64);

/// A 128-bit hash of a user's key. It is keyed with a secret, so nobody can choose keys that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64, u64);

impl Key {
    pub(crate) const NONE: Self = Self(0, 0);

    pub(crate) fn of(key: impl Hash, mut secret: sip128::SipHasher13) -> Self {
        key.hash(&mut secret);
        let (low, high) = secret.finish128().as_u64();
        Self(low, high)
    }
}

impl From<Key> for u128 {
    fn from(Key(low, high): Key) -> Self {
        Self::from(high) << 64 | Self::from(low)
    }
}

impl From<u128> for Key {
    fn from(hash: u128) -> Self {
        Self(hash as u64, (hash >> 64) as u64)
    }
}
