//! What this process knows of its tickets in one line.
//!
//! ```text
//! Sent ──> Queued ──> Granted        Each may become Ended. A ticket whose time has run out has
//!   └────────────────────^           ended too, and no late renewal brings it back.
//! ```
//!
//! Replies and notices are handled by different tasks, in any order, so a ticket never moves left.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::alarm::Alarm;
use crate::error::Error;
use crate::layout::Verdict;
use crate::runtime::Runtime;

#[derive(Clone)]
pub(crate) enum Status {
    /// The server may not have the ticket yet, so it is not renewed.
    Sent,
    Queued,
    Granted {
        token: u64,
    },
    Ended(Error),
}

pub(crate) struct Standing {
    status: Status,
    pub(crate) trusted_until: Duration,
}

impl Standing {
    /// Reads the clock while `self` is locked, so that nobody sees a lapsed lease come back.
    pub(crate) fn status(&self, runtime: &dyn Runtime) -> Status {
        match &self.status {
            Status::Ended(_) => self.status.clone(),
            _ if runtime.now() >= self.trusted_until => Status::Ended(Error::lease_expired()),
            status => status.clone(),
        }
    }

    /// Says whether the ticket's owner has to be woken.
    fn hear(&mut self, verdict: Verdict) -> bool {
        self.status = match (&self.status, verdict) {
            (Status::Sent, Verdict::Queued) => {
                self.status = Status::Queued;
                return false;
            }
            (Status::Ended(_), _) | (_, Verdict::Queued) => return false,
            (Status::Granted { token }, Verdict::Granted { token: heard }) if *token == heard => {
                return false;
            }
            (Status::Sent | Status::Queued, Verdict::Granted { token }) => {
                Status::Granted { token }
            }
            _ => Status::Ended(Error::lease_revoked()),
        };
        true
    }
}

/// A ticket to renew, and the verdict that it had when the renewal was sent.
pub(crate) struct Renewal {
    pub(crate) ticket: u64,
    before: Verdict,
}

#[derive(Default)]
pub(crate) struct Board {
    tickets: Mutex<HashMap<u64, watch::Sender<Standing>>>,
    /// When to renew every ticket.
    pub(crate) renewal: Alarm,
    /// When the passing of time may let the server serve a waiter.
    pub(crate) recheck: Alarm,
}

impl Board {
    pub(crate) fn add(&self, ticket: u64, trusted_until: Duration) -> watch::Sender<Standing> {
        let standing = watch::Sender::new(Standing {
            status: Status::Sent,
            trusted_until,
        });
        self.tickets.lock().insert(ticket, standing.clone());
        standing
    }

    pub(crate) fn remove(&self, ticket: u64) {
        self.tickets.lock().remove(&ticket);
    }

    pub(crate) fn hear(&self, ticket: u64, verdict: Verdict) {
        self.update(ticket, |standing| standing.hear(verdict));
    }

    pub(crate) fn renewals(&self, runtime: &dyn Runtime) -> Vec<Renewal> {
        let renewal = |(&ticket, standing): (&u64, &watch::Sender<Standing>)| {
            let before = match standing.borrow().status(runtime) {
                Status::Queued => Verdict::Queued,
                Status::Granted { token } => Verdict::Granted { token },
                Status::Sent | Status::Ended(_) => return None,
            };
            Some(Renewal { ticket, before })
        };
        self.tickets.lock().iter().filter_map(renewal).collect()
    }

    pub(crate) fn renewed(
        &self,
        renewal: &Renewal,
        verdict: Verdict,
        trusted_until: Duration,
        runtime: &dyn Runtime,
    ) {
        self.update(renewal.ticket, |standing| {
            if matches!(standing.status(runtime), Status::Ended(_)) {
                return false;
            }
            standing.trusted_until = trusted_until.max(standing.trusted_until);
            // A grant can be undone on the server, by a failover or an old snapshot.
            let undone = renewal.before != Verdict::Queued && verdict != renewal.before;
            standing.hear(if undone { Verdict::Gone } else { verdict })
        });
    }

    /// Ends the tickets that wait. Those that were granted last as long as their leases.
    pub(crate) fn fail_waiters(&self, renewals: &[Renewal], error: &Error) {
        for renewal in renewals {
            self.update(renewal.ticket, |standing| {
                let waits = matches!(standing.status, Status::Queued);
                if waits {
                    standing.status = Status::Ended(error.clone());
                }
                waits
            });
        }
    }

    /// Wakes the ticket's owner if `change` says so, with the map unlocked.
    fn update(&self, ticket: u64, change: impl FnOnce(&mut Standing) -> bool) {
        let standing = self.tickets.lock().get(&ticket).cloned();
        if let Some(standing) = standing {
            standing.send_if_modified(change);
        }
    }
}
