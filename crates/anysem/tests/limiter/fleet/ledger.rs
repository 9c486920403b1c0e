//! The slots, quotas and turns of the whole fleet or of one key, kept as exact logs.

use std::collections::BTreeMap;
use std::time::Duration;

use anysem::Rate;
use anysem::limiter::fleet::{Left, Limits, Quota, Shortage};
use anysem_testkit::{ms, secs};

pub(super) type Member = usize;
/// Since when a process has waited, and which. An ask has one place in both its ledgers and for all
/// that is short, or two processes could each keep out the other.
pub(super) type Place = (Duration, Member);
pub(super) type GrantId = (Member, u64);

/// How long something is kept for a process that could have it, and after how long a wait it is owed slots.
const TURN: Duration = secs(1);
/// A pace makes up for this much time that was lost while a process came for its turn.
const CATCH_UP: Duration = ms(100);

#[derive(Clone)]
pub(super) struct Want {
    pub(super) weight: usize,
    pub(super) charges: Vec<(String, u32)>,
}

impl Want {
    pub(super) fn needs(&self, shortage: &Shortage) -> bool {
        !matches!(shortage, Shortage::Tokens(name) if self.charge(name) == 0)
    }

    pub(super) fn charge(&self, name: &str) -> u64 {
        let found = self.charges.iter().find(|it| it.0 == name);
        found.map_or(1, |it| it.1.into())
    }
}

struct Waiter {
    member: Member,
    shortage: Shortage,
    want: Want,
    since: Duration,
    expires_at: Duration,
    was_woken: bool,
}

#[derive(Default)]
struct History {
    /// Each grant's tokens, with the time of its start once that is known.
    log: Vec<(Option<GrantId>, Option<Duration>, u64)>,
    longest_period: Duration,
    /// For each period: when its bucket is full again, and until when it may catch up.
    paces: BTreeMap<Duration, (Duration, Duration)>,
    /// All that was ever granted.
    granted: u64,
    /// What a server has said: the most that `granted` may reach, and until when.
    server_count: Option<(u64, Duration)>,
}

fn time_to_gain(rate: Rate, tokens: u64) -> Duration {
    Duration::from_nanos(
        (rate.period().as_nanos() * u128::from(tokens) / u128::from(rate.tokens())) as u64,
    )
}

impl History {
    fn refill_from(&self, rate: Rate, now: Duration) -> Duration {
        let (full_at, busy_until) = self.paces.get(&rate.period()).copied().unwrap_or_default();
        full_at.max(if now < busy_until {
            now.saturating_sub(CATCH_UP)
        } else {
            now
        })
    }

    /// When `cost` can follow `ahead` tokens.
    fn due(&self, rate: Rate, ahead: u64, cost: u64, now: Duration) -> Duration {
        let leaves_at = |at: Option<Duration>| at.unwrap_or(now) + rate.period();
        let mut held = Vec::from_iter(self.log.iter().map(|it| (leaves_at(it.1), it.2)));
        held.push((now + rate.period(), ahead));
        held.sort();
        let mut sum = cost;
        let last_to_leave = held.iter().rfind(|it| {
            sum += it.1;
            sum > rate.window_limit()
        });
        let spare = time_to_gain(rate, u64::from(rate.burst_size()).saturating_sub(cost));
        let paced = (self.refill_from(rate, now) + time_to_gain(rate, ahead)).saturating_sub(spare);
        let by_server = self
            .server_count
            .filter(|it| self.granted + ahead + cost > it.0);
        let paced = Some(paced).filter(|_| !rate.is_unpaced());
        [
            last_to_leave.map(|it| it.0),
            paced,
            by_server.map(|it| it.1),
        ]
        .into_iter()
        .flatten()
        .fold(now, Duration::max)
    }

    fn left(&self, rate: Rate, cost: u64, now: Duration) -> Left {
        let (mut tokens, mut too_many) = (0, u64::from(rate.burst_size()) + 1);
        while tokens + 1 < too_many {
            let middle = tokens.midpoint(too_many);
            *if self.due(rate, 0, middle, now) <= now {
                &mut tokens
            } else {
                &mut too_many
            } = middle;
        }
        let wanted = ((tokens / cost + 1) * cost).min(cost.max(rate.burst_size().into()));
        let more_in = self.due(rate, 0, wanted, now) - now;
        Left { tokens, more_in }
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) limits: Limits,
    pub(super) paused_until: Duration,
    /// Each grant's slots, whether it may be refunded, and each quota's `granted` just after it.
    grants: BTreeMap<GrantId, (usize, bool, BTreeMap<String, u64>)>,
    histories: BTreeMap<String, History>,
    waiters: Vec<Waiter>,
}

