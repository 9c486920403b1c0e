//! The calls as a program writes them: inside `tokio::spawn`, with borrowed items and errors.
//!
//! The compiler loses track of lifetimes in a spawned future, so much of this is a test that it
//! builds at all.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anysem::{
    KeyedPool, Limiter, Mutex, Pool, Rate, RateLimiter, Retry, Semaphore, SerialQueue, SharedPool,
    Timer, batches, channel, retry, timeout,
};
use anysem_tokio::Tokio;
use futures_util::{StreamExt, TryStreamExt, stream};

type BoxError = Box<dyn Error + Send + Sync>;

const SECOND: Duration = Duration::from_secs(1);

/// Makes a test of the body for each kind of error, with `fetch` and `urls` in scope.
macro_rules! spawned {
    ($name:ident, |$fetch:ident, $urls:ident| $body:block) => {
        mod $name {
            use super::*;
            spawned!(@with boxed_error, BoxError, $fetch, $urls, $body);
            spawned!(@with string_error, String, $fetch, $urls, $body);
            spawned!(@with static_error, &'static str, $fetch, $urls, $body);
        }
    };
    (@with $name:ident, $error:ty, $fetch:ident, $urls:ident, $body:block) => {
        #[tokio::test(start_paused = true)]
        async fn $name() -> Result<(), BoxError> {
            async fn $fetch(url: &str) -> Result<usize, $error> {
                Tokio.sleep(SECOND / 10).await;
                url.strip_prefix('/').map(str::len).ok_or("no slash".into())
            }
            let task = tokio::spawn(async {
                let $urls = ["/a", "/bb", "/ccc"].map(String::from);
                $body
                Ok::<(), BoxError>(())
            });
            task.await?
        }
    };
}

fn limiter() -> Limiter {
    Limiter::builder(Tokio)
        .limit(5)
        .rate(Rate::per_second(100))
        .max_queue(1000)
        .queue_timeout(10 * SECOND)
        .attempt_timeout(5 * SECOND)
        .retry(Retry::new())
        .build()
}

spawned!(guards, |fetch, urls| {
    let (semaphore, total) = (Arc::new(Semaphore::new(4)), Mutex::new(0));
    let _three = semaphore.request(3).priority(7).acquire().await?;
    let _one = semaphore.clone().request_owned(1).acquire().await?;
    let (pool, api) = (Pool::new(1), limiter());
    let _slots = (pool.acquire().await, api.acquire().await?);
    let rate = RateLimiter::new(&Tokio, Rate::per_second(10));
    rate.acquire_many(2).await?;
    let mut total = total.lock().await;
    *total += fetch(&urls[1]).await?;
    assert_eq!(*total, 2);
});

spawned!(pool_maps, |fetch, urls| {
    let (pool, strs) = (Pool::new(2), || urls.iter().map(|url| url.as_str()));
    assert_eq!(pool.run(fetch(&urls[0])).await?, 1);
    assert_eq!(pool.map(&urls, |url| fetch(url)).await.len(), 3);
    assert_eq!(pool.try_map(strs(), fetch).await?, [1, 2, 3]);
    assert_eq!(pool.first_ok(strs(), fetch).await.ok(), Some(1));
    assert_eq!(batches(2, strs(), fetch).await.len(), 3);
    pool.wait_idle().await;
});

spawned!(pool_streams, |fetch, urls| {
    let (pool, source) = (Pool::new(2), || stream::iter(&urls));
    let mut sizes = pool.stream(source(), |url| fetch(url)).window(3);
    assert_eq!(sizes.try_next().await?, Some(1));
    drop(sizes);
    let mut sizes = pool.stream_unordered(source(), |url| fetch(url));
    assert_eq!(sizes.try_next().await?, Some(1));
});

spawned!(pool_stream_adapters, |fetch, urls| {
    let pool = Pool::new(2);
    let sizes = pool.stream(stream::iter(&urls), |url| fetch(url));
    assert_eq!(sizes.try_collect::<Vec<_>>().await?, [1, 2, 3]);
    let sizes = pool.stream_unordered(stream::iter(&urls), |url| fetch(url));
    assert_eq!(sizes.count().await, 3);
});

spawned!(pool_tasks, |fetch, urls| {
    let pool = Arc::new(Pool::new(2));
    let sizes = pool.spawn_map(Tokio, &urls, |url| {
        let url = url.clone();
        async move { fetch(&url).await }
    });
    assert_eq!(sizes.await.len(), 3);
    let mut sizes = pool.spawn_stream(&Tokio, stream::iter(["/a"]), fetch);
    assert_eq!(sizes.try_next().await?, Some(1));
});

spawned!(limiter_runs, |fetch, urls| {
    let api = limiter();
    assert_eq!(api.run(|_| fetch(&urls[0])).await?, 1);
    assert_eq!(api.run_once(fetch(&urls[1])).await?, 2);
    assert_eq!(tokio::spawn(api.run(|_| fetch("/"))).await??, 0);
});

spawned!(limiter_maps, |fetch, urls| {
    assert_eq!(limiter().map(&urls, |url, _| fetch(url)).await.len(), 3);
});

spawned!(limiter_options, |fetch, urls| {
    let mut retries = 0;
    let sizes = limiter()
        .map([&urls[0], "bad"], |url, _| fetch(url))
        .priority(9)
        .weight(3)
        .cost(1)
        .retry_if(|error| error.job().is_none_or(|e| e.to_string().contains("slash")))
        .retry_after(|_| Some(SECOND))
        .on_retry(|_, _, _| retries += 1)
        .await;
    assert!(matches!(sizes[..], [Ok(1), Err(anysem::Error::Job(_))]));
    assert_eq!(retries, 3);
});

spawned!(limiter_streams, |fetch, urls| {
    let mut sizes = limiter().stream_unordered(stream::iter(&urls), |url, _| fetch(url));
    assert_eq!(sizes.try_next().await?, Some(1));
});

spawned!(retry_alone, |fetch, urls| {
    assert_eq!(retry(Tokio, Retry::new(), |_| fetch(&urls[0])).await?, 1);
});

spawned!(retry_hooks, |fetch, urls| {
    let attempts = retry(&Tokio, Retry::new(), |_| fetch(&urls[0]));
    let attempts = attempts.retry_if(|error| error.to_string().contains("slash"));
    assert_eq!(timeout(&Tokio, SECOND, attempts).await??, 1);
});

spawned!(nested, |fetch, urls| {
    let (hosts, api, pool) = (KeyedPool::new(1), limiter(), Pool::new(9));
    let sizes = pool.try_map(&urls, |url| hosts.run(&url[..1], api.run(|_| fetch(url))));
    assert_eq!(sizes.await?, [1, 2, 3]);
});

spawned!(queues, |fetch, urls| {
    let (sender, mut receiver) = channel::bounded(2);
    sender.send(urls[0].as_str()).await.unwrap();
    let url = receiver.next().await.ok_or("closed")?;
    assert_eq!(SerialQueue::new().enqueue(fetch(url)).await?, 1);
});
