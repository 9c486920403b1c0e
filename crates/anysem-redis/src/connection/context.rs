//! What all the connections and names of one client share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use redis::{AsyncConnectionConfig, ConnectionInfo, RedisResult};

use super::failure::Failure;
use crate::registry::Registry;
use crate::runtime::Runtime;
use crate::timing::Timing;

type InfoHook = dyn Fn(ConnectionInfo) -> RedisResult<ConnectionInfo> + Send + Sync;

/// What a `Builder` collects.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) runtime: Runtime,
    pub(crate) key_prefix: String,
    /// How many replicas must confirm a grant.
    pub(crate) replicas: u32,
    pub(crate) info_hook: Arc<InfoHook>,
    /// For the nodes that hold data. A Sentinel has other credentials.
    pub(crate) config: AsyncConnectionConfig,
}

pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(super) timing: Timing,
    /// Random, so that no two clients share a request id or a channel.
    pub(crate) client_id: String,
    pub(super) registry: Arc<Registry>,
    generation: AtomicU64,
    /// Whether a connection was given up since one was last made. Relaxed: only for events.
    pub(super) is_reconnecting: AtomicBool,
}

impl Context {
    pub(crate) fn new(settings: Settings, timing: Timing) -> Self {
        Self {
            settings,
            timing,
            client_id: format!("{:032x}", rand::random::<u128>()),
            registry: Arc::default(),
            generation: AtomicU64::new(0),
            is_reconnecting: AtomicBool::new(false),
        }
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.settings.runtime
    }

    /// The outcome of `step`, which counts as silent once `limit` has passed.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let outcome = self.runtime().within(limit, step).await;
        outcome.unwrap_or_else(|| Err(Failure::silence()))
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
