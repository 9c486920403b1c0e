//! A plain connection that is subscribed to a client's channel.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redis::aio::{AsyncPushSender, MultiplexedConnection};
use redis::{AsyncConnectionConfig, ErrorKind, PushInfo, PushKind, RedisResult};

#[derive(Clone)]
pub(crate) struct Listener {
    pub(crate) connection: MultiplexedConnection,
    /// Relaxed: the push that follows it brings about the next call.
    is_broken: Arc<AtomicBool>,
}

impl Listener {
    pub(crate) async fn dial(
        node: &redis::Client,
        channel: &str,
        pushes: impl AsyncPushSender,
    ) -> RedisResult<Self> {
        let is_broken = Arc::<AtomicBool>::default();
        let flag = is_broken.clone();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(move |push: PushInfo| {
                flag.fetch_or(push.kind == PushKind::Disconnection, Ordering::Relaxed);
                pushes.send(push)
            });
        let mut connection = node
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        connection.subscribe(channel).await?;
        Ok(Self {
            connection,
            is_broken,
        })
    }

    /// Fails as a call on the connection would, once it has closed.
    pub(crate) fn check(&self) -> RedisResult<()> {
        if self.is_broken.load(Ordering::Relaxed) {
            return Err((ErrorKind::Io, "the connection for wake-ups has closed").into());
        }
        Ok(())
    }
}
