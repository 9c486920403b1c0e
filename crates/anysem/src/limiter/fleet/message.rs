//! What a process sends to its store.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::Rate;

/// All that a process has to say since its last message. With nothing in it, it only renews the lease.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// It counts from 0. A message is sent again until it is answered, and only then does the next follow.
    pub number: u64,
    /// To be applied in order, before the asks.
    pub notes: Vec<Note>,
    /// Most urgent first. There are at most 256.
    pub asks: Vec<Ask>,
}

/// The limits of the whole fleet, or of one key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// The most slots in use at once.
    pub limit: Option<usize>,
    /// An entry for each period of each quota.
    pub quotas: Vec<Quota>,
}

/// One period of a quota. Periods with the same name share their charges and their history.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    /// Any text.
    pub name: String,
    /// What it allows.
    pub rate: Rate,
}

/// Whose slots, quotas or pause are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// Those of the whole fleet.
    Limiter,
    /// Those of the key with this hash. Jobs without a key have 0.
    Key(u128),
}

/// A job that could start but for the fleet.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ask {
    /// Names its grant in later notes. The process never uses it again.
    pub id: u64,
    /// The hash of its key.
    pub key: u128,
    /// Those of its key, which replace any earlier ones.
    pub key_limits: Limits,
    /// Its slots.
    pub weight: usize,
    /// Its tokens of the limiter's quota of each name, and of its key's. Any other quota takes 1.
    pub charges: Vec<(String, u32)>,
    /// Whether its end may bring a refund.
    pub has_feedback: bool,
}

/// What a server has said is left of a quota: see [`Feedback::remaining`](crate::limiter::Feedback::remaining).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remaining {
    /// The key's quota of this name if it has one, and otherwise the limiter's.
    pub name: String,
    /// What has been granted since this attempt was counts against them.
    pub tokens: u32,
    /// How long that holds.
    pub reset_in: Duration,
}

/// Something that has happened in a process.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// It joins, and was built with these limits. This is all of message 0.
    Join(Limits),
    /// The job of this grant has started. Its tokens count from now.
    Started(u64),
    /// This grant will not be used. Its slots and tokens go back.
    Unused(u64),
    /// An attempt has ended, and its slots go back. It stands for a [`Started`](Self::Started) too, if
    /// there was none.
    Ended {
        /// That of its grant.
        id: u64,
        /// What it really cost. The other charges stand.
        used: Vec<(String, u32)>,
        /// What its server said.
        remaining: Vec<Remaining>,
    },
    /// Its lease has run out, so all its grants with lower ids have ended. That includes any that late
    /// copies of its messages have won since, which it never heard of.
    EndedBefore(u64),
    /// Jobs ran without grants while the store could not be reached. Their tokens count from now, in
    /// each period but not against its pace.
    Spent {
        /// The hash of their key.
        key: u128,
        /// That key's limits.
        key_limits: Limits,
        /// Of the limiter's quota of each name, and of the key's.
        tokens: Vec<(String, u32)>,
    },
    /// It was denied there, and nothing need be kept for it any more.
    NotWaiting(Scope),
    /// Nothing is to be granted there for that long. The latest end wins.
    PauseFor(Scope, Duration),
    /// The limiter's pause ends now.
    CancelPause,
    /// The limiter's limit changes.
    SetLimit(usize),
    /// It replaces the only period of the limiter's quota of that name, or else the one of the same
    /// length. If there is neither, it is added.
    SetQuota(Quota),
    /// It leaves, and its slots go back. No message follows.
    Leave,
}
