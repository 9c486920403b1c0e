//! Has the replicas confirm many calls with one `WAIT`.
//!
//! `WAIT` blocks its connection, and covers what that connection wrote before it. So the calls that
//! arrive during one are sent together after it. The `redis` crate knows `WAIT` only as a command.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Pipeline, Value};
use tokio::sync::{mpsc, oneshot};

use super::context::Context;
use super::failure::{Failure, Remedy};

type Replies = Result<Vec<Value>, Failure>;

/// Its task ends when it is dropped.
pub(super) struct Confirmer(mpsc::UnboundedSender<(Pipeline, oneshot::Sender<Replies>)>);

impl Confirmer {
    pub(super) fn start(context: &Arc<Context>, mut connection: MultiplexedConnection) -> Self {
        let (sender, mut calls) = mpsc::unbounded_channel();
        let (confirmer, own) = (Self(sender), context.clone());
        context.runtime().spawn_detached(Box::pin(async move {
            let mut round = Vec::new();
            while calls.recv_many(&mut round, usize::MAX).await > 0 {
                let mut commands = redis::pipe();
                for command in round.iter().flat_map(|(call, _)| call.cmd_iter()) {
                    commands.add_command(command.clone());
                }
                let outcome = confirm(&own, &mut connection, &commands).await;
                let mut replies = outcome.map(Vec::into_iter);
                for (call, caller) in round.drain(..) {
                    let own = replies.as_mut().map(|all| all.take(call.len()).collect());
                    let _ = caller.send(own.map_err(|failure| failure.clone()));
                }
            }
        }));
        confirmer
    }

    /// The replies to `commands`, once enough replicas have their writes.
    pub(super) async fn send(&self, commands: Pipeline) -> Replies {
        let (caller, replies) = oneshot::channel();
        let _ = self.0.send((commands, caller));
        let gone = |_| Failure::new(Remedy::Reconnect, "the connection's runtime has shut down");
        replies.await.map_err(gone)?
    }
}

async fn confirm(
    context: &Context,
    connection: &mut MultiplexedConnection,
    commands: &Pipeline,
) -> Replies {
    let (timing, wanted) = (context.timing, context.settings.replicas);
    let writes = async {
        Ok(connection
            .send_packed_commands(commands, 0, commands.len())
            .await?)
    };
    let replies = context.within(timing.silence, writes).await?;
    // Redirections and refusals have nothing to wait for, and may come from a replica.
    if replies
        .iter()
        .all(|reply| matches!(reply, Value::ServerError(_) | Value::Okay))
    {
        return Ok(replies);
    }
    // To `WAIT`, zero means for ever.
    let limit = timing.wait_limit().max(Duration::from_millis(1));
    let mut wait = redis::cmd("WAIT");
    wait.arg(wanted).arg(limit.as_millis());
    let count = async { Ok(wait.query_async::<u32>(connection).await?) };
    let confirmed = context.within(limit + timing.silence, count).await?;
    if confirmed < wanted {
        let cause = format!("only {confirmed} of {wanted} replicas answered");
        return Err(Failure::new(Remedy::Wait, cause));
    }
    Ok(replies)
}
