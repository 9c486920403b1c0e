//! What is kept for a job, from its first poll to its end.

use core::task::Waker;

use super::shares::Usage;
use super::slab::Id;
use crate::limiter::demand::Demand;
use crate::limiter::error::Error;
use crate::limiter::feedback::Report;
use crate::limiter::generation::Generation;
use crate::limiter::policy::{Footprint, Marks, Start};
use crate::rate::time::{NEVER, Nanos};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    /// Between two other states, within one change. It holds nothing, and waits for nothing.
    Loose,
    /// In its lane, waiting for an offer.
    Queued,
    /// Like `Offered`, but it waits for its fleet's grant before it is woken.
    Asked,
    /// Woken to start. Until it does, its slots and tokens are offered to nobody else.
    Offered,
    /// It was woken and has not been polled. It returns to its place when it is.
    Passed,
    Running,
    BackingOff,
    /// It learns of the refusal at its next poll.
    Refused(Error),
}

/// How a job came, which decides whether it may wait in a full queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// It waits if there is room, and may be evicted.
    Call,
    /// It starts at once or not at all.
    Try,
    Retry,
    /// The item of a map or stream, which may have more behind it.
    Item,
    /// It holds a place for the next item of a map or stream, and is in no count.
    StandIn,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    pub(super) previous: Option<Id>,
    pub(super) next: Option<Id>,
}

/// What is kept for the feedback on a running attempt.
#[derive(Default)]
pub(super) struct Awaited {
    /// Those of the limiter's quotas, and of its key's.
    pub(super) marks: [Marks; 2],
    /// What has been said so far about an acquired slot.
    pub(super) report: Report,
}

pub(crate) struct Entry {
    pub(super) demand: Demand,
    pub(super) key: Id,
    pub(super) flow: Id,
    /// The index of its lane in the flow, while it waits.
    pub(super) lane: usize,
    pub(super) state: State,
    pub(super) origin: Origin,
    /// One pair for each kind of list in `list.rs`.
    pub(super) links: [Links; 3],
    /// Its place in the order of arrival.
    pub(super) number: u64,
    pub(super) usage: Usage,
    pub(super) awaited: Option<Id>,

    // The rest is the scheduler's, and has no bearing on the order.
    pub(crate) generation: Generation,
    /// The id of its ask to its fleet, or 0.
    pub(crate) ticket: u64,
    /// When it joined the queue, or will after its back-off.
    pub(crate) queued_at: Nanos,
    pub(crate) offered_at: Nanos,
    /// `None` from a wake until the next poll.
    pub(crate) waker: Option<Waker>,
    /// When it was woken, if it has not been polled since.
    pub(crate) woken_at: Nanos,
    /// When it will poll again by itself.
    pub(crate) check_at: Nanos,
    /// The stand-in for the item after this one.
    pub(crate) follower: Option<Id>,
    pub(crate) start: Start,
    /// When it gives up waiting, if it may be refused as soon as that is certain.
    pub(crate) gives_up_at: Nanos,
    pub(crate) last_failed_at: Option<Nanos>,
    pub(crate) retries_used: u32,
}

impl Entry {
    #[inline]
    pub(super) fn new(demand: Demand, key: Id, flow: Id, origin: Origin) -> Self {
        Self {
            demand,
            key,
            flow,
            lane: 0,
            state: State::Loose,
            origin,
            links: Default::default(),
            number: 0,
            usage: Usage::default(),
            generation: Generation::default(),
            ticket: 0,
            queued_at: 0,
            offered_at: 0,
            waker: None,
            woken_at: NEVER,
            check_at: NEVER,
            follower: None,
            start: Start::default(),
            awaited: None,
            gives_up_at: NEVER,
            last_failed_at: None,
            retries_used: 0,
        }
    }

    #[inline]
    pub(crate) fn demand(&self) -> &Demand {
        &self.demand
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        self.state
    }

    #[inline]
    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }

    /// Whether it waits to start.
    #[inline]
    pub(crate) fn waits(&self) -> bool {
        matches!(
            self.state,
            State::Queued | State::Asked | State::Offered | State::Passed
        )
    }

    pub(super) fn footprint(&self) -> Footprint<'_> {
        Footprint {
            demand: &self.demand,
            is_queued: self.waits() && !self.is_stand_in(),
            is_offered: matches!(self.state, State::Asked | State::Offered),
        }
    }

    #[inline]
    pub(crate) fn is_stand_in(&self) -> bool {
        self.origin == Origin::StandIn
    }
}
