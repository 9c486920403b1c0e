//! One period of one quota.

use alloc::boxed::Box;

use super::server_count::ServerCount;
use crate::Rate;
use crate::limiter::demand::QuotaId;
use crate::rate::Rules;
use crate::rate::time::{NEVER, Nanos};

/// What is left of a period.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub(crate) quota: QuotaId,
    pub(crate) rate: Rate,
    pub(crate) tokens: u64,
    /// 0 if no more will come.
    pub(crate) more_in: Nanos,
}

#[derive(Clone)]
pub(super) struct Period {
    pub(super) quota: QuotaId,
    pub(super) rules: Rules,
    server_count: Option<Box<ServerCount>>,
    /// The tokens of the jobs that wait, and of those that have been offered a start.
    pub(super) queued: u64,
    pub(super) offered: u64,
    /// At least the charge of each job that waits.
    pub(super) costliest: u32,
    /// All that was ever spent, refunds aside. It wraps.
    pub(super) spent: u32,
    /// Running attempts that may get a refund.
    pub(super) refundable: u32,
    /// It is of a key's earlier limits. It holds nothing back, and keeps the history in case they return.
    pub(super) is_retired: bool,
}

impl Period {
    pub(super) fn new(quota: QuotaId, rate: Rate) -> Self {
        Self {
            quota,
            rules: Rules::new(rate),
            server_count: None,
            queued: 0,
            offered: 0,
            costliest: 0,
            spent: 0,
            refundable: 0,
            is_retired: false,
        }
    }

    #[inline]
    fn due_by_server(&self, tokens: u64) -> Nanos {
        self.server_count.as_ref().map_or(0, |it| it.due(tokens))
    }

    /// When `cost` can go, offers aside.
    #[inline]
    pub(super) fn due(&self, cost: u32) -> Nanos {
        let due = self.rules.due(cost).unwrap_or(NEVER);
        due.max(self.due_by_server(cost.into()))
    }

    /// `None` if `cost` can go now beside the offers. Otherwise when it is due, offers aside.
    pub(super) fn short_until(&self, cost: u32, now: Nanos) -> Option<Nanos> {
        let wanted = self.offered + u64::from(cost);
        if self.rules.has(wanted, now) && self.due_by_server(wanted) <= now {
            return None;
        }
        // A paced rate never has a cost that is above its burst, but lets it go when it is due.
        Some(self.due(cost)).filter(|due| *due > now || self.offered > 0)
    }

    /// When `cost` can follow `ahead` tokens, if they go from `now` on.
    pub(super) fn due_behind(&self, ahead: u64, cost: u32, now: Nanos) -> Nanos {
        let due = now.saturating_add(self.rules.wait_behind(ahead, cost, now));
        due.max(self.due_by_server(ahead + u64::from(cost)))
    }

    fn available(&self, now: Nanos) -> u64 {
        let by_server = self.server_count.as_ref().map(|it| it.available(now));
        self.rules.available(now).min(by_server.unwrap_or(u64::MAX))
    }

    /// How many starts of `cost` could follow `ahead` tokens now, and when one more could.
    pub(super) fn allowance(&self, ahead: u64, cost: u32, now: Nanos) -> Allowance {
        let (rate, available) = (self.rules.rate(), self.available(now));
        let tokens = available.saturating_sub(ahead);
        let starts = tokens / u64::from(cost);
        let wanted = ahead + (starts + 1) * u64::from(cost);
        let more_at = match u32::try_from(wanted) {
            _ if u64::from(cost) > rate.window_limit() => now,
            _ if starts == 0 => self.due_behind(ahead, cost, now),
            Ok(wanted) if wanted <= rate.burst_size() => self.due(wanted),
            _ if available < rate.burst_size().into() => self.due(rate.burst_size()),
            _ => now,
        };
        Allowance {
            quota: self.quota,
            rate,
            tokens,
            more_in: more_at.saturating_sub(now),
        }
    }

    #[inline]
    pub(super) fn spend(&mut self, cost: u32, now: Nanos) {
        if self.is_retired {
            self.rules.remember(cost, now);
        } else {
            self.rules.spend(cost, now);
        }
        self.spent = self.spent.wrapping_add(cost);
        if let Some(count) = &mut self.server_count {
            count.spend(cost.into(), u64::MAX);
        }
    }

    /// Settles the attempt with that number, which started `at` that time.
    pub(super) fn correct(
        &mut self,
        (number, at): (u64, Nanos),
        charged: u32,
        used: u32,
        now: Nanos,
    ) {
        match used
            .checked_sub(charged)
            .filter(|debt| *debt > 0 && self.is_retired)
        {
            Some(debt) => self.rules.remember(debt, now),
            None => self.rules.correct(at, charged, used, now),
        }
        if let Some(count) = &mut self.server_count {
            count.spend(i64::from(used) - i64::from(charged), number);
        }
    }

    pub(super) fn obey(&mut self, count: ServerCount, now: Nanos) {
        let known = self.server_count.get_or_insert_with(|| Box::new(count));
        known.update(count, now);
    }

    pub(super) fn forgotten_at(&self) -> Nanos {
        let by_server = self.server_count.as_ref().map_or(0, |it| it.resets_at);
        self.rules.forgotten_at().max(by_server)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::rate::time::SECOND;

    #[test]
    fn it_tells_what_is_left_and_when_one_more_job_fits() {
        let mut period = Period::new(QuotaId::RATE, Rate::per_minute(10).unpaced());
        for (tokens, second) in [(3, 0), (3, 10), (2, 20)] {
            period.spend(tokens, second * SECOND);
        }
        for (second, ahead, cost, expected) in [
            (30, 0, 2, (2, 30)),
            (30, 0, 10, (2, 50)),
            (30, 9, 2, (0, 60)),
            // It will never fit.
            (30, 0, 11, (2, 0)),
            // A third will never fit, so the wait is until the quota is full.
            (70, 0, 4, (8, 10)),
        ] {
            let left = period.allowance(ahead, cost, second * SECOND);
            assert_eq!(
                (left.tokens, left.more_in / SECOND),
                expected,
                "{ahead}, {cost}"
            );
        }
    }

    #[test]
    fn a_servers_count_gets_refunds_and_must_cover_the_jobs_ahead() {
        let mut period = Period::new(QuotaId::RATE, Rate::per_minute(100).unpaced());
        period.obey(ServerCount::new(10, SECOND, 0), 0);
        period.spend(5, 0);
        period.correct((1, 0), 5, 2, 0);
        assert_eq!(
            [7, 8].map(|cost| period.due_behind(1, cost, 0)),
            [0, SECOND]
        );
    }

    #[test]
    fn a_debt_under_another_plan_counts_in_the_period_but_not_in_the_pace() {
        let mut period = Period::new(QuotaId::RATE, Rate::per_minute(60));
        period.is_retired = true;
        period.correct((0, 0), 0, 30, 0);
        assert!(period.due(30) == 0 && period.due(31) >= 60 * SECOND);
    }
}
