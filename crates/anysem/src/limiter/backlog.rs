//! The items that a map or stream has pulled, and which of them goes to the limiter next.
//!
//! Items that would keep their order in the limiter's queue form a *line*. Only the first of each
//! line is submitted, so the rest have no timeouts running and take no place in the queue.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use core::cmp::Reverse;

use super::demand::{Class, Demand, Key};
use crate::shrink::shrink_if_sparse;

/// The most items that wait in the queue for the limiter's own bounds. More would start no sooner.
const CONTENDERS: usize = 64;

/// A line stops while as many of its items wait for a retry as the limit, kept within these bounds.
/// The lower keeps a few failures from stalling a small limit; the upper serves one with no limit.
const RETRIES_MIN: usize = 32;
const RETRIES_MAX: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineId(Key, i8, Class);

impl LineId {
    #[inline]
    pub(super) fn of(demand: &Demand) -> Self {
        Self(demand.key, demand.priority, demand.charges.class())
    }
}

/// What a submitted item waited for at its last poll.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Limiter,
    Key,
    Retry,
}

struct Line<T> {
    parked: VecDeque<T>,
    /// By [`Wait`].
    waiting: [usize; 3],
    has_turn: bool,
}

pub(super) struct Backlog<T> {
    /// Only those with an item that is parked or waits.
    lines: BTreeMap<LineId, Line<T>>,
    /// The lines that may submit an item, by priority and then in turn.
    turns: BTreeMap<(Reverse<i8>, u64), LineId>,
    next_turn: u64,
    /// The lines in which `most_retries` items wait for a retry.
    stopped: BTreeSet<LineId>,
    most_retries: usize,
    parked: usize,
    waiting: [usize; 3],
}

impl<T> Backlog<T> {
    pub(super) fn new() -> Self {
        Self {
            lines: BTreeMap::new(),
            turns: BTreeMap::new(),
            next_turn: 0,
            stopped: BTreeSet::new(),
            most_retries: RETRIES_MIN,
            parked: 0,
            waiting: [0; 3],
        }
    }

    pub(super) fn has_parked(&self) -> bool {
        self.parked > 0
    }

    /// Whether to pull another item.
    #[inline]
    pub(super) fn has_room(&self, read_ahead: usize) -> bool {
        let [for_limiter, for_key, for_retry] = self.waiting;
        self.parked + for_limiter + for_key + self.stopped.len() < read_ahead
            && for_retry < read_ahead.max(RETRIES_MAX)
    }

    /// Whether a higher limit might let a line go on.
    #[inline]
    pub(super) fn depends_on_limit(&self) -> bool {
        self.waiting[Wait::Retry as usize] >= RETRIES_MIN
    }

    pub(super) fn set_limit(&mut self, limit: usize) {
        let most = limit.clamp(RETRIES_MIN, RETRIES_MAX);
        if core::mem::replace(&mut self.most_retries, most) != most {
            for id in core::mem::take(&mut self.stopped) {
                self.change(id, |_| {});
            }
        }
    }

    /// Gives the item back if it may be submitted at once.
    #[inline]
    pub(super) fn push(&mut self, id: LineId, item: T) -> Option<T> {
        if self.may_submit()
            && self
                .lines
                .get(&id)
                .is_none_or(|it| self.is_open(id, it) && it.parked.is_empty())
        {
            return Some(item);
        }
        self.parked += 1;
        self.change(id, |line| line.parked.push_back(item));
        None
    }

    /// The parked item to submit next.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        while self.may_submit() {
            let (_, id) = self.turns.pop_first()?;
            let is_open = self.is_open(id, &self.lines[&id]);
            let item = self.change(id, |line| {
                line.has_turn = false;
                shrink_if_sparse(&mut line.parked);
                is_open.then(|| line.parked.pop_front()).flatten()
            });
            if item.is_some() {
                self.parked -= 1;
                return item;
            }
        }
        None
    }

    /// A submitted item has been polled.
    #[inline]
    pub(super) fn note(&mut self, id: LineId, before: Option<Wait>, after: Option<Wait>) {
        let count = |waiting: &mut [usize; 3]| {
            before.inspect(|wait| waiting[*wait as usize] -= 1);
            after.inspect(|wait| waiting[*wait as usize] += 1);
        };
        if before != after {
            count(&mut self.waiting);
            self.change(id, |line| count(&mut line.waiting));
        }
    }

    pub(super) fn into_parked(self) -> impl Iterator<Item = T> {
        self.lines.into_values().flat_map(|line| line.parked)
    }

    fn may_submit(&self) -> bool {
        self.waiting[Wait::Limiter as usize] < CONTENDERS
    }

    fn is_open(&self, id: LineId, line: &Line<T>) -> bool {
        matches!(line.waiting, [0, 0, _]) && !self.stopped.contains(&id)
    }

    fn change<R>(&mut self, id: LineId, change: impl FnOnce(&mut Line<T>) -> R) -> R {
        let line = self.lines.entry(id).or_insert_with(|| Line {
            parked: VecDeque::new(),
            waiting: [0; 3],
            has_turn: false,
        });
        let output = change(line);
        let [for_limiter, for_key, for_retry] = line.waiting;
        if for_retry >= self.most_retries {
            self.stopped.insert(id);
            return output;
        }
        self.stopped.remove(&id);
        if line.parked.is_empty() && line.waiting == [0; 3] {
            self.lines.remove(&id);
        } else if !line.parked.is_empty() && for_limiter + for_key == 0 && !line.has_turn {
            (line.has_turn, self.next_turn) = (true, self.next_turn + 1);
            self.turns.insert((Reverse(id.1), self.next_turn), id);
        }
        output
    }
}
