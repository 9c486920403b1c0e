//! Opens connections with the user's settings, and does not get stuck on a silent node.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionInfo, ProtocolVersion, RedisResult};

use super::failure::{Failure, Remedy, describe};
use crate::error::ErrorKind;
use crate::runtime::Runtime;
use crate::timing::Timing;

pub(super) const VERSION_NEEDED: &str = "anysem-redis needs Redis 6.2 or later, or Valkey";

/// However short the lease and the timeout are, one dial gets this long to finish.
const SLOW_DIAL: Duration = Duration::from_secs(10);
/// However short they are, a silent node is dialled no more often than this.
const SHORTEST_REDIAL: Duration = Duration::from_millis(50);

type InfoHook = dyn Fn(ConnectionInfo) -> RedisResult<ConnectionInfo> + Send + Sync;

/// What a `Builder` collects for making connections.
#[derive(Clone)]
pub(crate) struct Dialer {
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) timing: Timing,
    pub(crate) info_hook: Arc<InfoHook>,
    /// For the nodes that hold data. A Sentinel has other credentials.
    pub(crate) config: AsyncConnectionConfig,
}

impl Dialer {
    /// One attempt, with no time limit.
    pub(super) async fn dial(
        &self,
        node: &ConnectionInfo,
        config: AsyncConnectionConfig,
    ) -> Result<MultiplexedConnection, Failure> {
        let info = (self.info_hook)(node.clone()).map_err(|error| {
            let cause = format!("`connection_info` failed: {}", describe(&error));
            Failure::new(Remedy::GiveUp(ErrorKind::InvalidInput), cause)
        })?;
        // RESP3 lets replies and wake-ups share one connection.
        let settings = info.redis_settings().clone();
        let info = info.set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3));
        let config = config
            .set_connection_timeout(None)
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

    /// The first result of `attempt`, which is hedged. The first try gets the whole timeout, in
    /// case the network is slow. Shorter ones run beside it, in case it has gone silent for good.
    pub(super) async fn hedged<F: Future>(&self, attempt: impl Fn() -> F) -> F::Output {
        let runtime = &*self.runtime;
        let attempt = &attempt;
        let repeat = |limit: Duration| async move {
            loop {
                if let Some(output) = runtime.within(limit, attempt()).await {
                    return output;
                }
            }
        };
        let hedge = |limit: Duration| async move {
            runtime.sleep(limit).await;
            repeat(limit).await
        };
        let first = pin!(repeat(SLOW_DIAL.max(self.timing.timeout)));
        let quick = pin!(hedge(self.timing.silence_limit().max(SHORTEST_REDIAL)));
        // For a network that is too slow for the quick tries, when the timeout is long.
        let slow = pin!(hedge(SLOW_DIAL));
        let hedges = select(quick, slow).map(|either| either.factor_first().0);
        select(first, hedges).await.factor_first().0
    }
}
