//! What the HTTP layer answers, and what it makes of the inner service's answers.

use std::future::ready;
use std::time::Duration;

use anysem::limiter::Builder;
use anysem::tower::LimiterLayer;
use anysem::{Breaker, Error, Limiter, Rate};
use anysem_testkit::{ms, secs};
use anysem_tokio::Tokio;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

#[derive(Clone, Copy, Debug)]
struct Call {
    tenant: u8,
    cost: u32,
    weight: usize,
    takes: Duration,
    status: u16,
}

const QUICK: Call = Call {
    tenant: 0,
    cost: 1,
    weight: 1,
    takes: Duration::ZERO,
    status: 200,
};
const SLOW: Call = Call {
    takes: Duration::from_secs(1000),
    ..QUICK
};
const OTHER: Call = Call { tenant: 1, ..QUICK };

/// The status, and the seconds of `Retry-After`.
type Answer = (u16, Option<u64>);
const OK: Answer = (200, None);

struct Server {
    limiter: Limiter,
    app: Router,
}

fn builder() -> Builder {
    Limiter::builder(Tokio)
}

async fn handler(Extension(call): Extension<Call>) -> StatusCode {
    sleep(call.takes).await;
    StatusCode::from_u16(call.status).unwrap()
}

fn request(call: Call) -> Request {
    Request::get("/")
        .extension(call)
        .body(Body::empty())
        .unwrap()
}

fn answer_of(response: Response) -> Answer {
    let retry_after = response.headers().get("retry-after");
    let seconds = retry_after.map(|value| value.to_str().unwrap().parse().unwrap());
    (response.status().as_u16(), seconds)
}

impl Server {
    fn new(limiter: Builder) -> Self {
        let limiter = limiter.build();
        let layer = LimiterLayer::new(limiter.clone()).per_request(|request: &Request, options| {
            let call: &Call = request.extensions().get().unwrap();
            options.key(call.tenant).cost(call.cost).weight(call.weight)
        });
        let app = Router::new().route("/", get(handler)).layer(layer.http());
        Self { limiter, app }
    }

    fn send(&self, call: Call) -> impl Future<Output = Answer> + use<> {
        (self.app.clone().oneshot(request(call))).map(|response| answer_of(response.unwrap()))
    }