impl Ledger {
    pub(super) fn age(&mut self, now: Duration) {
        self.waiters.retain(|it| now < it.expires_at);
        for Quota { name, rate } in &self.limits.quotas {
            let history = self.histories.entry(name.clone()).or_default();
            history.longest_period = history.longest_period.max(rate.period());
        }
        for history in self.histories.values_mut() {
            let period = history.longest_period;
            history
                .log
                .retain(|it| it.1.is_none_or(|at| now < at + period));
        }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.grants.is_empty() && self.waiters.is_empty()
    }

    pub(super) fn has_quota(&self, name: &str) -> bool {
        self.limits.quotas.iter().any(|it| it.name == name)
    }

    fn held(&self, by: impl Fn(Member) -> bool) -> usize {
        self.grants
            .iter()
            .filter(|it| by(it.0.0))
            .map(|it| it.1.0)
            .sum()
    }

    /// Since when the member has waited here for anything that `want` needs.
    pub(super) fn waits_since(&self, member: Member, want: &Want) -> Option<Duration> {
        let own = self
            .waiters
            .iter()
            .filter(|it| it.member == member && want.needs(&it.shortage));
        own.map(|it| it.since).min()
    }

    fn ahead_of(
        &self,
        (since, member): Place,
        shortage: &Shortage,
    ) -> impl Iterator<Item = &Waiter> {
        let others = self.waiters.iter().filter(move |it| it.member != member);
        others.filter(move |it| it.shortage == *shortage && (it.since, it.member) < (since, member))
    }

    /// Slots are kept only for a process that has fewer, so that equals can reuse their own.
    fn has_slots(&self, place: Place, weight: usize, now: Duration) -> bool {
        let own = self.held(|it| it == place.1);
        let is_owed = |waiter: &&Waiter| {
            let has = self.held(|it| it == waiter.member);
            has == 0 || has + waiter.want.weight <= own || now - waiter.since >= TURN
        };
        let kept: usize = self
            .ahead_of(place, &Shortage::Slots)
            .filter(is_owed)
            .map(|it| it.want.weight)
            .sum();
        let taken = self.held(|_| true) + kept;
        taken == 0
            || self
                .limits
                .limit
                .is_none_or(|limit| taken + weight <= limit)
    }

    /// What is short, and for how long. For slots that is `Duration::MAX`.
    pub(super) fn shortage(
        &self,
        place: Place,
        want: &Want,
        now: Duration,
    ) -> Option<(Shortage, Duration)> {
        if now < self.paused_until {
            return Some((Shortage::Pause, self.paused_until - now));
        }
        let charged = self
            .limits
            .quotas
            .iter()
            .filter(|it| want.charge(&it.name) > 0);
        let waits = charged.map(|Quota { name, rate }| {
            let shortage = Shortage::Tokens(name.clone());
            let ahead = self
                .ahead_of(place, &shortage)
                .map(|it| it.want.charge(name))
                .sum();
            let wait = self.histories[name].due(*rate, ahead, want.charge(name), now) - now;
            (shortage, wait)
        });
        let of_tokens = waits.filter(|it| !it.1.is_zero()).max_by_key(|it| it.1);
        of_tokens
            .or((!self.has_slots(place, want.weight, now))
                .then_some((Shortage::Slots, Duration::MAX)))
    }

    /// The wait for those tokens if no other process wanted any, unless some might come back.
    pub(super) fn least_wait(&self, shortage: &Shortage, want: &Want, now: Duration) -> Duration {
        let is_unstarted = |history: &History| history.log.iter().any(|it| it.1.is_none());
        let is_settled =
            !self.grants.values().any(|it| it.1) && !self.histories.values().any(is_unstarted);
        let short = self
            .limits
            .quotas
            .iter()
            .filter(|it| is_settled && *shortage == Shortage::Tokens(it.name.clone()));
        let due =
            short.map(|it| self.histories[&it.name].due(it.rate, 0, want.charge(&it.name), now));
        due.max().map_or(Duration::ZERO, |due| due - now)
    }

    pub(super) fn left(&self, want: &Want, now: Duration) -> Vec<Left> {
        let left =
            |it: &Quota| self.histories[&it.name].left(it.rate, want.charge(&it.name).max(1), now);
        self.limits.quotas.iter().map(left).collect()
    }

