//! Writes a message as the steps of scripts/limiter/exchange.lua.

use std::collections::{BTreeMap, BTreeSet};

use anysem::limiter::fleet::{Ask, Note, Scope};
use redis::ToRedisArgs;

use crate::words;

/// The script stores no grants: each process keeps its own, by id, and sends them back.
pub(super) type Grants = BTreeMap<u64, Grant>;

pub(super) struct Grant {
    /// Only the script reads it.
    pub(super) receipt: Vec<u8>,
    /// Its key's hash, which names a ledger that the script may need.
    pub(super) key: u128,
    /// In µs on the server's clock.
    pub(super) started_at: Option<u64>,
}

/// A start so long ago that nothing is refunded for it.
const LONG_AGO: u64 = 0;

#[derive(Default)]
pub(super) struct Steps {
    pub(super) operands: Vec<Vec<u8>>,
    /// Those whose ledgers the steps touch, which a Cluster must be told.
    pub(super) keys: BTreeSet<u128>,
    /// What becomes of the grants, once the message is answered.
    pub(super) started: BTreeSet<u64>,
    pub(super) ended: BTreeSet<u64>,
}

impl Steps {
    pub(super) fn push(&mut self, step: &str, operands: impl ToRedisArgs) {
        (step, operands).write_redis_args(&mut self.operands);
    }

    fn scope(&mut self, scope: Scope) -> String {
        if let Scope::Key(key) = scope {
            self.keys.insert(key);
        }
        words::scope(scope)
    }

    /// Puts the grants back. Those that have started get no refund, which could be paid twice.
    pub(super) fn claim(&mut self, grants: &mut Grants) {
        for grant in grants.values_mut() {
            grant.started_at = grant.started_at.and(Some(LONG_AGO));
            self.keys.insert(grant.key);
            let started_at = grant.started_at.map_or("never", |_| "earlier");
            self.push("claim", (&grant.receipt, started_at));
        }
    }

    /// Loads the ledgers in which `grants` hold slots, which puts off their expiry.
    pub(super) fn load(&mut self, grants: &Grants) {
        for key in BTreeSet::from_iter(grants.values().map(|it| it.key)) {
            let key = self.scope(Scope::Key(key));
            self.push("load", key);
        }
    }

    pub(super) fn note(&mut self, note: &Note, grants: &Grants) {
        match note {
            // The limits are the call's setting.
            Note::Join(_) => {}
            Note::Started(id) => {
                if let Some(grant) = self.find(*id, grants) {
                    self.push("start", &grant.receipt);
                    self.started.insert(*id);
                }
            }
            Note::Unused(id) => {
                if let Some(grant) = self.find(*id, grants) {
                    self.push("unused", &grant.receipt);
                    self.ended.insert(*id);
                }
            }
            Note::Ended {
                id,
                used,
                remaining,
            } => {
                let Some(grant) = self.find(*id, grants) else {
                    return;
                };
                for told in remaining {
                    let (name, reset_in) = (words::name(&told.name), told.reset_in.as_micros());
                    self.push("remaining", (&grant.receipt, name, told.tokens, reset_in));
                }
                self.finish(*id, grants, used);
            }
            Note::EndedBefore(first_kept) => {
                for (id, _) in grants.range(..first_kept) {
                    self.finish(*id, grants, &[]);
                }
            }
            Note::Spent {
                key,
                key_limits,
                tokens,
            } => {
                let key = self.scope(Scope::Key(*key));
                let operands = (key, words::limits(key_limits), words::tokens(tokens));
                self.push("spent", operands);
            }
            Note::NotWaiting(scope) => {
                let scope = self.scope(*scope);
                self.push("not_waiting", scope);
            }
            Note::PauseFor(scope, length) => {
                let scope = self.scope(*scope);
                self.push("pause", (scope, length.as_micros()));
            }
            Note::CancelPause => self.push("cancel_pause", None::<u8>),
            Note::SetLimit(limit) => self.push("set_limit", limit),
            Note::SetQuota(quota) => self.push("set_quota", words::quota(quota)),
            Note::Leave => {
                // The script tells only those who wait in the ledgers that it has loaded.
                self.load(grants);
                self.push("leave", None::<u8>);
            }
        }
    }

    pub(super) fn ask(&mut self, ask: &Ask) {
        let key = self.scope(Scope::Key(ask.key));
        let (limits, charges) = (words::limits(&ask.key_limits), words::tokens(&ask.charges));
        self.push("ask", (key, limits, ask.weight, charges, ask.has_feedback));
    }

    /// `None` for a grant that was lost, or that an earlier step has ended.
    fn find<'a>(&mut self, id: u64, grants: &'a Grants) -> Option<&'a Grant> {
        let grant = grants.get(&id).filter(|_| !self.ended.contains(&id))?;
        self.keys.insert(grant.key);
        Some(grant)
    }

    fn finish(&mut self, id: u64, grants: &Grants, used: &[(String, u32)]) {
        let Some(grant) = self.find(id, grants) else {
            return;
        };
        let started_at = match grant.started_at {
            Some(time) => time.to_string(),
            None if self.started.contains(&id) => "now".to_owned(),
            None => "never".to_owned(),
        };
        self.push("finish", (&grant.receipt, started_at, words::tokens(used)));
        self.ended.insert(id);
    }
}
