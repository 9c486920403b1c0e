//! A server that meters requests and tokens by an exact log, and bans a client that goes over.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;

/// In any second.
pub(crate) const REQUESTS: u32 = 500;
pub(crate) const TOKENS: u32 = 50_000;

const SECOND: Duration = Duration::from_secs(1);
const BAN: Duration = SECOND;
const WORK: Duration = Duration::from_millis(10);

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    meter: Arc<Mutex<Meter>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) replies: u32,
    pub(crate) refusals: u32,
    pub(crate) bans: u32,
    pub(crate) failures: u32,
    /// Of the tokens that were allowed in the time outside bans.
    pub(crate) part_of_quota: f64,
}

struct Meter {
    began: Instant,
    down_until: Instant,
    /// The requests of the last second, with their tokens.
    log: VecDeque<(Instant, u32)>,
    banned_until: Instant,
    bans: u32,
    replies: u32,
    refusals: u32,
    failures: u32,
    tokens: u32,
}

impl Server {
    pub(crate) async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let meter = Arc::new(Mutex::new(Meter::new(Instant::now())));
        let app = Router::new().route("/{prompt}", get(complete));
        tokio::spawn(axum::serve(listener, app.with_state(Arc::clone(&meter))).into_future());
        Ok(Self { address, meter })
    }

    /// It answers 503 for that long.
    pub(crate) fn go_down_for(&self, outage: Duration) {
        self.meter.lock().unwrap().down_until = Instant::now() + outage;
    }

    pub(crate) fn usage(&self) -> Usage {
        let meter = self.meter.lock().unwrap();
        // The rest of a ban that is still in force has not been lost yet.
        let open = meter.banned_until.max(Instant::now()) - meter.began - BAN * meter.bans;
        Usage {
            replies: meter.replies,
            refusals: meter.refusals,
            bans: meter.bans,
            failures: meter.failures,
            part_of_quota: f64::from(meter.tokens) / f64::from(TOKENS) / open.as_secs_f64(),
        }
    }
}

async fn complete(State(meter): State<Arc<Mutex<Meter>>>, Path(prompt): Path<u64>) -> Response {
    let tokens = fastrand::Rng::with_seed(prompt).u32(100..=400);
    if Instant::now() < meter.lock().unwrap().down_until {
        meter.lock().unwrap().failures += 1;
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let admitted = meter.lock().unwrap().admit(tokens, Instant::now());
    if let Err(wait) = admitted {
        let seconds = wait.as_secs_f64().ceil().to_string();
        return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)]).into_response();
    }
    tokio::time::sleep(WORK).await;
    [("tokens-used", tokens.to_string())].into_response()
}

impl Meter {
    fn new(now: Instant) -> Self {
        Self {
            began: now,
            down_until: now,
            log: VecDeque::new(),
            banned_until: now,
            bans: 0,
            replies: 0,
            refusals: 0,
            failures: 0,
            tokens: 0,
        }
    }

    /// Counts a request, or fails with the rest of the ban.
    fn admit(&mut self, tokens: u32, now: Instant) -> Result<(), Duration> {
        self.log.retain(|(at, _)| now - *at < SECOND);
        let spent: u32 = self.log.iter().map(|(_, tokens)| tokens).sum();
        let is_over = self.log.len() >= REQUESTS as usize || spent + tokens > TOKENS;
        // One ban comes whatever the client does, as when another program uses the same account.
        let is_unlucky = self.bans == 0 && now - self.began >= SECOND;
        if now >= self.banned_until && (is_over || is_unlucky) {
            (self.banned_until, self.bans) = (now + BAN, self.bans + 1);
        }
        if now < self.banned_until {
            self.refusals += 1;
            return Err(self.banned_until - now);
        }
        self.log.push_back((now, tokens));
        self.replies += 1;
        self.tokens += tokens;
        Ok(())
    }
}
