use std::future::{pending, ready};
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use anysem::{Breaker, Limiter, Retry, Timer, retry, timeout};
use anysem_testkit::{Executor, ms};

#[derive(Default)]
struct Log(Mutex<Vec<u8>>);

impl Write for &Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn log_of(work: impl FnOnce()) -> String {
    let log = Arc::new(Log::default());
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .without_time()
        .with_ansi(false)
        .with_writer(Arc::clone(&log));
    tracing::subscriber::with_default(subscriber.finish(), work);
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

#[test]
fn retries_timeouts_and_refusals_are_events_and_successes_are_not() {
    let executor = Executor::new();
    let policy = Retry::new().retries(1).jitter(0.0);
    let limiter = Limiter::builder(executor.clock()).limit(1);
    let limiter = limiter.attempt_timeout(ms(5)).retry(policy).build();
    let succeed = |_| ready(Ok::<(), ()>(()));
    let log = log_of(|| {
        executor.block_on(async {
            assert!(limiter.run(succeed).await.is_ok());
            assert!(limiter.run(|_| pending::<Result<(), ()>>()).await.is_err());
            assert!(limiter.run(succeed).weight(2).await.is_err());
            let stuck = |_| timeout(executor.clock(), ms(7), pending::<()>());
            assert!(retry(executor.clock(), policy, stuck).await.is_err());
        });
    });
    let expected = [
        "DEBUG anysem: timed out limit=5ms",
        "DEBUG anysem: retrying attempt=0 delay=1s",
        "DEBUG anysem: timed out limit=5ms",
        "DEBUG anysem: refused reason=TooHeavy attempt=0",
        "DEBUG anysem: timed out limit=7ms",
        "DEBUG anysem: retrying attempt=0 delay=1s",
        "DEBUG anysem: timed out limit=7ms",
    ];
    assert_eq!(Vec::from_iter(log.lines()), expected);
}

#[test]
fn each_change_of_an_adaptive_limit_is_an_event() {
    let executor = Executor::new();
    let limiter = Limiter::builder(executor.clock()).adaptive_limit(1..=4);
    let limiter = limiter.attempt_timeout(ms(5)).build();
    let succeed = |_, _| async {
        executor.clock().sleep(ms(1)).await;
        Ok::<(), ()>(())
    };
    let log = log_of(|| {
        executor.block_on(async {
            limiter.map(0..200, succeed).await;
            // Or a single timeout would pass as a stray.
            limiter.set_limit(4);
            assert!(limiter.run(|_| pending::<Result<(), ()>>()).await.is_err());
            limiter.set_limit(100);
            limiter.set_limit(4);
        });
    });
    let expected = [
        "DEBUG anysem: limit changed from=1 to=2",
        "DEBUG anysem: limit changed from=2 to=3",
        "DEBUG anysem: limit changed from=3 to=4",
        "DEBUG anysem: timed out limit=5ms",
        "DEBUG anysem: limit changed from=4 to=2",
        "DEBUG anysem: limit changed from=2 to=4",
    ];
    assert_eq!(Vec::from_iter(log.lines()), expected);
}

#[test]
fn a_breaker_that_opens_or_closes_is_an_event() {
    let executor = Executor::new();
    let breaker = Breaker::hold(ms(5000)).opens_at(1, 1);
    let limiter = Limiter::builder(executor.clock()).breaker(breaker).build();
    let log = log_of(|| {
        executor.block_on(limiter.map([Err(()), Err(()), Ok(())], |outcome, _| ready(outcome)));
    });
    let expected = [
        "DEBUG anysem: breaker changed is_open=true",
        "DEBUG anysem: breaker changed is_open=false",
    ];
    assert_eq!(Vec::from_iter(log.lines()), expected);
}
