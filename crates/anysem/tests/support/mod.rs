//! Helpers for the tests of `Pool` and of `Limiter`.
#![allow(dead_code, reason = "each test program uses a part")]

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use anysem::limiter::Builder;
use anysem::{Limiter, Pool, Retry, Timer};
use anysem_testkit::{Clock, Executor, ms};
use futures_util::FutureExt;

pub(crate) type Outcome = Result<u64, u64>;

/// Three retries, 100 ms apart.
pub(crate) const STEADY: Retry = Retry::new().first_delay(ms(100)).factor(1.0).jitter(0.0);

/// Runs timed jobs, and records when each started and how many ran at once.
#[derive(Clone)]
pub(crate) struct Jobs {
    pub(crate) clock: Clock,
    pub(crate) gauge: Arc<Gauge>,
    starts: Arc<Mutex<Vec<(u64, u64)>>>,
}

impl Jobs {
    pub(crate) fn new() -> (Executor, Self) {
        let executor = Executor::new();
        let jobs = Self {
            clock: executor.clock(),
            gauge: Arc::default(),
            starts: Arc::default(),
        };
        (executor, jobs)
    }

    /// Takes `millis` from its first poll, and returns `id`.
    pub(crate) fn job(&self, id: u64, millis: u64) -> impl Future<Output = u64> + use<> {
        let jobs = self.clone();
        async move {
            let _running = jobs.gauge.enter();
            jobs.starts.lock().unwrap().push((id, jobs.now()));
            jobs.clock.sleep(ms(millis)).await;
            id
        }
    }

    /// A [`job`](Self::job) that succeeds.
    pub(crate) fn ok(&self, id: u64, millis: u64) -> impl Future<Output = Outcome> + use<> {
        self.job(id, millis).map(Ok)
    }

    /// A [`job`](Self::job) that fails with its `id`.
    pub(crate) fn err(&self, id: u64, millis: u64) -> impl Future<Output = Outcome> + use<> {
        self.job(id, millis).map(Err)
    }

    pub(crate) fn limiter(&self) -> Builder {
        Limiter::builder(self.clock.clone())
    }

    pub(crate) async fn at(&self, millis: u64) {
        self.clock.sleep(ms(millis - self.now())).await;
    }

    pub(crate) fn now(&self) -> u64 {
        self.clock.now().as_millis() as u64
    }

    /// Each start as its id and time, in the order they happened.
    pub(crate) fn starts(&self) -> Vec<(u64, u64)> {
        self.starts.lock().unwrap().clone()
    }

    pub(crate) fn times(&self) -> Vec<u64> {
        self.starts().into_iter().map(|(_, at)| at).collect()
    }

    pub(crate) fn order(&self) -> Vec<u64> {
        self.starts().into_iter().map(|(id, _)| id).collect()
    }
}

#[derive(Default)]
pub(crate) struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

pub(crate) struct Entered<'a>(&'a Gauge);

impl Gauge {
    pub(crate) fn enter(&self) -> Entered<'_> {
        self.peak
            .fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
        Entered(self)
    }

    pub(crate) fn now(&self) -> usize {
        self.now.load(SeqCst)
    }

    pub(crate) fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.0.now.fetch_sub(1, SeqCst);
    }
}

/// Runs `check` for so many seeds, or as many as `SEEDS` says, or only for that of `SEED`.
pub(crate) fn for_each_seed(seeds: u64, check: impl Fn(u64)) {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|it| it.parse::<u64>().unwrap())
    };
    let all = 0..number("SEEDS").unwrap_or(seeds);
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| check(seed))).is_err();
    let seeds = number("SEED").map_or(all, |seed| seed..seed + 1);
    let failed = Vec::from_iter(seeds.filter(fails).take(10));
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

pub(crate) fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// Polls `future` once, expects it to wait, and returns it.
#[track_caller]
pub(crate) fn waiting<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(poll_once(&mut future).is_pending(), "it did not wait");
    future
}

pub(crate) async fn yield_once() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Checks that the pool is idle and has exactly `slots` to give.
#[track_caller]
pub(crate) fn assert_all_free(pool: &Pool, slots: usize) {
    assert_eq!((pool.running(), pool.queued()), (0, 0));
    assert!(poll_once(&mut Box::pin(pool.wait_idle())).is_ready());
    let taken: Vec<_> = std::iter::from_fn(|| pool.try_acquire()).collect();
    assert_eq!(taken.len(), slots);
}

/// The same for a limiter, whose rate is left out of it.
#[track_caller]
pub(crate) fn assert_limiter_free(limiter: &Limiter, slots: usize) {
    assert_eq!((limiter.running(), limiter.queued()), (0, 0));
    assert!(limiter.wait_idle().now_or_never().is_some());
    let take = || limiter.acquire().cost(0).now_or_never()?.ok();
    let taken: Vec<_> = std::iter::from_fn(take).collect();
    assert_eq!(taken.len(), slots);
}

#[track_caller]
pub(crate) fn assert_panics<T>(naming: &str, work: impl FnOnce() -> T) {
    let panic = catch_unwind(AssertUnwindSafe(work))
        .err()
        .expect("it did not panic");
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap();
    assert!(text.contains(naming), "{text:?} does not name {naming:?}");
}
