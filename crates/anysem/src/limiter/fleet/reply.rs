//! What a store says to a process.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::message::{Limits, Scope};

/// The answer to a [`Message`](super::Message).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// One for each ask, in order. Those that are missing at the end were skipped.
    pub answers: Vec<Answer>,
    /// How long the process's grants are safe, from the moment that `exchange` was called.
    pub lease: Duration,
    /// The store has lost or dropped the process's earlier grants.
    pub has_lapsed: bool,
    /// Random, and the same for the whole fleet. Keys are hashed under it.
    pub secret: u128,
    /// The limiter's limits now.
    pub limits: Limits,
    /// One for each of their quotas, in order, as for a charge of 1.
    pub left: Vec<Left>,
    /// The rest of the limiter's pause, during which every ask is skipped.
    pub paused_for: Duration,
}

/// The answer to an [`Ask`](super::Ask).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// Whether the job may start.
    pub verdict: Verdict,
    /// One for each of its key's quotas, in order, after any grant. It is empty for an ask that was skipped.
    pub left: Vec<Left>,
}

/// Whether a job may start.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    /// It has its slots and all its tokens.
    Granted,
    /// It has nothing.
    Denied(Denial),
    /// It has nothing, because it needs what an earlier ask of this message was denied.
    #[default]
    Skipped,
}

/// Why a job may not start.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// The ask's key if that holds it back, and otherwise the limiter.
    pub scope: Scope,
    /// What is short there. Of several, it is the one that takes longest.
    pub shortage: Shortage,
    /// How long until it is worth asking again, if no wake-up comes first.
    pub wait: Duration,
    /// How long the tokens will be short whatever is refunded or given back. A job with less patience
    /// is refused at once. Zero is always safe.
    pub least_wait: Duration,
}

/// What a job lacks.
#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    /// Free slots.
    Slots,
    /// Tokens of the quota with this name.
    Tokens(String),
    /// The end of its key's pause.
    Pause,
}

/// What is left of one period of a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Left {
    /// Those that could be granted now.
    pub tokens: u64,
    /// How long until there are enough for one more such ask than there are now. Zero if it is full.
    pub more_in: Duration,
}
