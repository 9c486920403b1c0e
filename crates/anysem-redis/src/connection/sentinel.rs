//! Follows the primary that a group of Sentinels names.
//!
//! A primary that was replaced while it was healthy goes on taking writes for some seconds, and
//! they are lost. So the Sentinels are asked again at each of their events, and not only after a
//! failure. They are polled too, since an event can be missed.
//!
//! The `redis` crate's Sentinel client does not fit. It believes the first Sentinel that answers,
//! whatever its epoch, and it listens to no events.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, select};
use parking_lot::Mutex;
use redis::ConnectionInfo;
use redis::cluster::NodeAddress;
use tokio::sync::Notify;

use super::address;
use super::context::Context;
use super::errand::Errand;
use super::failure::{Failure, Remedy};
use super::link::Purpose;
use super::node::{Line, Node};
use crate::events;

/// How long a refresh waits for the slower Sentinels, one of which may know better.
const ANSWER_LIMIT: Duration = Duration::from_millis(500);
/// How often the task that listens shows that it runs.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// What one Sentinel says.
#[derive(Clone)]
struct Report {
    /// Each failover raises it, so the highest is the latest.
    epoch: u64,
    primary: NodeAddress,
}

#[derive(Default)]
struct State {
    /// The last answer of each Sentinel that has given one.
    answers: HashMap<usize, Result<Report, Failure>>,
    primary: Option<(Report, Arc<Node>)>,
    /// The last heartbeat, which also tells the current task from one that it has replaced.
    heartbeat: Option<Duration>,
    is_closed: bool,
}

pub(super) struct Sentinels {
    context: Arc<Context>,
    /// Each with the signal that it has news.
    lines: Vec<(Arc<Line>, Arc<Notify>)>,
    service: String,
    /// The primary's credentials, database and TLS settings.
    template: ConnectionInfo,
    state: Mutex<State>,
    poll: Errand,
}

impl Sentinels {
    pub(super) fn new(
        context: &Arc<Context>,
        sentinels: Vec<ConnectionInfo>,
        service: String,
        template: ConnectionInfo,
    ) -> Self {
        let line = |info| {
            let news = Arc::new(Notify::new());
            let own = news.clone();
            let listener = Arc::new(move |_| own.notify_one());
            (
                Line::new(context, info, Purpose::Sentinel, Some(listener)),
                news,
            )
        };
        Self {
            context: context.clone(),
            lines: sentinels.into_iter().map(line).collect(),
            service,
            template,
            state: Mutex::default(),
            poll: Errand::default(),
        }
    }

    /// Also starts to listen on the caller's runtime, if no task does or its runtime has stopped.
    pub(super) fn primary(self: &Arc<Self>) -> Option<Arc<Node>> {
        let (runtime, mut state) = (self.context.runtime(), self.state.lock());
        let primary = state.primary.as_ref().map(|(_, node)| node.clone());
        let now = runtime.now();
        if !state.is_closed
            && state
                .heartbeat
                .is_none_or(|last| now > last + 3 * HEARTBEAT)
        {
            state.heartbeat = Some(now);
            drop(state);
            let own = self.clone();
            runtime.spawn_detached(Box::pin(async move {
                let listeners = (0..own.lines.len()).map(|index| own.listen(index));
                select(pin!(own.beat(now)), join_all(listeners)).await;
            }));
        }
        primary
    }

    /// Ends when the client is closed, or another task has taken over.
    async fn beat(&self, mut last: Duration) {
        loop {
            self.context.runtime().sleep(HEARTBEAT).await;
            let mut state = self.state.lock();
            if state.heartbeat != Some(last) {
                return;
            }
            last = *state.heartbeat.insert(self.context.runtime().now());
        }
    }

    async fn listen(&self, index: usize) {
        let (runtime, interval) = (self.context.runtime(), self.context.timing.poll_interval());
        while !self.state.lock().is_closed {
            if self.ask(index).await {
                let news = self.lines[index].1.notified();
                runtime.within(interval, news).await;
            } else {
                runtime.sleep(HEARTBEAT).await;
            }
        }
    }

    /// Asks every Sentinel. Fails only if no primary is known.
    pub(super) async fn refresh(self: &Arc<Self>) -> Result<(), Failure> {
        let poll = || self.clone().ask_all().boxed();
        self.poll.run(self.context.runtime(), poll).await
    }

    async fn ask_all(self: Arc<Self>) -> Result<(), Failure> {
        let answers = join_all((0..self.lines.len()).map(|index| self.ask(index)));
        self.context.runtime().within(ANSWER_LIMIT, answers).await;
        let state = self.state.lock();
        let failure = |index| match state.answers.get(&index) {
            Some(answer) => answer.clone().err(),
            None => Some(Failure::silence()),
        };
        // One Sentinel that may yet come back is a reason to keep trying.
        let failures = (0..self.lines.len()).filter_map(failure);
        let mildest = failures.min_by_key(|failure| matches!(failure.remedy, Remedy::GiveUp(_)));
        mildest
            .filter(|_| state.primary.is_none())
            .map_or(Ok(()), Err)
    }

    /// Says whether the Sentinel answered.
    async fn ask(&self, index: usize) -> bool {
        // During a failover the first reply has the new epoch, but still the old address. The
        // epoch is read first, so that a new one is never paired with an old address.
        let mut questions = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME"] {
            questions.cmd("SENTINEL").arg(question).arg(&self.service);
        }
        let answer = self.lines[index].0.ask(&questions).await;
        let report = |(fields, (host, port)): (HashMap<String, String>, (String, u16))| {
            let epoch = fields.get("config-epoch").and_then(|it| it.parse().ok());
            Report {
                epoch: epoch.unwrap_or(0),
                primary: NodeAddress::new(host, port),
            }
        };
        let has_answered = answer.is_ok();
        self.record(index, answer.map(report));
        has_answered
    }

    fn record(&self, index: usize, answer: Result<Report, Failure>) {
        let mut state = self.state.lock();
        state.answers.insert(index, answer);
        let reports = state.answers.values().flatten();
        let all_have_answered = reports.clone().count() == self.lines.len();
        let Some(latest) = reports.max_by_key(|report| report.epoch).cloned() else {
            return;
        };
        if let Some((current, node)) = &mut state.primary {
            if current.primary == latest.primary {
                current.epoch = current.epoch.max(latest.epoch);
                return;
            }
            // A lower epoch names a primary that was deposed. But Sentinels that were set up anew
            // count from zero. That shows when none of them knows of the current epoch any more,
            // and its primary has been gone for so long that all of its leases have ended.
            let (now, lease) = (self.context.runtime().now(), self.context.timing.lease);
            let is_long_gone = node.down_since().is_some_and(|since| now > since + lease);
            if latest.epoch <= current.epoch && !(all_have_answered && is_long_gone) {
                return;
            }
        }
        let info = address::with_settings(&latest.primary, &self.template);
        let node = Node::new(&self.context, info);
        let old = state.primary.replace((latest.clone(), node));
        drop(state);
        if let Some((_, old)) = old {
            events::primary_changed(&self.service, &latest.primary);
            old.retire();
        }
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        (state.is_closed, state.heartbeat) = (true, None);
        let primary = state.primary.clone();
        drop(state);
        self.lines.iter().for_each(|(line, _)| line.close());
        if let Some((_, primary)) = primary {
            primary.close();
        }
    }
}
