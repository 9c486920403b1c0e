//! The connections to one server, each of which is made again when it has failed.
//!
//! The `redis` crate's `ConnectionManager` does not fit. It keeps a connection that has gone silent
//! or leads to a replica, it ignores a subscription that fails, and it takes neither a new
//! `ConnectionInfo` for each dial nor an `AsyncConnectionConfig`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use redis::{ConnectionInfo, FromRedisValue, Pipeline};
use tokio::sync::watch;

use super::context::Context;
use super::errand::Errand;
use super::failure::{Failure, Remedy};
use super::link::{Endpoint, Link, Listener, Purpose};
use crate::events;
use crate::timing::DEFAULT_SILENCE;

#[derive(Default)]
struct State {
    link: Option<Arc<Link>>,
    /// Since when every dial has failed.
    down_since: Option<Duration>,
}

/// One connection at a time, for one purpose. It is dialled when somebody needs it.
pub(super) struct Line {
    context: Arc<Context>,
    pub(super) endpoint: Endpoint,
    state: Mutex<State>,
    dial: Errand,
}

impl Line {
    pub(super) fn new(
        context: &Arc<Context>,
        info: ConnectionInfo,
        purpose: Purpose,
        listener: Option<Listener>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            endpoint: Endpoint {
                info,
                purpose,
                listener,
            },
            state: Mutex::default(),
            dial: Errand::default(),
        })
    }

    pub(super) async fn link(self: &Arc<Self>) -> Result<Arc<Link>, Failure> {
        let mut dialled = Ok(());
        loop {
            if let Some(link) = self.state.lock().link.clone() {
                return Ok(link);
            }
            dialled?;
            let dial = || self.clone().connect().boxed();
            dialled = self.dial.run(self.context.runtime(), dial).await;
        }
    }

    async fn connect(self: Arc<Self>) -> Result<(), Failure> {
        if self.state.lock().link.is_some() {
            return Ok(());
        }
        let outcome = Link::open(&self.context, &self.endpoint).await;
        let mut state = self.state.lock();
        if state.link.is_none() {
            state.down_since.get_or_insert(self.context.runtime().now());
            (state.link, state.down_since) = (Some(Arc::new(outcome?)), None);
        }
        drop(state);
        if self.has_calls() && self.context.is_reconnecting.swap(false, Ordering::Relaxed) {
            events::reconnected(self.endpoint.info.addr());
        }
        Ok(())
    }

    /// One attempt at `questions`, which change nothing on the server.
    pub(super) async fn ask<T: FromRedisValue>(
        self: &Arc<Self>,
        questions: &Pipeline,
    ) -> Result<T, Failure> {
        let link = self.context.within(DEFAULT_SILENCE, self.link()).await?;
        let answers = async { Ok(questions.query_async(&mut link.connection.clone()).await?) };
        let answers = self.context.within(DEFAULT_SILENCE, answers).await;
        answers.inspect_err(|failure| {
            if failure.remedy == Remedy::Reconnect {
                self.hang_up(&link, &failure.cause);
            }
        })
    }

    /// Gives up `link`, unless another call has done so already.
    pub(super) fn hang_up(&self, link: &Arc<Link>, cause: &str) {
        if self.take(|current| Arc::ptr_eq(current, link)) && self.has_calls() {
            self.context.is_reconnecting.store(true, Ordering::Relaxed);
            events::connection_lost(self.endpoint.info.addr(), cause);
        }
    }

    pub(super) fn close(&self) {
        self.take(|_| true);
    }

    fn has_calls(&self) -> bool {
        matches!(
            self.endpoint.purpose,
            Purpose::Calls | Purpose::Confirmations
        )
    }

    /// Forgets the link if it `matches`, and says whether it did.
    fn take(&self, matches: impl FnOnce(&mut Arc<Link>) -> bool) -> bool {
        let mut state = self.state.lock();
        let link = state.link.take_if(matches);
        if link.is_some() && self.has_calls() {
            // Under the lock, so that a caller who finds the link gone also reads the new
            // generation.
            self.context.supersede_calls();
            drop(state);
            // The subscription ends with the connection, so somebody has to dial again.
            self.context.registry.renew_all();
        }
        link.is_some()
    }
}

/// A server that calls go to.
pub(super) struct Node {
    calls: Arc<Line>,
    confirmations: Arc<Line>,
    is_retired: watch::Sender<bool>,
}

impl Node {
    pub(super) fn new(context: &Arc<Context>, info: ConnectionInfo) -> Arc<Self> {
        let (registry, runtime) = (context.registry.clone(), context.settings.runtime.clone());
        let listener = Arc::new(move |push| registry.deliver(push, runtime.now()));
        Arc::new(Self {
            calls: Line::new(context, info.clone(), Purpose::Calls, Some(listener)),
            confirmations: Line::new(context, info, Purpose::Confirmations, None),
            is_retired: watch::Sender::new(false),
        })
    }

    pub(super) fn info(&self) -> &ConnectionInfo {
        &self.calls.endpoint.info
    }

    pub(super) fn line(&self, purpose: Purpose) -> &Arc<Line> {
        match purpose {
            Purpose::Confirmations => &self.confirmations,
            _ => &self.calls,
        }
    }

    /// Since when it has been out of reach or a replica.
    pub(super) fn down_since(&self) -> Option<Duration> {
        self.calls.state.lock().down_since
    }

    pub(super) fn close(&self) {
        self.calls.close();
        self.confirmations.close();
    }

    /// Closes a node that is no longer a primary, and ends the attempts that wait for it.
    pub(super) fn retire(&self) {
        self.close();
        self.is_retired.send_replace(true);
    }

    pub(super) async fn retired(&self) {
        drop(self.is_retired.subscribe().wait_for(|&it| it).await);
    }
}
