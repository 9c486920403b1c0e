//! What this process knows of its requests under one name.
//!
//! ```text
//! Sent ──> Queued ──> Granted        Each may become Ended. A lease whose time has run out has
//!   └────────────────────^           ended too, and no late renewal brings it back.
//! ```
//!
//! Replies and wake-ups are handled by different tasks, in any order, so a lease never moves left.
//!
//! When the server has lost the state, a new era begins and this process claims what it has. From
//! then on, what was said in an earlier era is ignored: it could be a grant that nobody claimed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::alarm::Alarm;
use crate::error::Error;
use crate::events;
use crate::layout::Status;
use crate::release_queue::ReleaseQueue;
use crate::runtime::Runtime;
use crate::woken_keys::WokenKeys;

/// The request that stands for the opened name itself. It has no weight, and is not in the table.
pub(crate) const MEMBER: u64 = 0;

#[derive(Clone)]
pub(crate) enum Phase {
    /// The server may not have the request yet, so it is not renewed.
    Sent,
    Queued,
    Granted {
        token: u64,
    },
    /// Its holder is releasing it, so it is neither renewed nor lost.
    Releasing,
    Ended(Error),
}

pub(crate) struct LeaseState {
    phase: Phase,
    weight: u32,
    /// Its place in the queue.
    arrival: u64,
    pub(crate) trusted_until: Duration,
    /// Why renewals have been failing since the last one that succeeded.
    renewal_failure: Option<Arc<str>>,
}

impl LeaseState {
    /// Reads the clock while `self` is locked, so that nobody sees a lapsed lease come back.
    pub(crate) fn phase(&self, runtime: &Runtime) -> Phase {
        match &self.phase {
            Phase::Releasing | Phase::Ended(_) => self.phase.clone(),
            _ if runtime.now() >= self.trusted_until => {
                Phase::Ended(Error::lease_expired(self.renewal_failure.as_deref()))
            }
            phase => phase.clone(),
        }
    }

    fn apply(&mut self, status: Status) {
        self.phase = match (&self.phase, status) {
            (Phase::Sent, Status::Queued) => Phase::Queued,
            (Phase::Ended(_), _) | (_, Status::Queued) => return,
            (Phase::Granted { token }, Status::Granted { token: new }) if *token == new => return,
            (Phase::Sent | Phase::Queued, Status::Granted { token }) => Phase::Granted { token },
            _ => Phase::Ended(Error::lease_revoked()),
        };
    }
}

/// A request to renew, with all that the server needs if it has lost it.
pub(crate) struct Claim {
    pub(crate) request: u64,
    pub(crate) weight: u32,
    /// `None` while it is queued.
    pub(crate) token: Option<u64>,
    pub(crate) arrival: u64,
}

pub(crate) struct LeaseTable {
    pub(crate) name: String,
    runtime: Runtime,
    era: AtomicU64,
    /// Whether the name is open, and so has a membership to renew and to give up. Relaxed: a
    /// mistake only leaves the membership to end with its lease.
    is_member: AtomicBool,
    leases: Mutex<HashMap<u64, watch::Sender<LeaseState>>>,
    pub(crate) releases: ReleaseQueue,
    /// When to renew every lease.
    pub(crate) renewal: Alarm,
    /// When the passing of time may let the server serve a waiter.
    pub(crate) recheck: Alarm,
    pub(crate) woken_keys: WokenKeys,
    /// Why calls fail, once the task that renews the leases is gone.
    pub(crate) closed: OnceLock<Error>,
}

impl LeaseTable {
    pub(crate) fn new(name: &str, runtime: Runtime) -> Self {
        Self {
            name: name.to_owned(),
            runtime,
            era: AtomicU64::new(0),
            is_member: AtomicBool::new(false),
            leases: Mutex::default(),
            releases: ReleaseQueue::default(),
            renewal: Alarm::default(),
            recheck: Alarm::default(),
            woken_keys: WokenKeys::default(),
            closed: OnceLock::new(),
        }
    }

    pub(crate) fn era(&self) -> u64 {
        // Acquire: pairs with `enter_era`, so that a call made in this era carries its memento.
        // Claims are listed after this, under each lease's lock, and `apply` reads it under the
        // same lock. So a grant of an earlier era is either in the list, or is ignored.
        self.era.load(Ordering::Acquire)
    }

    /// Has everything claimed, if `era` is a new one.
    pub(crate) fn enter_era(&self, era: u64) {
        // Release: pairs with `era`.
        if (1..era).contains(&self.era.fetch_max(era, Ordering::Release)) {
            events::state_lost(&self.name);
            self.renewal.set_by(Duration::ZERO);
        }
    }

    pub(crate) fn is_member(&self) -> bool {
        self.is_member.load(Ordering::Relaxed)
    }

