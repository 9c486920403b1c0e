//! `LimiterLayer`, on the virtual clock.

use std::convert::Infallible;
use std::future::{Ready, pending, ready};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use anysem::limiter::Builder;
use anysem::tower::{ConcurrencyLimitLayer, LimiterLayer};
use anysem::{Error, Limiter, Pool, Rate, Retry};
use anysem_testkit::{ms, secs};
use anysem_tokio::Tokio;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tower::load_shed::LoadShed;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

#[derive(Clone, Copy)]
struct Work {
    tenant: &'static str,
    share: u32,
    priority: i8,
    weight: usize,
    cost: u32,
    takes: Duration,
}

const WORK: Work = Work {
    tenant: "",
    share: 1,
    priority: 0,
    weight: 1,
    cost: 1,
    takes: Duration::from_secs(1),
};

fn builder() -> Builder {
    Limiter::builder(Tokio)
}

/// Sends all at once. Gives the second in which each started, or its error.
async fn starts(limiter: Builder, all: &[Work]) -> Vec<Result<u64, Error>> {
    let began = Instant::now();
    let service = LimiterLayer::new(limiter.build())
        .per_request(|work: &Work, options| {
            (options.key(work.tenant).share(work.share))
                .priority(work.priority)
                .weight(work.weight)
                .cost(work.cost)
        })
        .layer(service_fn(move |work: Work| {
            let started = began.elapsed().as_secs();
            sleep(work.takes).map(move |()| Ok(started))
        }));
    let tasks = all
        .iter()
        .map(|work| tokio::spawn(service.clone().oneshot(*work)));
    let ended = join_all(tasks).await;
    ended.into_iter().map(Result::unwrap).collect()
}

#[tokio::test(start_paused = true)]
async fn the_limit_the_queue_and_both_timeouts_apply() {
    let limiter = builder().limit(1).max_queue(3);
    let limiter = limiter.queue_timeout(ms(3500)).attempt_timeout(secs(3));
    let slow = Work {
        takes: secs(9),
        ..WORK
    };
    let expected = [
        Ok(0),
        Err(Error::TimedOut),
        Err(Error::QueueTimedOut),
        Err(Error::QueueTimedOut),
        Err(Error::QueueFull),
    ];
    assert_eq!(
        starts(limiter, &[WORK, slow, WORK, WORK, WORK]).await,
        expected
    );
}

#[tokio::test(start_paused = true)]
async fn priority_weight_and_cost_come_from_the_request() {
    let urgent = Work {
        priority: 1,
        ..WORK
    };
    let seen = starts(builder().limit(1), &[WORK, WORK, urgent]).await;
    assert_eq!(seen, [Ok(0), Ok(2), Ok(1)]);

    let seen = starts(
        builder().limit(1).max_queue(1).evict_when_full(),
        &[WORK, WORK, urgent],
    )
    .await;
    assert_eq!(seen, [Ok(0), Err(Error::QueueFull), Ok(1)]);

    let heavy = [2, 1, 3].map(|weight| Work { weight, ..WORK });
    let seen = starts(builder().limit(2), &heavy).await;
    assert_eq!(seen, [Ok(0), Ok(1), Err(Error::TooHeavy)]);

    let costly = [10, 1, 61].map(|cost| Work { cost, ..WORK });
    let seen = starts(builder().rate(Rate::per_minute(60)), &costly).await;
    assert_eq!(seen, [Ok(0), Ok(10), Err(Error::TooCostly)]);
}

#[tokio::test(start_paused = true)]
async fn key_and_share_come_from_the_request() {
    let work = ["a", "a", "b"].map(|tenant| Work { tenant, ..WORK });
    assert_eq!(
        starts(builder().limit_per_key(1), &work).await,
        [Ok(0), Ok(1), Ok(0)]
    );
    let seen = starts(builder().rate_per_key(Rate::per_minute(6)), &work).await;
    assert_eq!(seen, [Ok(0), Ok(10), Ok(0)]);

    let small = Work {
        tenant: "small",
        ..WORK
    };
    let large = Work {
        tenant: "large",
        share: 3,
        ..WORK
    };
    let seen = starts(builder().limit(1), &[[small; 100], [large; 100]].concat()).await;
    let early = seen[100..].iter().filter(|at| at.unwrap() < 100).count();
    assert!((70..=80).contains(&early), "{early} of 100");
}

#[tokio::test(start_paused = true)]
async fn a_request_has_its_own_timeouts() {
    let limiter = builder().limit(1).build();
    let service = LimiterLayer::new(limiter)
        .per_request(|limit: &Duration, options| {
            options.queue_timeout(*limit).attempt_timeout(*limit)
        })
        .layer(service_fn(|_| pending::<Result<(), Infallible>>()));
    let began = Instant::now();
    let send = |limit| (service.clone().oneshot(secs(limit))).map(|it| (it, began.elapsed()));
    let expected = [
        (Err(Error::TimedOut), secs(5)),
        (Err(Error::QueueTimedOut), secs(2)),
    ];
    assert_eq!(join_all([send(5), send(2)]).await, expected);
}

#[tokio::test(start_paused = true)]
async fn feedback_settles_the_charge_and_can_pause_before_the_next_start() {
    let tokens = Rate::per_minute(1000).unpaced();
    let limiter = builder().limit(1).quota("tokens", tokens).build();
    let (began, control) = (Instant::now(), limiter.clone());
    let service = LimiterLayer::new(limiter.clone())
        .feedback(move |outcome: &Result<Duration, Error>, feedback| {
            assert!(outcome.is_ok());
            feedback.used("tokens", 30);
            control.pause_for(secs(5));
        })
        .per_request(|tokens: &u32, options| options.charge("tokens", *tokens))
        .layer(service_fn(|_| sleep(secs(1)).map(|()| Ok(began.elapsed()))));
    let ended = join_all([400, 400, 2000].map(|it| service.clone().oneshot(it))).await;
    assert_eq!(ended, [Ok(secs(1)), Ok(secs(7)), Err(Error::TooCostly)]);
    assert_eq!(limiter.stats().available("tokens"), Some(940));
}

