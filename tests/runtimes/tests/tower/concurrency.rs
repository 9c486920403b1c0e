//! `ConcurrencyLimitLayer`.

use std::convert::Infallible;
use std::future::{Ready, pending};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use anysem::tower::ConcurrencyLimitLayer;
use anysem::{Pool, Semaphore};
use axum::Router;
use axum::routing::get;
use futures_util::FutureExt;
use tokio::io::AsyncReadExt;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::load_shed::LoadShed;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::loopback::{request, serve, until};

#[tokio::test]
async fn an_axum_server_keeps_one_limit_over_its_routes_and_connections() {
    /// Handlers wait here, so its queue counts them apart from the pool's own books.
    static HANDLERS: Semaphore = Semaphore::new(0);
    let handler = async || HANDLERS.acquire().await.map(|_| "done").unwrap();
    let pool = Arc::new(Pool::new(3));
    let app = Router::new()
        .route("/a", get(handler))
        .route("/b", get(handler))
        .layer(ConcurrencyLimitLayer::with_pool(Arc::clone(&pool)));
    let server = serve(app).await;

    let quitter = request(server, "/a").await;
    until(|| HANDLERS.queued() == 1).await;
    let mut clients = Vec::new();
    for path in ["/a", "/b"].repeat(5) {
        clients.push(request(server, path).await);
    }
    until(|| pool.queued() == 8).await;
    assert_eq!(HANDLERS.queued(), 3);

    drop(quitter);
    until(|| pool.queued() == 7).await;
    assert_eq!(HANDLERS.queued(), 3);

    pool.set_limit(5);
    until(|| pool.queued() == 5).await;
    assert_eq!(HANDLERS.queued(), 5);

    HANDLERS.add_permits(1);
    for mut client in clients {
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with("done"));
    }
    assert_eq!((pool.running(), pool.queued()), (0, 0));
}

#[test]
fn a_clone_is_not_ready_until_the_response_future_is_gone() {
    let stuck = service_fn(|()| pending::<Result<(), Infallible>>());
    let mut first = ConcurrencyLimitLayer::new(1).layer(stuck);
    assert!(first.ready().now_or_never().is_some());
    assert!(first.ready().now_or_never().is_some());
    let mut second = first.clone();
    assert!(second.ready().now_or_never().is_none());
    let response = first.call(());
    drop(first);
    assert!(second.ready().now_or_never().is_none());
    drop(response);
    assert!(second.ready().now_or_never().is_some());
}

#[test]
fn a_service_that_fails_to_get_ready_keeps_no_slot() {
    struct Broken;
    impl Service<()> for Broken {
        type Response = ();
        type Error = ();
        type Future = Ready<Result<(), ()>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ()>> {
            Poll::Ready(Err(()))
        }

        fn call(&mut self, (): ()) -> Self::Future {
            unreachable!("it is never ready")
        }
    }
    let pool = Arc::new(Pool::new(1));
    let mut service = ConcurrencyLimitLayer::with_pool(Arc::clone(&pool)).layer(Broken);
    let readiness = service.poll_ready(&mut Context::from_waker(Waker::noop()));
    assert_eq!((readiness, pool.running()), (Poll::Ready(Err(())), 0));
}

#[test]
#[should_panic = "`call` before `poll_ready`"]
fn a_call_without_readiness_panics() {
    let stuck = service_fn(|()| pending::<Result<(), Infallible>>());
    drop(ConcurrencyLimitLayer::new(1).layer(stuck).call(()));
}

/// Why the manual warns against `load_shed`, and compares the layer with tower's.
#[test]
fn a_shed_clone_takes_the_next_slot_as_under_towers_global_limit() {
    fn check<S: Service<(), Error = Infallible> + Clone>(limited: S) {
        let is_ready = |service: &mut S| service.ready().now_or_never().is_some();
        let mut first = limited.clone();
        assert!(is_ready(&mut first));
        let response = first.call(());

        let mut shed = LoadShed::new(limited.clone());
        assert!(shed.ready().now_or_never().is_some());
        assert!(matches!(shed.call(()).now_or_never(), Some(Err(_))));
        drop(response);
        assert!(!is_ready(&mut first));
        drop(shed);
        assert!(is_ready(&mut first));
    }
    let stuck = service_fn(|()| pending::<Result<(), Infallible>>());
    check(ConcurrencyLimitLayer::new(1).layer(stuck));
    check(GlobalConcurrencyLimitLayer::new(1).layer(stuck));
}
