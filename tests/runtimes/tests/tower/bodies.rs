//! The HTTP layer holds a slot for as long as the response's body lasts.

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::sync::Arc;

use anysem::tower::{LimiterLayer, ResponseBody};
use anysem::{Limiter, Rate, Semaphore};
use anysem_testkit::{ms, secs};
use anysem_tokio::Tokio;
use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderMap, Response};
use axum::routing::get;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::loopback::{request, serve, until};

async fn respond_with<B: HttpBody>(limiter: &Limiter, body: B) -> ResponseBody<B> {
    let echo = service_fn(|body| ready(Ok::<_, Infallible>(Response::new(body))));
    let service = LimiterLayer::new(limiter.clone()).http().layer(echo);
    service.oneshot(body).await.unwrap().into_body()
}

#[tokio::test(start_paused = true)]
async fn no_more_bodies_stream_than_the_limit_and_the_timeout_spares_them() {
    let limiter = Limiter::builder(Tokio).limit(8).attempt_timeout(secs(1));
    // Each body that streams holds a clone.
    let streaming = Arc::new(());
    let counter = Arc::downgrade(&streaming);
    let handler = async move || {
        let counted = counter.upgrade();
        Body::from_stream(stream::iter(0..3).then(move |_| {
            let bodies = counted.as_ref().map_or(0, Arc::strong_count) - 1;
            assert!(bodies <= 8, "{bodies} bodies");
            async {
                sleep(secs(1)).await;
                Ok::<_, Infallible>("x")
            }
        }))
    };
    let layer = LimiterLayer::new(limiter.build()).http();
    let app = Router::new().route("/", get(handler)).layer(layer);

    let began = Instant::now();
    let download = async |app: Router| {
        let response = app.oneshot(Request::new(Body::empty())).await.unwrap();
        response.into_body().collect().await.unwrap().to_bytes()
    };
    let bodies = join_all((0..200).map(|_| tokio::spawn(download(app.clone())))).await;
    assert!(bodies.into_iter().all(|body| body.unwrap() == "xxx"));
    assert_eq!(began.elapsed(), secs(200 / 8 * 3));
}

#[tokio::test(start_paused = true)]
async fn each_way_for_a_body_to_end_frees_the_slot_though_the_body_is_kept() {
    let limiter = Limiter::builder(Tokio).limit(1).build();
    let data = || Ok(Frame::data(Bytes::from("x")));
    let endings = [
        None,
        Some(Ok(Frame::trailers(HeaderMap::new()))),
        Some(Err(io::Error::other("broken"))),
    ];
    for ending in endings {
        let frames = stream::iter([data()].into_iter().chain(ending));
        let mut body = respond_with(&limiter, StreamBody::new(frames)).await;
        body.frame().await.unwrap().unwrap();
        assert_eq!(limiter.running(), 1);
        body.frame().await;
        assert_eq!(limiter.running(), 0);
    }

    let mut whole = respond_with(&limiter, String::from("hello")).await;
    assert_eq!((whole.size_hint().exact(), limiter.running()), (Some(5), 1));
    whole.frame().await.unwrap().unwrap();
    assert_eq!((whole.is_end_stream(), limiter.running()), (true, 0));

    let _empty = respond_with(&limiter, String::new()).await;
    assert_eq!(limiter.running(), 0);

    drop(respond_with(&limiter, String::from("unread")).await);
    let totals = limiter.stats().totals;
    assert_eq!(
        (limiter.running(), totals.succeeded, totals.failed),
        (0, 5, 1)
    );
}

#[tokio::test]
async fn a_client_that_hangs_up_frees_its_slot_or_its_place() {
    static NEVER: Semaphore = Semaphore::new(0);
    let handler = async || {
        let rest = stream::once(async { NEVER.acquire().await.map(|_| "last") });
        Body::from_stream(stream::iter([Ok("first")]).chain(rest))
    };
    let limiter = Limiter::builder(Tokio).limit(1).max_queue(1).build();
    let layer = LimiterLayer::new(limiter.clone()).http();
    let server = serve(Router::new().route("/", get(handler)).layer(layer)).await;

    let streaming = request(server, "/").await;
    until(|| NEVER.queued() == 1).await;
    let queued = request(server, "/").await;
    until(|| limiter.queued() == 1).await;

    let mut reply = String::new();
    let mut refused = request(server, "/").await;
    refused.read_to_string(&mut reply).await.unwrap();
    assert!(
        reply.starts_with("HTTP/1.1 503") && reply.contains("retry-after: 1\r\n"),
        "{reply}"
    );

    drop(queued);
    until(|| limiter.queued() == 0).await;
    assert_eq!(limiter.running(), 1);
    drop(streaming);
    until(|| limiter.running() == 0).await;
}

