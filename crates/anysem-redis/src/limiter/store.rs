//! Carries a Limiter's messages to its script, and its wake-ups back.

use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anysem::limiter::fleet::{Limits, Message, Note, Reply, Scope, Store, WakeUp};
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use redis::ToRedisArgs;

use super::answers::Answers;
use super::steps::{Grants, Steps};
use crate::connection::{Connection, Purpose};
use crate::error::{Error, ErrorKind};
use crate::layout;
use crate::protocol::{Lists, Operation};
use crate::resource::Resource;
use crate::words;

/// What to do if the name is in use with other limits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    Refuse,
    Adopt,
    Replace,
}

pub(super) struct RedisStore {
    connection: Arc<Connection>,
    name: String,
    opening: Opening,
    /// Made by the first message, which has the limits.
    resource: OnceLock<Resource>,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    /// `None` while the server knows of none.
    id: Option<String>,
    /// Becomes the fleet's, if that has none.
    secret: u128,
    grants: Grants,
    /// When to put off the expiry of the keys' ledgers. They last for two leases.
    keep_at: Duration,
    was_told_to_leave: bool,
    has_left: bool,
}

impl RedisStore {
    pub(super) fn new(connection: Arc<Connection>, name: &str, opening: Opening) -> Self {
        let session = Session {
            secret: rand::random(),
            ..Session::default()
        };
        Self {
            connection,
            name: name.to_owned(),
            opening,
            resource: OnceLock::new(),
            session: Mutex::new(session),
        }
    }

    fn open(&self, limits: &Limits) -> Result<(), Error> {
        let (connection, setting) = (self.connection.clone(), words::limits(limits));
        let resource = Resource::new(connection, &layout::LIMITER, &self.name, &setting)?;
        let _ = self.resource.set(resource);
        Ok(())
    }

    fn resource(&self) -> &Resource {
        self.resource.get().expect("a limiter joins first")
    }

    fn write(&self, message: &Message) -> Steps {
        let (session, mut steps) = (&mut *self.session.lock(), Steps::default());
        let id = session.id.as_deref().unwrap_or("new");
        (id, message.number, session.secret).write_redis_args(&mut steps.operands);
        if session.id.is_none() {
            steps.claim(&mut session.grants);
        } else if self.connection.runtime().now() >= session.keep_at {
            steps.load(&session.grants);
        }
        for note in &message.notes {
            match note {
                Note::Join(limits) if self.opening == Opening::Replace => {
                    steps.push("set_limits", words::limits(limits));
                }
                note => steps.note(note, &session.grants),
            }
        }
        message.asks.iter().for_each(|ask| steps.ask(ask));
        steps
    }

    async fn send(&self, message: &Message, steps: &Steps) -> Result<Lists, Error> {
        let operation = Operation::Exchange {
            adopts: (message.number == 0).then_some(self.opening != Opening::Refuse),
            keys: &steps.keys,
            operands: &steps.operands,
        };
        let needs_replicas = self.connection.context.settings.replicas > 0;
        let purpose = if needs_replicas && !message.asks.is_empty() {
            Purpose::Confirmations
        } else {
            Purpose::Calls
        };
        let report = |cause: &str| crate::events::renewal_failed(&self.name, cause);
        let (resource, deadline) = (self.resource(), self.connection.deadline());
        let reply = resource.call_for(purpose, operation, deadline, &report);
        Ok(reply.await?.lists)
    }

    fn take_in(&self, mut answers: Answers, steps: &Steps, sent_at: Duration) -> Reply {
        let (session, timing) = (&mut *self.session.lock(), self.connection.timing());
        if answers.reply.has_lapsed {
            session.grants.clear();
        }
        for id in &steps.ended {
            session.grants.remove(id);
        }
        for id in &steps.started {
            if let Some(grant) = session.grants.get_mut(id) {
                grant.started_at = Some(answers.applied_at);
            }
        }
        session.grants.extend(answers.grants);
        (session.id, session.secret) = (Some(answers.session), answers.reply.secret);
        if sent_at >= session.keep_at {
            session.keep_at = sent_at + timing.lease / 2;
        }
        answers.reply.lease = timing.trusted_lease();
        answers.reply
    }
}

impl Store for RedisStore {
    type Error = Error;

    async fn exchange(&self, message: &Message) -> Result<Reply, Error> {
        if let [Note::Join(limits)] = &message.notes[..] {
            self.open(limits)?;
        }
        let sent_at = self.connection.runtime().now();
        loop {
            let steps = self.write(message);
            let lists = self.send(message, &steps).await?;
            // The session has ended, so the message goes again with the claims.
            if lists[1].is_empty() && self.session.lock().id.take().is_some() {
                continue;
            }
            let answers = Answers::parse(lists, &message.asks).ok_or_else(|| {
                self.resource()
                    .nonsense("limits or answers that cannot be read")
            })?;
            if message.number == 0 {
                // No sooner, or a `shutdown` would wait for a task that may never be spawned.
                self.resource().table.set_member(true);
            }
            self.session.lock().has_left |= message.notes.contains(&Note::Leave);
            return Ok(self.take_in(answers, &steps, sent_at));
        }
    }

    async fn wake_up(&self) -> WakeUp {
        let (table, runtime) = (&self.resource().table, self.connection.runtime());
        let shutdown = async {
            if self.session.lock().was_told_to_leave {
                pending::<()>().await;
            }
            table.releases.peek(1).await;
            self.session.lock().was_told_to_leave = true;
            WakeUp::Leave
        };
        let ask_again = async {
            let (renewal, recheck) = (table.renewal.rings(runtime), table.recheck.rings(runtime));
            let (renewal, recheck) = (pin!(renewal), pin!(recheck));
            match select(select(renewal, recheck), pin!(table.woken_keys.next())).await {
                Either::Left(_) => WakeUp::AskAgain(Scope::Limiter),
                Either::Right((key, _)) => WakeUp::AskAgain(Scope::Key(key)),
            }
        };
        select(pin!(shutdown), pin!(ask_again))
            .await
            .factor_first()
            .0
    }
}

impl Drop for RedisStore {
    /// Ends the wait of a `shutdown`.
    fn drop(&mut self) {
        let Some(releases) = self.resource.get().map(|it| &it.table.releases) else {
            return;
        };
        releases.close();
        if self.session.get_mut().has_left {
            return releases.done_with_all();
        }
        let message = format!("the limiter {:?} could not return its slots", self.name);
        releases.abandon(Error::new(ErrorKind::Unreachable, message));
    }
}