    /// Returns once the request runs, waits or has been answered.
    async fn begin(&self, call: Call) -> JoinHandle<Answer> {
        let task = tokio::spawn(self.send(call));
        tokio::task::yield_now().await;
        task
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_or_a_bound_of_the_key_gives_429() {
    let server = Server::new(builder().rate(Rate::per_minute(4)).max_queue(0));
    assert_eq!(server.send(QUICK).await, OK);
    assert_eq!(server.send(OTHER).await, (429, Some(15)));
    sleep(ms(4500)).await;
    assert_eq!(server.send(OTHER).await, (429, Some(11)));

    let server = Server::new(
        builder()
            .rate_per_key(Rate::per_minute(4))
            .queue_timeout(secs(5)),
    );
    assert_eq!(server.send(QUICK).await, OK);
    assert_eq!(server.send(QUICK).await, (429, Some(15)));
    assert_eq!(server.send(OTHER).await, OK);

    let server = Server::new(builder().limit_per_key(1).max_queue(0));
    server.begin(SLOW).await;
    assert_eq!(server.send(QUICK).await, (429, Some(1)));
    assert_eq!(server.send(OTHER).await, OK);

    let server = Server::new(builder().limit(1).max_queue_per_key(1));
    server.begin(SLOW).await;
    server.begin(SLOW).await;
    assert_eq!(server.send(QUICK).await, (429, Some(1)));
}

#[tokio::test(start_paused = true)]
async fn a_lack_of_slots_gives_503_even_beside_a_rate() {
    let rate = Rate::per_second(100);
    let bounds = [
        builder().max_queue(0),
        builder().max_queue(1),
        builder().max_queue_per_key(0),
        builder().queue_timeout(secs(2)),
        builder().max_queue(1).rate(rate),
        builder().max_queue(1).rate_per_key(rate),
    ];
    for limiter in bounds {
        let server = Server::new(limiter.limit(1));
        server.begin(SLOW).await;
        server.begin(SLOW).await;
        assert_eq!(
            server.send(OTHER).await,
            (503, Some(1)),
            "{:?}",
            server.limiter
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_no_wait_is_known_to_cure_has_no_retry_after() {
    let limiter = builder().limit(2).rate(Rate::per_second(9));
    let server = Server::new(limiter.max_queue(0).attempt_timeout(secs(3)));
    assert_eq!(server.send(Call { cost: 10, ..QUICK }).await, (429, None));
    assert_eq!(server.send(Call { weight: 3, ..QUICK }).await, (429, None));
    assert_eq!(server.send(SLOW).await, (504, None));
    assert_eq!(server.limiter.running(), 0);
    server.limiter.pause();
    assert_eq!(server.send(QUICK).await, (503, None));
    server.limiter.resume();
    server.limiter.pause_for(Duration::MAX);
    assert_eq!(server.send(QUICK).await, (503, None));
    server.limiter.drain();
    assert_eq!(server.send(QUICK).await, (503, None));
}

#[tokio::test(start_paused = true)]
async fn retry_after_counts_a_pause_and_then_the_queue() {
    let server = Server::new(builder().rate(Rate::per_minute(6)).max_queue(2));
    server.limiter.pause_for(secs(100));
    server.begin(QUICK).await;
    server.begin(QUICK).await;
    assert_eq!(server.send(QUICK).await, (503, Some(120)));
    sleep(secs(120)).await;
    assert!(server.limiter.try_acquire().is_some());

    let cleared = server.begin(QUICK).await;
    server.limiter.clear();
    assert_eq!(cleared.await.unwrap(), (503, Some(10)));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_empty_and_carries_its_cause() {
    let server = Server::new(builder());
    server.limiter.close();
    let response = server.app.oneshot(request(QUICK)).await.unwrap();
    assert_eq!(response.extensions().get::<Error>(), Some(&Error::Closed));
    assert_eq!(response.headers()["content-length"], "0");
    assert!(response.body().is_end_stream());
}

fn random_rate(random: &mut fastrand::Rng) -> Rate {
    let rate = Rate::per(random.u32(5..20), secs(random.u64(20..100)));
    [rate, rate.burst(random.u32(2..6)), rate.unpaced()][random.usize(..3)]
}

#[tokio::test(start_paused = true)]
async fn a_client_is_admitted_after_retry_after_and_not_a_second_sooner() {
    let mut refusals = 0;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let limiter = builder().max_queue(0).rate(random_rate(&mut random));
        let limiter = limiter.quota("requests", random_rate(&mut random));
        let server = Server::new(limiter.rate_per_key(random_rate(&mut random)));
        for _ in 0..30 {
            let (tenant, cost) = (random.u8(..2), random.u32(..=5));
            let call = Call {
                tenant,
                cost,
                ..QUICK
            };
            if random.u8(..10) == 0 {
                server.limiter.pause_for(ms(random.u64(..9000)));
            }
            sleep(ms(random.u64(..700))).await;
            if let (_, Some(seconds)) = server.send(call).await {
                refusals += 1;
                sleep(secs(seconds - 1)).await;
                assert_eq!(server.send(call).await.1, Some(1), "seed {seed}");
                sleep(secs(1)).await;
                assert_eq!(server.send(call).await, OK, "seed {seed}");
            }
        }
    }
    assert!(refusals > 1000, "{refusals}");
}

#[tokio::test(start_paused = true)]
async fn a_client_refused_by_a_full_queue_starts_at_once_after_retry_after() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (rate, bound) = (random_rate(&mut random), random.usize(1..30));
        let server = Server::new(match seed % 2 {
            0 => builder().rate(rate).max_queue(bound),
            _ => builder().rate_per_key(rate).max_queue_per_key(bound),
        });
        while server.limiter.queued() < bound {
            server.begin(QUICK).await;
        }
        let (429, Some(seconds)) = server.send(QUICK).await else {
            panic!("seed {seed}");
        };
        // Each timer may be late by tokio's tick.
        sleep(secs(seconds) + ms(bound as u64)).await;
        let began = tokio::time::Instant::now();
        assert_eq!(server.send(QUICK).await, OK, "seed {seed}");
        assert!(
            began.elapsed() <= ms(1),
            "seed {seed}: {:?}",
            began.elapsed()
        );
    }
}

/// The adaptive limit after 400 replies with that status. It begins at 20.
async fn limit_after(status: u16, overrules: bool) -> usize {
    let limiter = builder().adaptive_limit(1..=20).build();
    limiter.set_limit(20);
    let layer = LimiterLayer::new(limiter.clone());
    let app = Router::new().route("/", get(handler));
    let app = match overrules {
        true => app.layer(
            layer
                .feedback(|_: &Result<Response, Error>, it| it.ignore())
                .http(),
        ),
        false => app.layer(layer.http()),
    };
    let call = Call {
        status,
        takes: ms(10),
        ..QUICK
    };
    let replies = (0..400).map(|_| tokio::spawn(app.clone().oneshot(request(call))));
    for reply in Vec::from_iter(replies) {
        assert_eq!(answer_of(reply.await.unwrap().unwrap()), (status, None));
    }
    let has_failed = status == 429 || status >= 500;
    assert_eq!(limiter.stats().totals.failed, 400 * u64::from(has_failed));
    limiter.limit()
}

#[tokio::test(start_paused = true)]
async fn the_inner_services_429_and_503_are_overload_unless_feedback_overrules() {
    for status in [429, 503] {
        assert!(limit_after(status, false).await < 5, "{status}");
        assert_eq!(limit_after(status, true).await, 20, "{status}");
    }
    for status in [200, 404, 500] {
        assert!(limit_after(status, false).await >= 10, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_inner_services_error_passes_through() {
    let limiter = builder().limit(1).build();
    let failing = service_fn(|()| ready(Err::<Response, _>("broken")));
    let service = LimiterLayer::new(limiter.clone()).http().layer(failing);
    assert_eq!(service.oneshot(()).await.unwrap_err(), "broken");
    assert_eq!((limiter.running(), limiter.stats().totals.failed), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_gives_503_and_a_paused_key_429() {
    let breaker = Breaker::refuse().opens_at(1, 1).first_wait(secs(7));
    let server = Server::new(builder().breaker(breaker).max_queue(0));
    assert_eq!(
        server
            .send(Call {
                status: 500,
                ..QUICK
            })
            .await,
        (500, None)
    );
    assert_eq!(server.send(QUICK).await, (503, Some(7)));
    server.limiter.pause_key_for(OTHER.tenant, secs(25));
    assert_eq!(server.send(OTHER).await, (429, Some(25)));
}
