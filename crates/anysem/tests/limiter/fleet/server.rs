//! A store in memory: the rules of `Store`, written as plainly as possible.

use std::collections::BTreeMap;
use std::time::Duration;

use anysem::limiter::fleet::{Answer, Ask, Denial, Message, Note, Reply, Scope, Shortage, Verdict};
use anysem_testkit::secs;

use super::ledger::{GrantId, Ledger, Member, Want};

pub(super) const LEASE: Duration = secs(10);

struct Session {
    ends_at: Duration,
    number: u64,
    answers: Vec<Answer>,
    has_lapsed: bool,
}

#[derive(Default)]
pub(super) struct Server {
    now: Duration,
    own: Ledger,
    keys: BTreeMap<u128, Ledger>,
    sessions: BTreeMap<Member, Session>,
    grants: BTreeMap<GrantId, (u128, Want)>,
    has_limits: bool,
    /// To be delivered.
    pub(super) wake_ups: Vec<(Member, Scope)>,
}

impl Server {
    pub(super) fn is_at_rest(&self) -> bool {
        self.own.is_at_rest() && self.keys.values().all(Ledger::is_at_rest)
    }

    pub(super) fn key_hashes(&self) -> Vec<u128> {
        self.keys.keys().copied().collect()
    }

    pub(super) fn members(&self) -> usize {
        self.sessions.len()
    }

    fn ledger(&mut self, scope: Scope) -> &mut Ledger {
        let ledger = match scope {
            Scope::Limiter => &mut self.own,
            Scope::Key(key) => self.keys.entry(key).or_default(),
        };
        ledger.age(self.now);
        ledger
    }

    fn scopes(&self) -> Vec<Scope> {
        self.keys
            .keys()
            .map(|key| Scope::Key(*key))
            .chain([Scope::Limiter])
            .collect()
    }

    /// `None` for a message that is out of date.
    pub(super) fn handle(
        &mut self,
        member: Member,
        message: &Message,
        now: Duration,
    ) -> Option<Reply> {
        self.now = now;
        let lapsed = self
            .sessions
            .iter()
            .filter(|it| it.1.ends_at <= now)
            .map(|it| *it.0);
        Vec::from_iter(lapsed)
            .into_iter()
            .for_each(|it| self.remove(it));

        let last = self.sessions.get(&member).map(|it| it.number);
        if last > Some(message.number) {
            return None;
        }
        if last != Some(message.number) {
            let has_lapsed = last.is_none() && message.number > 0;
            message
                .notes
                .iter()
                .for_each(|note| self.apply(member, note));
            let may_grant = self.own.paused_until <= now;
            let answers = if may_grant {
                self.answer_all(member, &message.asks)
            } else {
                Vec::new()
            };
            let (ends_at, number) = (now, message.number);
            self.sessions.insert(
                member,
                Session {
                    ends_at,
                    number,
                    answers,
                    has_lapsed,
                },
            );
        }
        let left = self.ledger(Scope::Limiter).left(
            &Want {
                weight: 1,
                charges: Vec::new(),
            },
            now,
        );
        let session = self.sessions.get_mut(&member).unwrap();
        session.ends_at = now + LEASE;
        let reply = Reply {
            answers: session.answers.clone(),
            lease: LEASE,
            has_lapsed: session.has_lapsed,
            secret: 0x5ec2e7,
            limits: self.own.limits.clone(),
            left,
            paused_for: self.own.paused_until.saturating_sub(now),
        };
        if message.notes.contains(&Note::Leave) {
            self.remove(member);
        }
        for scope in self.scopes() {
            let woken = self.ledger(scope).wake(now);
            self.wake_ups
                .extend(woken.into_iter().map(|member| (member, scope)));
        }
        Some(reply)
    }

    fn remove(&mut self, member: Member) {
        self.sessions.remove(&member);
        self.end_before((member, u64::MAX));
        self.scopes()
            .into_iter()
            .for_each(|scope| self.ledger(scope).stop_waiting(member));
    }

    fn end_before(&mut self, first_kept: GrantId) {
        let grants = self
            .grants
            .range((first_kept.0, 0)..first_kept)
            .map(|it| *it.0);
        Vec::from_iter(grants)
            .into_iter()
            .for_each(|id| self.end(id, &[]));
    }

    fn end(&mut self, id: GrantId, used: &[(String, u32)]) {
        let (Some((key, want)), now) = (self.grants.remove(&id), self.now) else {
            return;
        };
        for scope in [Scope::Limiter, Scope::Key(key)] {
            let ledger = self.ledger(scope);
            for (name, used) in used {
                ledger.correct(id, name, want.charge(name), u64::from(*used), now);
            }
            ledger.release(id, now);
        }
    }