    pub(crate) fn set_member(&self, is_member: bool) {
        self.is_member.store(is_member, Ordering::Relaxed);
    }

    /// Gives up the membership, after the requests that are being returned. Takes no more of them.
    pub(crate) fn close(&self, give_up_at: Duration) {
        if self.is_member.swap(false, Ordering::Relaxed) {
            self.releases.push(MEMBER, give_up_at);
        }
        self.releases.close();
    }

    pub(crate) fn add(
        &self,
        request: u64,
        weight: u32,
        trusted_until: Duration,
    ) -> watch::Sender<LeaseState> {
        let state = watch::Sender::new(LeaseState {
            phase: Phase::Sent,
            weight,
            arrival: 0,
            trusted_until,
            renewal_failure: None,
        });
        self.leases.lock().insert(request, state.clone());
        state
    }

    pub(crate) fn remove(&self, request: u64) {
        // An expiry that nobody has recorded yet still gets its event.
        self.update(request, |_| {});
        self.leases.lock().remove(&request);
    }

    /// Takes in the reply to a request's first call. Gives `false` if its era is over.
    pub(crate) fn entered(&self, request: u64, status: Status, era: u64, arrival: u64) -> bool {
        self.update(request, |state| state.arrival = arrival);
        self.apply(request, status, era);
        era == self.era()
    }

    pub(crate) fn apply(&self, request: u64, status: Status, era: u64) {
        self.update(request, |state| {
            if era == self.era() {
                state.apply(status);
            }
        });
    }

    pub(crate) fn start_release(&self, request: u64) {
        self.update(request, |state| state.phase = Phase::Releasing);
    }

    /// `None` unless the request is queued or granted.
    pub(crate) fn claim(&self, request: u64) -> Option<Claim> {
        let mut claim = None;
        self.update(request, |state| {
            let token = match state.phase {
                Phase::Queued => None,
                Phase::Granted { token } => Some(token),
                Phase::Sent | Phase::Releasing | Phase::Ended(_) => return,
            };
            claim = Some(Claim {
                request,
                weight: state.weight,
                token,
                arrival: state.arrival,
            });
        });
        claim
    }

    pub(crate) fn claims(&self) -> Vec<Claim> {
        let requests = self.requests().into_iter();
        requests.filter_map(|request| self.claim(request)).collect()
    }

    pub(crate) fn renewed(&self, claim: &Claim, status: Status, era: u64, trusted_until: Duration) {
        self.update(claim.request, |state| {
            if era != self.era() {
                return;
            }
            state.trusted_until = trusted_until.max(state.trusted_until);
            state.renewal_failure = None;
            let undone = claim.token.is_some() && status == Status::Queued;
            state.apply(if undone { Status::Gone } else { status });
        });
    }

    /// Keeps `cause` for the error of any lease that now expires.
    pub(crate) fn renewal_failed(&self, cause: &str) {
        events::renewal_failed(&self.name, cause);
        let cause = Arc::<str>::from(cause);
        for request in self.requests() {
            self.update(request, |state| state.renewal_failure = Some(cause.clone()));
        }
    }

    /// Ends the requests that wait. Those that were granted last as long as their leases.
    pub(crate) fn fail_waiters(&self, error: &Error) {
        for request in self.requests() {
            self.update(request, |state| {
                if matches!(state.phase, Phase::Queued) {
                    state.phase = Phase::Ended(error.clone());
                }
            });
        }
    }

    /// Ends every lease, and only then has them returned, so that each holder is told first.
    pub(crate) fn revoke_all(&self, error: &Error, give_up_at: Duration) {
        for request in self.requests() {
            self.update(request, |state| state.phase = Phase::Ended(error.clone()));
            self.releases.push(request, give_up_at);
        }
    }

    fn requests(&self) -> Vec<u64> {
        self.leases.lock().keys().copied().collect()
    }

    /// Records an expiry, or else makes `change` to a lease that has not ended. Then, with the map
    /// unlocked, wakes the lease's owner if it was granted or has ended.
    fn update(&self, request: u64, change: impl FnOnce(&mut LeaseState)) {
        let Some(state) = self.leases.lock().get(&request).cloned() else {
            return;
        };
        let mut loss = None;
        state.send_if_modified(|state| {
            let token = match state.phase {
                Phase::Releasing | Phase::Ended(_) => return false,
                Phase::Granted { token } => Some(token),
                Phase::Sent | Phase::Queued => None,
            };
            match state.phase(&self.runtime) {
                expired @ Phase::Ended(_) => state.phase = expired,
                _ => change(state),
            }
            match &state.phase {
                Phase::Ended(error) => loss = token.map(|token| (token, error.clone())),
                Phase::Granted { .. } if token.is_none() => {}
                _ => return false,
            }
            true
        });
        if let Some((token, error)) = loss {
            events::lease_lost(&self.name, token, &error);
        }
    }
}
