//! The connections to one server that holds data.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{ConnectionInfo, PushInfo, Value, from_redis_value_ref};

use super::dialer::{Dialer, VERSION_NEEDED};
use super::failure::{Failure, Remedy};
use crate::events;
use crate::registry::Registry;

const OLDEST_VERSION: [u32; 2] = [6, 2];

/// What all the nodes of one client share.
pub(crate) struct Context {
    pub(crate) dialer: Dialer,
    pub(crate) registry: Arc<Registry>,
    /// Where the scripts publish this client's wake-ups.
    channel: String,
    generation: AtomicU64,
    /// Whether a connection was given up since one was last made. Relaxed: only for events.
    is_reconnecting: AtomicBool,
}

impl Context {
    pub(super) fn new(dialer: Dialer, channel: String) -> Arc<Self> {
        Arc::new(Self {
            dialer,
            registry: Arc::default(),
            channel,
            generation: AtomicU64::new(0),
            is_reconnecting: AtomicBool::new(false),
        })
    }

    /// Every call carries this number, and the scripts refuse one below the highest that they have
    /// seen from the client. So a call that was given up cannot take effect after a later one.
    pub(super) fn generation(&self) -> u64 {
        // Acquire: pairs with `supersede_calls`.
        self.generation.load(Ordering::Acquire)
    }

    /// Makes the server refuse the calls that are under way, if they arrive after a later call.
    pub(crate) fn supersede_calls(&self) {
        // Release: whoever reads the new number also sees a shutdown that came before it.
        self.generation.fetch_add(1, Ordering::Release);
    }
}

/// Which of a node's two connections to use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Calls and wake-ups. As they share a connection, each renewal also tests the subscription.
    Calls,
    /// `WAIT`, which would hold up the calls behind it.
    Confirmations,
}

/// Any caller drives it, so one that is no longer polled cannot hold up the renewals.
pub(super) type Dial = Shared<BoxFuture<'static, Result<MultiplexedConnection, Failure>>>;

pub(super) struct Node {
    pub(super) info: ConnectionInfo,
    context: Arc<Context>,
    /// A Sentinel may name a server that has since become a replica.
    refuses_replica: bool,
    /// One for each `Purpose`.
    dials: [Mutex<Option<Arc<Dial>>>; 2],
}

impl Node {
    pub(super) fn new(context: &Arc<Context>, info: ConnectionInfo) -> Self {
        Self {
            info,
            context: context.clone(),
            refuses_replica: false,
            dials: Default::default(),
        }
    }

    pub(super) fn primary(context: &Arc<Context>, info: ConnectionInfo) -> Self {
        Self {
            refuses_replica: true,
            ..Self::new(context, info)
        }
    }

    /// The connection, made or in the making. A dial that has failed is started again.
    pub(super) fn dial(&self, purpose: Purpose) -> Arc<Dial> {
        let mut current = self.dials[purpose as usize].lock();
        current.take_if(|dial| matches!(dial.peek(), Some(Err(_))));
        Arc::clone(current.get_or_insert_with(|| {
            let (context, info) = (self.context.clone(), self.info.clone());
            let refuses_replica = self.refuses_replica;
            let dial = async move {
                let attempt = || connect(&context, &info, purpose, refuses_replica);
                let connection = context.dialer.hedged(attempt).await?;
                if context.is_reconnecting.swap(false, Ordering::Relaxed) {
                    events::reconnected(info.addr());
                }
                Ok(connection)
            };
            Arc::new(dial.boxed().shared())
        }))
    }

    /// Gives up the connection of `dial`, unless another call has done so already.
    pub(super) fn hang_up(&self, purpose: Purpose, dial: &Arc<Dial>, cause: &str) {
        if self.take(purpose, |current| Arc::ptr_eq(current, dial)) {
            self.context.is_reconnecting.store(true, Ordering::Relaxed);
            events::connection_lost(self.info.addr(), cause);
        }
    }

    pub(super) fn close(&self) {
        self.take(Purpose::Calls, |_| true);
        self.take(Purpose::Confirmations, |_| true);
    }

    /// Forgets the current dial if it `matches`, and says whether it had connected.
    fn take(&self, purpose: Purpose, matches: impl FnOnce(&Arc<Dial>) -> bool) -> bool {
        let mut current = self.dials[purpose as usize].lock();
        let Some(dial) = current.take_if(|dial| matches(dial)) else {
            return false;
        };
        // Under the lock, so that a caller who finds the dial gone also reads the new generation.
        self.context.supersede_calls();
        drop(current);
        let had_connected = matches!(dial.peek(), Some(Ok(_)));
        if had_connected && purpose == Purpose::Calls {
            // The subscription ends with the connection, so somebody has to dial again.
            self.context.registry.renew_all();
        }
        had_connected
    }
}

async fn connect(
    context: &Context,
    info: &ConnectionInfo,
    purpose: Purpose,
    refuses_replica: bool,
) -> Result<MultiplexedConnection, Failure> {
    let (registry, runtime) = (context.registry.clone(), context.dialer.runtime.clone());
    let config = context.dialer.config.clone();
    let config = config.set_push_sender(move |push: PushInfo| {
        registry.deliver(push, runtime.now());
        Ok::<(), ()>(())
    });
    let mut connection = context.dialer.dial(info, config).await?;
    // Unlike `INFO` and `ROLE`, `HELLO` needs no permission.
    let mut hello = redis::cmd("HELLO");
    check_server(
        &hello.arg(3).query_async(&mut connection).await?,
        refuses_replica,
    )?;
    if purpose == Purpose::Calls {
        connection.subscribe(&context.channel).await?;
    }
    Ok(connection)
}

fn check_server(hello: &HashMap<String, Value>, refuses_replica: bool) -> Result<(), Failure> {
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
    if refuses_replica && field("role") == "replica" {
        let cause = "the server that Sentinel names is a replica";
        return Err(Failure::new(Remedy::FindPrimary, cause));
    }
    Ok(())
}