    fn apply(&mut self, member: Member, note: &Note) {
        let now = self.now;
        let key_of =
            |this: &Self, id: &u64| this.grants.get(&(member, *id)).map(|it| Scope::Key(it.0));
        match note {
            Note::Join(limits) if !self.has_limits => {
                (self.own.limits, self.has_limits) = (limits.clone(), true)
            }
            Note::Join(_) | Note::Leave => {}
            Note::Started(id) => {
                for scope in key_of(self, id).into_iter().chain([Scope::Limiter]) {
                    self.ledger(scope).start((member, *id), now);
                }
            }
            Note::Unused(id) => {
                let Some(of_key) = key_of(self, id) else {
                    return;
                };
                let quotas = [of_key, Scope::Limiter]
                    .map(|it| self.ledger(it).limits.quotas.clone())
                    .concat();
                let names = BTreeMap::from_iter(quotas.into_iter().map(|it| (it.name, 0)));
                self.end((member, *id), &Vec::from_iter(names));
            }
            Note::Ended {
                id,
                used,
                remaining,
            } => {
                let Some(of_key) = key_of(self, id) else {
                    return;
                };
                for told in remaining {
                    let scope = if self.ledger(of_key).has_quota(&told.name) {
                        of_key
                    } else {
                        Scope::Limiter
                    };
                    self.ledger(scope).obey(
                        (member, *id),
                        &told.name,
                        told.tokens,
                        now + told.reset_in,
                    );
                }
                self.end((member, *id), used);
            }
            Note::Spent {
                key,
                key_limits,
                tokens,
            } => {
                self.ledger(Scope::Key(*key)).limits = key_limits.clone();
                for (name, tokens) in tokens {
                    for scope in [Scope::Limiter, Scope::Key(*key)] {
                        self.ledger(scope)
                            .record(None, name, u64::from(*tokens), now);
                    }
                }
            }
            Note::EndedBefore(id) => self.end_before((member, *id)),
            Note::NotWaiting(scope) => self.ledger(*scope).stop_waiting(member),
            Note::PauseFor(scope, pause) => {
                let ledger = self.ledger(*scope);
                ledger.paused_until = ledger.paused_until.max(now + *pause);
            }
            Note::CancelPause => self.own.paused_until = now,
            Note::SetLimit(limit) => self.own.limits.limit = Some(*limit),
            Note::SetQuota(new) => {
                let quotas = &mut self.own.limits.quotas;
                let is_only = quotas.iter().filter(|it| it.name == new.name).count() == 1;
                quotas.retain(|it| {
                    it.name != new.name || !(is_only || it.rate.period() == new.rate.period())
                });
                quotas.push(new.clone());
            }
        }
        if matches!(
            note,
            Note::PauseFor(Scope::Limiter, _)
                | Note::CancelPause
                | Note::SetLimit(_)
                | Note::SetQuota(_)
        ) {
            let others = self.sessions.keys().filter(|it| **it != member);
            self.wake_ups.extend(others.map(|it| (*it, Scope::Limiter)));
        }
    }

    fn answer_all(&mut self, member: Member, asks: &[Ask]) -> Vec<Answer> {
        let mut denied = Vec::<(Scope, Shortage)>::new();
        let answer = |ask: &Ask| {
            let want = Want {
                weight: ask.weight,
                charges: ask.charges.clone(),
            };
            let is_behind = denied.iter().any(|(scope, shortage)| {
                [Scope::Limiter, Scope::Key(ask.key)].contains(scope) && want.needs(shortage)
            });
            if is_behind {
                return Answer::default();
            }
            let verdict = self.judge(member, ask, &want);
            if let Verdict::Denied(denial) = &verdict {
                denied.push((denial.scope, denial.shortage.clone()));
            }
            let now = self.now;
            Answer {
                verdict,
                left: self.ledger(Scope::Key(ask.key)).left(&want, now),
            }
        };
        asks.iter().map(answer).collect()
    }

    fn judge(&mut self, member: Member, ask: &Ask, want: &Want) -> Verdict {
        let (now, scopes) = (self.now, [Scope::Key(ask.key), Scope::Limiter]);
        self.ledger(scopes[0]).limits = ask.key_limits.clone();
        let since = scopes.map(|scope| self.ledger(scope).waits_since(member, want));
        let place = (since.into_iter().flatten().min().unwrap_or(now), member);
        // Slots come back at the latest when the lease of a process that has died ends.
        let first_lapse_in = self
            .sessions
            .values()
            .map(|it| it.ends_at - now)
            .min()
            .unwrap_or(LEASE);
        for scope in scopes {
            let ledger = self.ledger(scope);
            let Some((shortage, wait)) = ledger.shortage(place, want, now) else {
                continue;
            };
            let wait = if shortage == Shortage::Slots {
                first_lapse_in
            } else {
                wait
            };
            if shortage != Shortage::Pause {
                ledger.wait(place, &shortage, want, wait.min(LEASE / 3), now);
            }
            let least_wait = ledger.least_wait(&shortage, want, now);
            return Verdict::Denied(Denial {
                scope,
                shortage,
                wait,
                least_wait,
            });
        }
        for scope in scopes {
            self.ledger(scope)
                .grant((member, ask.id), want, ask.has_feedback, now);
        }
        self.grants
            .insert((member, ask.id), (ask.key, want.clone()));
        Verdict::Granted
    }
}
