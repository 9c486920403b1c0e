//! A client's one connection, and the calls that reconnect and try again until a deadline.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis::{RedisError, RedisResult};

use crate::error::{Error, ErrorKind};
use crate::layout;
use crate::router::Router;
use crate::runtime::Runtime;
use crate::server::{Connection, Server};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Any caller drives it, so one that is no longer polled cannot hold up the renewals.
type Dial = Shared<BoxFuture<'static, RedisResult<Connection>>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
}

impl Timing {
    pub(crate) fn renewal_interval(self) -> Duration {
        self.lease / 3
    }

    /// How long a lease is trusted, from before the call that asked for it was sent. The last
    /// tenth is for clocks that run at different speeds and for timers that fire late.
    pub(crate) fn trusted_lease(self) -> Duration {
        self.lease - self.lease / 10
    }

    /// How long a connection may stay silent: short enough that a new one can still save the
    /// call and the lease.
    fn patience(self) -> Duration {
        (self.timeout / 2).min(self.renewal_interval())
    }
}

pub(crate) struct Link {
    /// Random, so that no two clients share a ticket id or a channel.
    pub(crate) id: String,
    pub(crate) timing: Timing,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) router: Arc<Router>,
    pub(crate) server: Arc<Server>,
    current: Mutex<Option<Arc<Dial>>>,
}

impl Link {
    pub(crate) fn new(server: Server, timing: Timing, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            id: format!("{:032x}", rand::random::<u128>()),
            timing,
            runtime,
            router: Arc::default(),
            server: Arc::new(server),
            current: Mutex::default(),
        }
    }

    /// When a call that starts now must give up.
    pub(crate) fn deadline(&self) -> Duration {
        self.runtime.now().saturating_add(self.timing.timeout)
    }

    /// Runs `attempt` until it gets an answer, so the server may see it more than once.
    pub(crate) async fn call<T, F: Future<Output = RedisResult<T>>>(
        &self,
        deadline: Duration,
        mut attempt: impl FnMut(Connection) -> F,
    ) -> Result<T, Error> {
        let mut cause = String::from("no answer");
        let mut pause = FIRST_PAUSE;
        while self.runtime.now() < deadline {
            let dial = self.dial();
            let give_up = deadline.min(self.runtime.now() + self.timing.patience());
            let answer = async { attempt(Dial::clone(&dial).await?).await };
            match self.runtime.until(give_up, answer).await {
                Some(Ok(reply)) => return Ok(reply),
                Some(Err(error)) if !self.server.may_recover_from(&error) => {
                    if matches!(dial.peek(), Some(Err(_))) {
                        self.hang_up(&dial);
                    }
                    return Err(self.rejection(&error));
                }
                Some(Err(error)) => cause = describe(&error),
                None => {}
            }
            self.hang_up(&dial);
            let left = deadline.saturating_sub(self.runtime.now());
            self.runtime.sleep(pause.min(left)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(self.unreachable(&cause))
    }

    fn unreachable(&self, cause: &str) -> Error {
        let (address, timeout) = (&self.server.address, self.timing.timeout);
        let message = format!("could not reach Redis at {address} within {timeout:?}: {cause}");
        Error::new(ErrorKind::Unreachable, message)
    }

    fn rejection(&self, error: &RedisError) -> Error {
        if error.code() == Some(layout::UNKNOWN_LAYOUT) {
            return Error::new(ErrorKind::UnknownLayout, error.detail().unwrap_or_default());
        }
        let hint = match error.redirect_node() {
            Some(_) => " (it is part of a Cluster: use `connect_cluster`)",
            None => "",
        };
        let (address, cause) = (&self.server.address, describe(error));
        let message = format!("Redis at {address} refused the call: {cause}{hint}");
        Error::new(ErrorKind::Rejected, message)
    }

    fn dial(&self) -> Arc<Dial> {
        let mut current = self.current.lock();
        Arc::clone(current.get_or_insert_with(|| {
            let (router, runtime) = (self.router.clone(), self.runtime.clone());
            let pushes = move |push| {
                router.deliver(push, runtime.now());
                Ok::<(), ()>(())
            };
            let dial = self.server.clone().dial(layout::channel(&self.id), pushes);
            Arc::new(dial.boxed().shared())
        }))
    }

    /// Forgets `dial`, unless another call has replaced it already.
    fn hang_up(&self, dial: &Arc<Dial>) {
        let forgotten = self.current.lock().take_if(|held| Arc::ptr_eq(held, dial));
        // The subscription ends with it, so somebody has to dial again.
        if forgotten.is_some() && matches!(dial.peek(), Some(Ok(_))) {
            self.router.renew_all();
        }
    }
}

/// The error as text that is safe to log. A server that does not know a command quotes its
/// arguments, and those of `HELLO` include the password.
pub(crate) fn describe(error: &RedisError) -> String {
    let mut text = error.to_string();
    text.truncate(text.find(", with args").unwrap_or(text.len()));
    text
}