fn large() -> Bytes {
    Bytes::from(vec![7; 32 << 20])
}

#[tokio::test]
async fn a_large_body_in_memory_holds_its_slot_until_its_client_has_read_it() {
    let limiter = Limiter::builder(Tokio).limit(1).max_queue(0).build();
    let layer = LimiterLayer::new(limiter.clone()).http();
    let server = serve(Router::new().route("/", get(async || large())).layer(layer)).await;

    let mut clients = Vec::new();
    for _ in 0..10 {
        let (mut client, mut status) = (request(server, "/").await, [0; 12]);
        client.read_exact(&mut status).await.unwrap();
        clients.push((client, status));
    }
    let served = clients.iter().filter(|it| it.1.ends_with(b"200"));
    assert_eq!(served.count(), 1);

    let mut rest = Vec::new();
    clients[0].0.read_to_end(&mut rest).await.unwrap();
    assert!(rest.ends_with(&large()) && rest.len() < (32 << 20) + 200);
    until(|| limiter.running() == 0).await;
}

#[tokio::test]
async fn large_frames_outlive_their_body_with_the_slot_but_a_collected_body_holds_none() {
    let limiter = Limiter::builder(Tokio).limit(1).build();
    let mut body = respond_with(&limiter, Body::from(large())).await;
    let first = body.frame().await.unwrap().unwrap();
    assert_eq!(
        (body.size_hint().exact(), body.is_end_stream()),
        (Some(16 << 20), false)
    );
    drop(body);
    assert_eq!(limiter.running(), 1);
    drop(first);
    assert_eq!(limiter.running(), 0);

    for data in [large(), large().slice(..16_385), large().slice(..16_384)] {
        let body = respond_with(&limiter, Body::from(data.clone())).await;
        let cached = body.collect().await.unwrap().to_bytes();
        assert!(cached == data && limiter.running() == 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_cost_of_a_stream_is_reported_at_its_end_however_it_ends() {
    let limiter = Limiter::builder(Tokio)
        .quota("tokens", Rate::per_minute(1000).unpaced())
        .build();
    let layer =
        LimiterLayer::new(limiter.clone()).per_request(|_: &(), it| it.charge("tokens", 500));
    let layer = layer
        .http()
        .feedback_at_end(|extensions, trailers, feedback| {
            let told = trailers.map(|it| it["cost"].to_str().unwrap().parse().unwrap());
            feedback.used("tokens", told.unwrap_or(*extensions.get().unwrap()));
        });
    let service = layer.layer(service_fn(async |()| {
        let trailers = HeaderMap::from_iter([("cost".parse().unwrap(), 30.into())]);
        let frames = [Frame::data(Bytes::from("x")), Frame::trailers(trailers)];
        let body = StreamBody::new(stream::iter(frames.map(Ok::<_, Infallible>)));
        Response::builder().extension(7u32).body(body)
    }));
    let left = || limiter.stats().available("tokens");

    let response = service.clone().oneshot(()).await.unwrap();
    assert_eq!(left(), Some(500));
    response.into_body().collect().await.unwrap();
    assert_eq!(left(), Some(970));
    drop(service.oneshot(()).await.unwrap());
    assert_eq!(left(), Some(963));
}

/// The adaptive limit after 100 clients have looped for a minute, on a server that needs 50 ms for
/// a body, and may have only 20 workers.
async fn limit_with(reads_slowly: bool, has_workers: bool) -> usize {
    let limiter = Limiter::builder(Tokio).adaptive_limit(1..=100).build();
    let workers = Arc::new(Semaphore::new(if has_workers { 20 } else { 100 }));
    let began = Instant::now();
    let client = async |_| {
        while began.elapsed() < secs(60) {
            let workers = Arc::clone(&workers);
            let work = async move {
                let _worker = workers.acquire().await;
                sleep(ms(50)).await;
                Ok::<_, Infallible>("x")
            };
            let body = respond_with(&limiter, Body::from_stream(stream::once(work))).await;
            // As if the readers shared one line.
            sleep(ms(20) * limiter.running() as u32 * u32::from(reads_slowly)).await;
            body.collect().await.unwrap();
        }
    };
    join_all((0..100).map(client)).await;
    limiter.limit()
}

#[tokio::test(start_paused = true)]
async fn a_slow_body_is_latency_and_a_slow_reader_is_not() {
    assert!(limit_with(false, true).await <= 50);
    assert!(limit_with(true, false).await >= 80);
}