#[tokio::test(start_paused = true)]
async fn a_failed_request_is_not_retried() {
    let limiter = builder().retry(Retry::new()).build();
    let calls = AtomicU32::new(0);
    let failing = service_fn(|()| ready(Err::<(), _>(calls.fetch_add(1, Relaxed))));
    let service = LimiterLayer::new(limiter.clone()).layer(failing);
    assert_eq!(service.oneshot(()).await, Err(Error::Job(0)));
    assert_eq!((calls.load(Relaxed), limiter.stats().totals.failed), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_clone_that_is_shed_once_and_kept_holds_no_slot_and_no_place() {
    let limiter = builder().limit(1).max_queue(0).build();
    let inner = service_fn(|()| sleep(secs(1)).map(Ok::<_, Infallible>));
    let service = LoadShed::new(LimiterLayer::new(limiter.clone()).layer(inner));
    let first = tokio::spawn(service.clone().oneshot(()));
    sleep(ms(1)).await;

    let mut kept = service.clone();
    let refusal: BoxError = kept.ready().await.unwrap().call(()).await.unwrap_err();
    assert_eq!(refusal.downcast_ref::<Error>(), Some(&Error::QueueFull));
    kept.ready().await.unwrap();
    assert_eq!(limiter.queued(), 0);

    first.await.unwrap().unwrap();
    assert!(limiter.wait_idle().now_or_never().is_some());
    service.oneshot(()).await.unwrap();
    kept.call(()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_inner_service_reserves_nothing_until_the_request_has_its_slot() {
    let (limiter, pool) = (builder().limit(1).build(), Arc::new(Pool::new(5)));
    let stuck = service_fn(|()| pending::<Result<(), Infallible>>());
    let inner = ConcurrencyLimitLayer::with_pool(Arc::clone(&pool)).layer(stuck);
    let mut service = LimiterLayer::new(limiter.clone()).layer(inner);
    let counts = || (limiter.running(), limiter.queued(), pool.running());

    service.ready().await.unwrap();
    assert_eq!(counts(), (0, 0, 0));
    let mut responses = [(); 3].map(|()| Box::pin(service.call(())));
    assert!(responses.iter_mut().all(|it| it.now_or_never().is_none()));
    assert_eq!(counts(), (1, 2, 1));

    let [running, queued, mut last] = responses;
    drop(queued);
    assert_eq!(counts(), (1, 1, 1));
    drop(running);
    assert!((&mut last).now_or_never().is_none());
    assert_eq!(counts(), (1, 0, 1));
    assert_eq!(limiter.stats().totals.cancelled, 2);
}

#[tokio::test(start_paused = true)]
async fn an_inner_service_that_does_not_get_ready_gives_an_error_and_frees_the_slot() {
    #[derive(Clone)]
    struct Unready(Poll<Result<(), u8>>);
    impl Service<()> for Unready {
        type Response = ();
        type Error = u8;
        type Future = Ready<Result<(), u8>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), u8>> {
            self.0
        }

        fn call(&mut self, (): ()) -> Self::Future {
            unreachable!("it is never ready")
        }
    }
    let limiter = builder().limit(1).attempt_timeout(secs(1)).build();
    let layer = LimiterLayer::new(limiter.clone());
    assert_eq!(
        layer.layer(Unready(Poll::Ready(Err(7)))).oneshot(()).await,
        Err(Error::Job(7))
    );
    assert_eq!(
        layer.layer(Unready(Poll::Pending)).oneshot(()).await,
        Err(Error::TimedOut)
    );
    assert_eq!(limiter.running(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_callback_or_the_service_leaves_the_limiter_idle() {
    let limiter = builder().limit(1).build();
    let service = LimiterLayer::new(limiter.clone())
        .per_request(|place: &&str, options| options.weight(usize::from(*place != "options")))
        .feedback(|outcome: &Result<&str, Error>, _| assert_ne!(outcome, &Ok("feedback")))
        .layer(service_fn(|place| {
            assert_ne!(place, "call");
            ready(Ok(place))
        }));
    for place in ["options", "call", "feedback"] {
        let task = tokio::spawn(service.clone().oneshot(place));
        assert!(task.await.unwrap_err().is_panic());
        assert!(limiter.wait_idle().now_or_never().is_some(), "{place}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_callback_need_not_be_clone_and_a_borrowed_request_can_be_spawned() {
    let seen = Mutex::new(Vec::new());
    let service = LimiterLayer::new(builder().build())
        .per_request(move |request: &String, options| {
            let mut seen = seen.lock().unwrap();
            seen.push(request.clone());
            options.key(seen.len())
        })
        .layer(service_fn(|word: String| {
            ready(Ok::<_, Infallible>(word.len()))
        }));
    assert_eq!(service.clone().oneshot("tea".into()).await, Ok(3));

    let task = tokio::spawn(async {
        let word = String::from("borrowed");
        let inner = service_fn(|word: &str| ready(Ok::<_, Infallible>(word.len())));
        LimiterLayer::new(builder().build())
            .layer(inner)
            .oneshot(&word)
            .await
    });
    assert_eq!(task.await.unwrap(), Ok(8));
}
