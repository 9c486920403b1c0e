//! Follows the primary that a group of Sentinels names.
//!
//! Each Sentinel is polled, and not only after a failure: a primary that was replaced while it was
//! healthy goes on taking writes for some seconds, and they are lost.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionInfo};
use tokio::sync::watch;

use super::address::Address;
use super::failure::{Failure, Remedy};
use super::node::{Context, Node};
use crate::error::Error;
use crate::events;
use crate::runtime::OnDrop;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
/// How long a Sentinel may stay silent before its connection is replaced.
const SILENCE_LIMIT: Duration = Duration::from_secs(2);

/// What one Sentinel says.
#[derive(Clone)]
struct Report {
    /// Each failover raises it, so the highest is the latest.
    epoch: u64,
    primary: Address,
}

#[derive(Default)]
struct State {
    /// The last answer of each Sentinel that has given one.
    answers: HashMap<usize, Result<Report, Failure>>,
    primary: Option<(Report, Arc<Node>)>,
    /// Whether a call to the primary has failed since the last report. Only then is a lower epoch
    /// believed, as it must be after the Sentinels were set up anew.
    primary_failed: bool,
    is_closed: bool,
}

struct Shared {
    context: Arc<Context>,
    sentinels: Vec<ConnectionInfo>,
    service: String,
    /// The primary's credentials, database and TLS settings.
    template: ConnectionInfo,
    state: watch::Sender<State>,
}

/// Dropping it ends the polling.
pub(super) struct Sentinels(Arc<Shared>);

impl Sentinels {
    pub(super) fn start(
        context: &Arc<Context>,
        sentinels: Vec<ConnectionInfo>,
        service: String,
        template: ConnectionInfo,
    ) -> Self {
        let shared = Arc::new(Shared {
            context: context.clone(),
            sentinels,
            service,
            template,
            state: watch::Sender::default(),
        });
        let (own, registry) = (shared.clone(), context.registry.clone());
        let if_dropped = OnDrop::new(move || registry.close(Error::runtime_gone("the client")));
        context.dialer.runtime.spawn_detached(Box::pin(async move {
            let mut changes = own.state.subscribe();
            let closed = async { drop(changes.wait_for(|state| state.is_closed).await) };
            let polls = (0..own.sentinels.len()).map(|index| own.poll(index));
            select(pin!(closed), join_all(polls)).await;
            if_dropped.cancel();
        }));
        Self(shared)
    }

    pub(super) fn primary(&self) -> Option<Arc<Node>> {
        Some(self.0.state.borrow().primary.as_ref()?.1.clone())
    }

    /// Notes that the primary has failed. If none is known yet, waits until a Sentinel names one
    /// or all of them have failed.
    pub(super) async fn refresh(&self) -> Result<(), Failure> {
        let Shared {
            state, sentinels, ..
        } = &*self.0;
        state.send_modify(|state| state.primary_failed = true);
        let mut changes = state.subscribe();
        let is_settled =
            |state: &State| state.primary.is_some() || state.answers.len() == sentinels.len();
        drop(changes.wait_for(is_settled).await);

        let state = state.borrow();
        let failures = state
            .answers
            .values()
            .filter_map(|answer| answer.clone().err());
        // One Sentinel that may yet come back is a reason to keep trying.
        let mildest = failures.min_by_key(|failure| matches!(failure.remedy, Remedy::GiveUp(_)));
        mildest
            .filter(|_| state.primary.is_none())
            .map_or(Ok(()), Err)
    }

    pub(super) fn close(&self) {
        self.0.state.send_modify(|state| state.is_closed = true);
        if let Some(primary) = self.primary() {
            primary.close();
        }
    }
}

impl Drop for Sentinels {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    async fn poll(&self, index: usize) -> Infallible {
        let (dialer, sentinel) = (&self.context.dialer, &self.sentinels[index]);
        let interval = (dialer.timing.lease / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let mut kept = None;
        loop {
            let answer = async {
                let dial = || dialer.dial(sentinel, AsyncConnectionConfig::new());
                let mut connection = match kept.take() {
                    Some(connection) => connection,
                    None => dialer.hedged(dial).await?,
                };
                let answer = dialer
                    .runtime
                    .within(SILENCE_LIMIT, self.ask(&mut connection));
                let report = answer.await.ok_or_else(Failure::silence)??;
                kept = Some(connection);
                Ok(report)
            };
            self.record(index, answer.await);
            dialer.runtime.sleep(interval).await;
        }
    }

    async fn ask(&self, connection: &mut MultiplexedConnection) -> Result<Report, Failure> {
        // During a failover the first reply has the new epoch, but still the old address. The
        // epoch is read first, so that a new one is never paired with an old address.
        let mut commands = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME"] {
            commands.cmd("SENTINEL").arg(question).arg(&self.service);
        }
        let (fields, (host, port)): (HashMap<String, String>, _) =
            commands.query_async(connection).await?;
        let epoch = fields
            .get("config-epoch")
            .and_then(|text| text.parse().ok());
        Ok(Report {
            epoch: epoch.unwrap_or(0),
            primary: Address { host, port },
        })
    }

    fn record(&self, index: usize, answer: Result<Report, Failure>) {
        let mut replaced = None;
        self.state.send_modify(|state| {
            state.answers.insert(index, answer);
            let reports = state.answers.values().flatten();
            let Some(latest) = reports.max_by_key(|report| report.epoch).cloned() else {
                return;
            };
            let primary_failed = std::mem::take(&mut state.primary_failed);
            match &mut state.primary {
                Some((current, _)) if current.primary == latest.primary => {
                    current.epoch = current.epoch.max(latest.epoch);
                }
                Some((current, _)) if latest.epoch <= current.epoch && !primary_failed => {}
                primary => {
                    let info = latest.primary.with_settings_of(&self.template);
                    let node = Arc::new(Node::primary(&self.context, info));
                    let old = primary.replace((latest.clone(), node));
                    replaced = old.map(|(_, node)| (node, latest.primary));
                }
            }
        });
        if let Some((old, new)) = replaced {
            events::primary_changed(&self.service, &new);
            old.close();
        }
    }
}
