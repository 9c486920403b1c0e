use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anysem::{Error, Limiter, Pool, Rate, Retry, SharedPool};
use anysem_testkit::ms;
use futures_util::stream::{self, StreamExt};

use crate::{Crowd, Runtime};

crate::on_every_runtime!(
    every_form_of_map_shares_one_limit,
    a_limiter_times_out_retries_and_keeps_its_rate,
    a_limiters_longest_waits_never_end,
);

async fn every_form_of_map_shares_one_limit(runtime: impl Runtime) {
    let (pool, crowd) = (Arc::new(Pool::new(3)), Arc::new(Crowd::default()));
    let job = |id: u32| {
        let crowd = Arc::clone(&crowd);
        async move {
            crowd.visit(runtime.sleep(ms(1))).await;
            id
        }
    };
    let (inline, spawned, streamed) = futures_util::future::join3(
        pool.map(0..20, job),
        pool.spawn_map(runtime, 0..20, job),
        (pool.spawn_stream(runtime, stream::iter(0..20), job)).collect(),
    )
    .await;
    for outputs in [inline, spawned, streamed] {
        assert_eq!(outputs, Vec::from_iter(0..20));
    }
    crowd.assert_kept_to(3, 60);
    assert_eq!((pool.running(), pool.queued()), (0, 0));
}

async fn a_limiter_times_out_retries_and_keeps_its_rate(runtime: impl Runtime) {
    let limiter = Limiter::builder(runtime)
        .limit(2)
        .rate(Rate::per(1, ms(5)))
        .attempt_timeout(ms(2))
        .retry(Retry::new().first_delay(ms(1)))
        .build();
    let began = Instant::now();
    let map = limiter.map(0..4, |id, attempt| async move {
        match attempt {
            0 => pending().await,
            1 => Err("busy"),
            _ => Ok(id),
        }
    });
    let task = runtime.spawn(map);
    limiter.wait_idle().await;
    assert!(began.elapsed() >= ms(11 * 5), "twelve starts came too soon");
    assert_eq!(task.await, [Ok(0), Ok(1), Ok(2), Ok(3)]);
}

async fn a_limiters_longest_waits_never_end(runtime: impl Runtime) {
    let limiter = Limiter::builder(runtime)
        .limit(1)
        .queue_timeout(Duration::MAX)
        .attempt_timeout(Duration::MAX)
        .build();
    let outcomes = limiter.map(0..2, |id, _| async move {
        runtime.sleep(ms(5)).await;
        Err::<(), _>(id)
    });
    assert_eq!(outcomes.await, [Err(Error::Job(0)), Err(Error::Job(1))]);
}
