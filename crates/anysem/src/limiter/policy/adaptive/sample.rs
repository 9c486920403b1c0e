//! What the adaptive limit learns from one attempt.

use crate::rate::time::Nanos;

/// One attempt that succeeded or was overloaded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// Attempts are numbered as they start. Times would not order those of one clock tick.
    pub(super) number: u64,
    /// The number that the next attempt to start will get.
    pub(super) next_number: u64,
    pub(super) latency: Nanos,
    pub(super) weight: usize,
    /// Slots taken as it started or as it ended, whichever is more, its own included.
    pub(super) load: usize,
    /// As it ended, the next job was held back by the limit, and not by a quota, pause or key.
    pub(super) jobs_wait_for_slots: bool,
    pub(super) overloaded: bool,
}