    /// The member waits, and will be back within `wait`.
    pub(super) fn wait(
        &mut self,
        (since, member): Place,
        shortage: &Shortage,
        want: &Want,
        wait: Duration,
        now: Duration,
    ) {
        self.waiters
            .retain(|it| it.member != member || it.shortage != *shortage);
        self.waiters.push(Waiter {
            member,
            shortage: shortage.clone(),
            want: want.clone(),
            since,
            expires_at: now + wait + TURN,
            was_woken: false,
        });
        for Quota { name, rate } in self
            .limits
            .quotas
            .iter()
            .filter(|it| *shortage == Shortage::Tokens(it.name.clone()))
        {
            let history = self.histories.get_mut(name).unwrap();
            let pace = (history.refill_from(*rate, now), now + wait + CATCH_UP);
            history.paces.insert(rate.period(), pace);
        }
    }

    pub(super) fn stop_waiting(&mut self, member: Member) {
        self.waiters.retain(|it| it.member != member);
    }

    /// The processes that could now have what they wait for, and have not been told.
    pub(super) fn wake(&mut self, now: Duration) -> Vec<Member> {
        let is_due = |it: &Waiter| {
            !it.was_woken
                && self
                    .shortage((it.since, it.member), &it.want, now)
                    .is_none_or(|now| now.0 != it.shortage && it.shortage == Shortage::Slots)
        };
        let due = Vec::from_iter(self.waiters.iter().map(is_due));
        let woken = self
            .waiters
            .iter_mut()
            .zip(due)
            .filter(|it| it.1)
            .map(|(waiter, _)| {
                (waiter.was_woken, waiter.expires_at) = (true, now + TURN);
                waiter.member
            });
        woken.collect()
    }

    fn pace(&mut self, name: &str, change: impl Fn(Duration, Rate) -> Duration, now: Duration) {
        for quota in self.limits.quotas.iter().filter(|it| it.name == name) {
            let history = self.histories.get_mut(name).unwrap();
            let full_at = change(history.refill_from(quota.rate, now), quota.rate);
            history.paces.entry(quota.rate.period()).or_default().0 = full_at;
        }
    }

    fn spend(&mut self, id: Option<GrantId>, name: &str, tokens: u64, now: Duration) {
        self.pace(name, |from, rate| from + time_to_gain(rate, tokens), now);
        self.record(id, name, tokens, now);
    }

    /// Counts tokens for a grant, or as spent now.
    pub(super) fn record(&mut self, id: Option<GrantId>, name: &str, tokens: u64, now: Duration) {
        if let Some(history) = self.histories.get_mut(name) {
            history.log.push((id, id.is_none().then_some(now), tokens));
            history.granted += tokens;
        }
    }

    pub(super) fn grant(&mut self, id: GrantId, want: &Want, has_feedback: bool, now: Duration) {
        for name in Vec::from_iter(self.histories.keys().cloned()) {
            self.spend(Some(id), &name, want.charge(&name), now);
        }
        let marks = self
            .histories
            .iter()
            .map(|(name, it)| (name.clone(), it.granted));
        self.grants
            .insert(id, (want.weight, has_feedback, marks.collect()));
        self.waiters
            .retain(|it| it.member != id.0 || !want.needs(&it.shortage));
    }

    pub(super) fn start(&mut self, id: GrantId, now: Duration) {
        let entries = self.histories.values_mut().flat_map(|it| &mut it.log);
        entries
            .filter(|it| it.0 == Some(id))
            .for_each(|it| it.1 = it.1.or(Some(now)));
    }

    /// Settles a grant whose charge was `charged`.
    pub(super) fn correct(
        &mut self,
        id: GrantId,
        name: &str,
        charged: u64,
        used: u64,
        now: Duration,
    ) {
        if used >= charged {
            return self.spend(None, name, used - charged, now);
        }
        let log = self.histories.get_mut(name).map(|it| &mut it.log);
        if let Some(entry) = log.and_then(|log| log.iter_mut().find(|it| it.0 == Some(id))) {
            entry.2 = used;
            self.pace(
                name,
                |from, rate| from.saturating_sub(time_to_gain(rate, charged - used)),
                now,
            );
        }
    }

    pub(super) fn obey(&mut self, id: GrantId, name: &str, tokens: u32, until: Duration) {
        if let Some(mark) = self.grants[&id].2.get(name) {
            self.histories.get_mut(name).unwrap().server_count =
                Some((mark + u64::from(tokens), until));
        }
    }

    pub(super) fn release(&mut self, id: GrantId, now: Duration) {
        self.start(id, now);
        self.grants.remove(&id);
    }
}
