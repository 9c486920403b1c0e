//! One connection, and what is checked before it is used.
//!
//! The `redis` crate has no step after a dial in which a client could do this.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ConnectionInfo, FromRedisValue, InfoDict, ProtocolVersion,
    PushInfo, Value, from_redis_value_ref,
};

use super::context::Context;
use super::failure::{Failure, Remedy, describe};
use super::replicas::Confirmer;
use crate::error::ErrorKind;
use crate::layout;

const OLDEST_VERSION: [u32; 2] = [6, 2];
const VERSION_NEEDED: &str = "anysem-redis needs Redis 6.2 or later, or Valkey";

/// However short the lease and the timeout are, one dial gets this long to finish.
const DIAL_LIMIT: Duration = Duration::from_secs(10);

/// Each has a connection of its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Calls and wake-ups. As they share a connection, each renewal also tests the subscription.
    Calls,
    /// Calls that the replicas must confirm. `WAIT` would hold up any others behind it.
    Confirmations,
    /// Asking a member of a Cluster for the slot map.
    SlotMap,
    /// Asking a Sentinel for the primary, and hearing its events.
    Sentinel,
}

pub(super) type Listener = Arc<dyn Fn(PushInfo) + Send + Sync>;

/// What to dial.
pub(super) struct Endpoint {
    pub(super) info: ConnectionInfo,
    pub(super) purpose: Purpose,
    /// Hears messages, and that the connection has closed.
    pub(super) listener: Option<Listener>,
}

pub(super) struct Link {
    pub(super) connection: MultiplexedConnection,
    /// Empty unless the link is for calls or confirmations.
    pub(super) run_id: String,
    confirmer: Option<Confirmer>,
}

impl Link {
    pub(super) async fn open(context: &Arc<Context>, to: &Endpoint) -> Result<Self, Failure> {
        let mut link = Self {
            connection: dial(context, to).await?,
            run_id: String::new(),
            confirmer: None,
        };
        let greeting = link.greet(context, to.purpose);
        context.within(DIAL_LIMIT, greeting).await?;
        Ok(link)
    }

    async fn greet(&mut self, context: &Arc<Context>, purpose: Purpose) -> Result<(), Failure> {
        if purpose == Purpose::Sentinel {
            // The Sentinel that leads a failover announces the first well before the second.
            let events = &["+promoted-slave", "+switch-master"];
            return self.connection.subscribe(events).await.map_err(|error| {
                Failure::from(error).needing("+subscribe &+promoted-slave &+switch-master")
            });
        }
        // Unlike `ROLE`, which Sentinel's clients are told to use, `HELLO` needs no permission.
        let mut hello = redis::cmd("HELLO");
        check_server(
            &hello.arg(3).query_async(&mut self.connection).await?,
            purpose,
        )?;
        if purpose == Purpose::SlotMap {
            return Ok(());
        }
        let server = self.query::<InfoDict>(info("server"), false).await;
        let server = server.map_err(|failure| failure.needing("+info"))?;
        self.run_id = server.get("run_id").unwrap_or_default();
        if purpose == Purpose::Confirmations {
            self.confirmer = Some(Confirmer::start(context, self.connection.clone()));
            return Ok(());
        }
        let channel = layout::channel(&context.settings.key_prefix, &context.client_id);
        Ok(self.connection.subscribe(channel).await?)
    }

    /// `asking` is for a command that follows a Cluster's `ASK`.
    pub(super) async fn query<T: FromRedisValue>(
        &self,
        command: Cmd,
        asking: bool,
    ) -> Result<T, Failure> {
        let mut connection = self.connection.clone();
        if !asking && self.confirmer.is_none() {
            return Ok(command.query_async(&mut connection).await?);
        }
        let mut commands = redis::pipe();
        if asking {
            commands.cmd("ASKING");
        }
        commands.add_command(command);
        let mut replies = match &self.confirmer {
            Some(confirmer) => confirmer.send(commands).await?,
            None => connection.send_packed_commands(&commands, 0, 2).await?,
        };
        let reply = replies.pop().unwrap_or(Value::Nil);
        // If `ASKING` was refused, that explains the reply after it.
        Value::Array(replies).extract_error()?;
        Ok(T::from_redis_value(reply.extract_error()?).map_err(redis::RedisError::from)?)
    }
}

pub(super) fn info(section: &str) -> Cmd {
    let mut command = redis::cmd("INFO");
    command.arg(section);
    command
}

async fn dial(context: &Context, to: &Endpoint) -> Result<MultiplexedConnection, Failure> {
    let invalid = |cause| Failure::new(Remedy::GiveUp(ErrorKind::InvalidInput), cause);
    // The `redis` crate would panic.
    #[cfg(not(feature = "smol"))]
    if tokio::runtime::Handle::try_current().is_err() {
        let cause = "the runtime is not tokio: turn on the feature `smol` of anysem-redis";
        return Err(invalid(cause.to_owned()));
    }
    let info = (context.settings.info_hook)(to.info.clone())
        .map_err(|error| invalid(format!("`connection_info` failed: {}", describe(&error))))?;
    // RESP3 lets replies and messages share one connection.
    let settings = info.redis_settings().clone();
    let info = info.set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3));

    let mut config = match to.purpose {
        Purpose::Sentinel => AsyncConnectionConfig::new(),
        _ => context.settings.config.clone(),
    };
    if let Some(listener) = to.listener.clone() {
        config = config.set_push_sender(move |push| {
            listener(push);
            Ok::<(), ()>(())
        });
    }
    let config = config
        .set_connection_timeout(Some(DIAL_LIMIT))
        .set_response_timeout(None);
    let client = redis::Client::open(info)?;
    let connection = client.get_multiplexed_async_connection_with_config(&config);
    connection.await.map_err(|error| {
        let mut failure = Failure::from(error);
        if failure.cause.contains("HELLO") && !failure.cause.contains("NOAUTH") {
            failure.cause += &format!(" ({VERSION_NEEDED})");
        }
        failure
    })
}

fn check_server(hello: &HashMap<String, Value>, purpose: Purpose) -> Result<(), Failure> {
    let field = |name| {
        let text = hello.get(name).map(from_redis_value_ref::<String>);
        text.and_then(Result::ok).unwrap_or_default()
    };
    let version = field("version");
    let numbers: Vec<u32> = version.split('.').flat_map(str::parse).collect();
    // Only Redis's numbers mean anything here: a proxy or a fork may count in its own way.
    if field("server") == "redis" && numbers[..] < OLDEST_VERSION[..] {
        let cause = format!("it is Redis {version}, and {VERSION_NEEDED}");
        return Err(Failure::rejected(cause));
    }
    if field("mode") == "sentinel" {
        let cause = "it is a Sentinel: use `connect_sentinel`";
        return Err(Failure::rejected(cause));
    }
    // A Cluster's replica redirects a call. Any other might even take it.
    if field("role") == "replica" && field("mode") != "cluster" && purpose != Purpose::SlotMap {
        return Err(Failure::new(Remedy::Reconnect, "the server is a replica"));
    }
    Ok(())
}
