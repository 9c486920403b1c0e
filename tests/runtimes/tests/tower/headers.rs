//! `rate_limit_headers`.

use std::time::Duration;

use anysem::limiter::Builder;
use anysem::tower::LimiterLayer;
use anysem::{KeyLimits, Limiter, Rate};
use anysem_testkit::{ms, secs};
use anysem_tokio::Tokio;
use axum::http::Response;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

/// The status, and the limit, what remains and the reset.
type Answer = (u16, Option<[u64; 3]>);

fn shedding() -> Builder {
    Limiter::builder(Tokio).max_queue(0)
}

fn unpaced(tokens: u32, period: Duration) -> Rate {
    Rate::per(tokens, period).unpaced()
}

async fn send(limiter: &Limiter, tenant: Option<(&str, &KeyLimits)>, tokens: u32) -> Answer {
    let layer = LimiterLayer::new(limiter.clone()).per_request(|_: &(), options| match tenant {
        Some((name, plan)) => options.key(name).key_limits(plan).charge("tokens", tokens),
        None => options,
    });
    let inner = service_fn(async |()| Response::builder().body(String::new()));
    let service = layer.http().rate_limit_headers().layer(inner);
    let response = service.oneshot(()).await.unwrap();
    let number = |name| {
        Some(
            response
                .headers()
                .get(name)?
                .to_str()
                .unwrap()
                .parse()
                .unwrap(),
        )
    };
    let values = [
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "x-ratelimit-reset",
    ]
    .map(number);
    if response.status() == 429 && number("retry-after").is_some() {
        assert_eq!(number("retry-after"), values[2].or(number("retry-after")));
    }
    (
        response.status().as_u16(),
        values[0].map(|_| values.map(Option::unwrap)),
    )
}

#[tokio::test(start_paused = true)]
async fn replies_and_refusals_describe_the_tightest_period() {
    let limiter = shedding().build();
    let plan = KeyLimits::new()
        .rate(unpaced(2, secs(10)))
        .rate(unpaced(3, secs(3600)));
    let send = || send(&limiter, Some(("acme", &plan)), 1);
    assert_eq!(send().await, (200, Some([2, 1, 10])));
    sleep(ms(2500)).await;
    assert_eq!(send().await, (200, Some([2, 0, 8])));
    assert_eq!(send().await, (429, Some([2, 0, 8])));
    sleep(ms(7500)).await;
    assert_eq!(send().await, (200, Some([3, 0, 3590])));
    assert_eq!(send().await, (429, Some([3, 0, 3590])));
}

#[tokio::test(start_paused = true)]
async fn the_tightest_quota_is_the_one_with_room_for_the_fewest_such_requests() {
    let limiter = shedding().build();
    let plan = KeyLimits::new()
        .rate(unpaced(10, secs(60)))
        .quota("tokens", unpaced(1000, secs(30)));
    let send = |tokens| send(&limiter, Some(("acme", &plan)), tokens);
    assert_eq!(send(1).await, (200, Some([10, 9, 60])));
    assert_eq!(send(600).await, (200, Some([1000, 399, 30])));
    assert_eq!(send(600).await, (429, Some([1000, 399, 30])));
    assert_eq!(send(1001).await, (429, Some([1000, 399, 0])));
    assert_eq!(send(0).await, (200, Some([10, 7, 60])));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_for_lack_of_slots_shows_an_untouched_plan() {
    let limiter = shedding().limit(1).build();
    let _only_slot = limiter.try_acquire();
    let plan = KeyLimits::new().rate(Rate::per_minute(60).burst(5));
    assert_eq!(
        send(&limiter, Some(("acme", &plan)), 1).await,
        (503, Some([60, 5, 0]))
    );
}

#[tokio::test(start_paused = true)]
async fn the_limiters_own_quota_is_shown_only_while_it_has_no_tenants() {
    let limiter = shedding().rate(unpaced(5, secs(60))).build();
    assert_eq!(send(&limiter, None, 1).await, (200, Some([5, 4, 60])));
    let (plan, none) = (
        KeyLimits::new().rate(unpaced(100, secs(60))),
        KeyLimits::new(),
    );
    assert_eq!(
        send(&limiter, Some(("acme", &plan)), 1).await,
        (200, Some([100, 99, 60]))
    );
    assert_eq!(
        send(&limiter, Some(("globex", &none)), 1).await,
        (200, None)
    );
    assert_eq!(send(&limiter, None, 1).await, (200, None));
    assert_eq!(
        send(&limiter, Some(("acme", &plan)), 1).await,
        (200, Some([100, 98, 60]))
    );
}
