//! A `Limiter` whose limit is found by one of the algorithms.

use std::sync::Arc;

use anysem::{Error, Limiter, Timer};
use anysem_testkit::Clock;
use parking_lot::Mutex;
use tower_acc::{Aimd, Gradient2, Vegas};

use crate::scenario::{Fault, Scenario, Waiting};
use crate::server::{Refused, Server};

pub(crate) const MAX_LIMIT: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    Anysem,
    Fixed(usize),
    Aimd,
    Vegas,
    Gradient2,
}

type Peer = Box<dyn tower_acc::Algorithm + Send>;

impl Algorithm {
    pub(crate) const PEERS: [Self; 3] = [Self::Aimd, Self::Vegas, Self::Gradient2];

    /// At its defaults, but for the range, which is ours. Vegas has no lower end to set.
    fn peer(self) -> Option<Peer> {
        Some(match self {
            Self::Anysem | Self::Fixed(_) => return None,
            Self::Aimd => Box::new(Aimd::builder().min_limit(1).max_limit(MAX_LIMIT).build()),
            Self::Vegas => Box::new(Vegas::builder().max_limit(MAX_LIMIT).build()),
            Self::Gradient2 => Box::new(
                Gradient2::builder()
                    .min_limit(1)
                    .max_limit(MAX_LIMIT)
                    .build(),
            ),
        })
    }
}

pub(crate) struct Client {
    number: usize,
    clock: Clock,
    server: Arc<Server>,
    limiter: Limiter,
    peer: Option<Mutex<Peer>>,
}

impl Client {
    pub(crate) fn new(
        number: usize,
        clock: Clock,
        server: Arc<Server>,
        scenario: &Scenario,
        algorithm: Algorithm,
    ) -> Self {
        let (builder, peer) = (Limiter::builder(clock.clone()), algorithm.peer());
        let builder = match (&peer, algorithm) {
            (Some(peer), _) => builder.limit(peer.max_concurrency()),
            (None, Algorithm::Fixed(limit)) => builder.limit(limit),
            (None, _) => builder.adaptive_limit(1..=MAX_LIMIT),
        };
        let builder = match (scenario.arrivals, scenario.fault) {
            (Some((_, Waiting::NoQueue)), _) => builder.max_queue(0),
            (Some((_, Waiting::ShortQueue)), _) => builder.max_queue(scenario.phases[0].workers),
            (_, Some((_, Fault::Hang))) => builder.attempt_timeout(scenario.timeout),
            _ => builder,
        };
        Self {
            number,
            clock,
            server,
            limiter: builder.build(),
            peer: peer.map(Mutex::new),
        }
    }

    /// Makes one call. If that fails, rests for a round trip, without a slot.
    pub(crate) async fn call(&self) {
        let job = self.limiter.run(|_| self.attempt());
        let job = job.feedback(|outcome: &Result<(), Error<Refused>>, feedback| {
            if let Err(Error::Job(Refused)) = outcome {
                feedback.overloaded();
            }
        });
        if job.await.is_err() {
            self.clock.sleep(self.server.round_trip()).await;
        }
    }

    async fn attempt(&self) -> Result<(), Refused> {
        let started_at = self.clock.now();
        let reply = self.server.call(self.number).await;
        if let Some(peer) = &self.peer {
            let mut peer = peer.lock();
            // tower-acc counts the permits in use after this call has released its own, which a
            // waiting call takes at once. With a count of 0, no peer would leave a limit of 1.
            let in_flight = self.limiter.running() - usize::from(self.limiter.queued() == 0);
            peer.update(
                self.clock.now() - started_at,
                in_flight,
                reply.is_err(),
                false,
            );
            self.limiter.set_limit(peer.max_concurrency());
        }
        reply
    }
}
