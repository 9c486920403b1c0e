//! Reading the scheduler's state.

use alloc::string::String;
use core::time::Duration;

use super::Scheduler;
use super::dispatch::Shortage;
use crate::limiter::demand::Key;
use crate::limiter::stats::{KeyStats, QuotaStats, Stats, Totals};

impl Scheduler {
    pub(crate) fn running(&self) -> usize {
        self.running
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued
    }

    pub(crate) fn stats(&self, quota_names: &[String]) -> Stats {
        let oldest = self.arrivals.front.map(|id| self.waiters[id].queued_at);
        let quotas = self.quotas.meters.iter().map(|(quota, meter)| QuotaStats {
            name: quota_names[*quota].clone(),
            rate: meter.rate(),
            available: meter.available(self.now),
        });
        Stats {
            limit: self.limit,
            running: self.running,
            queued: self.queued,
            backing_off: self.backing_off_len,
            keys: self.keys.len() - 1,
            is_paused: self.is_paused(),
            oldest_wait: oldest.map_or(Duration::ZERO, |queued_at| self.now - queued_at),
            quotas: quotas.collect(),
            totals: Totals {
                attempts: self.started,
                succeeded: self.succeeded,
                wait: self.waited,
                ..self.totals
            },
        }
    }

    pub(crate) fn key_stats(&self, key: Key) -> KeyStats {
        let key = self.index.by_key.get(&key).map(|&id| &self.keys[id]);
        key.map_or_else(KeyStats::default, |key| KeyStats {
            running: key.running,
            queued: key.queued,
            backing_off: key.backing_off,
        })
    }

    /// Why the queue is not moving, in words for `Debug`.
    pub(crate) fn waits_for<'a>(
        &self,
        quota_names: &'a [String],
    ) -> Option<(&'static str, &'a str)> {
        let reason = match self.shortage {
            _ if !self.has_queue() => return None,
            _ if self.is_paused() => "the end of a pause",
            Shortage {
                due: Some((_, meter)),
                ..
            } => return Some(("the quota ", &quota_names[self.quotas.meters[meter].0])),
            _ if self.offers.front.is_some() => "a job that was woken to be polled",
            Shortage { slots: true, .. } => "slots",
            _ if self.uses_keys => "the bounds of their keys, or to be polled",
            _ => "their futures to be polled",
        };
        Some((reason, ""))
    }
}
