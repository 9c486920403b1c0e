use std::collections::HashSet;
use std::error::Error;
use std::future::ready;
use std::pin::pin;
use std::time::Duration;

use anysem::{Retry, Spawn, Timer, retry, timeout};
use anysem_testkit::{Clock, CountingWaker, Executor, ms, secs};

const EXACT: Retry = Retry::new().jitter(0.0);

/// The waits of a job that always fails, while the server asks for `hint`.
fn waits_with_hint(policy: Retry, hint: Option<Duration>) -> Vec<Duration> {
    let executor = Executor::new();
    let mut waits = Vec::new();
    let last_attempt = executor.block_on(
        retry(executor.clock(), policy, |attempt| {
            ready(Err::<(), _>(attempt))
        })
        .retry_after(|_| hint)
        .on_retry(|error, attempt, wait| {
            assert_eq!((*error, attempt as usize), (attempt, waits.len()));
            waits.push(wait);
        }),
    );
    assert_eq!(last_attempt, Err(waits.len() as u32));
    assert_eq!(executor.clock().now(), waits.iter().sum());
    waits
}

fn waits(policy: Retry) -> Vec<Duration> {
    waits_with_hint(policy, None)
}

#[test]
fn the_default_is_three_doubling_waits_less_up_to_a_fifth() {
    assert_eq!(waits(EXACT), [secs(1), secs(2), secs(4)]);
    for seed in 0..100 {
        for (wait, full) in waits(Retry::new().seed(seed)).into_iter().zip(waits(EXACT)) {
            assert!((full * 4 / 5..=full).contains(&wait), "{wait:?}");
        }
    }
}

#[test]
fn each_setting_counts() {
    let policy = EXACT
        .retries(4)
        .first_delay(ms(100))
        .factor(1.5)
        .max_delay(ms(300));
    assert_eq!(waits(policy), [ms(100), ms(150), ms(225), ms(300)]);
    assert_eq!(waits(EXACT.retries(0)), []);
    assert_eq!(waits(EXACT.retries(1).first_delay(secs(99))), [secs(30)]);
}

#[test]
fn waits_at_the_cap_neither_overflow_nor_bunch_up() {
    // Past 1,024 doublings even an `f64` overflows.
    let waits = waits(Retry::new().retries(1100).seed(1));
    let at_cap = &waits[5..];
    assert!(
        at_cap
            .iter()
            .all(|wait| (secs(24)..=secs(30)).contains(wait))
    );
    for second in 24..30 {
        let share = at_cap.iter().filter(|wait| wait.as_secs() == second);
        assert!(share.count() > at_cap.len() / 10);
    }
}

#[test]
fn no_delay_stays_no_delay_however_often_it_doubles() {
    let policy = Retry::new().retries(1100).first_delay(Duration::ZERO);
    assert_eq!(waits(policy), [Duration::ZERO; 1100]);
}

#[test]
fn only_the_same_seed_gives_the_same_waits() {
    let policy = Retry::new();
    assert_eq!(waits(policy.seed(1)), waits(policy.seed(1)));
    let runs = [policy.seed(1), policy.seed(2), policy, policy].map(waits);
    assert_eq!(HashSet::from(runs).len(), 4);
}

#[test]
fn the_server_is_obeyed_up_to_the_cap() {
    let asking = |hint| waits_with_hint(EXACT, Some(hint));
    assert_eq!(asking(secs(120)), [secs(120); 3]);
    assert_eq!(asking(secs(121)), []);
    assert_eq!(asking(secs(3)), [secs(3), secs(3), secs(4)]);
    assert_eq!(waits_with_hint(Retry::new(), Some(secs(60))), [secs(60); 3]);
    let patient = EXACT.max_delay(secs(300));
    assert_eq!(waits_with_hint(patient, Some(secs(300))), [secs(300); 3]);
}

#[test]
fn a_success_or_a_lasting_error_ends_it() {
    let executor = Executor::new();
    let run = |replies: [Result<u32, u32>; 3]| {
        let job = |attempt| ready(replies[attempt as usize]);
        executor.block_on(retry(executor.clock(), EXACT, job).retry_if(|status| *status >= 500))
    };
    assert_eq!(run([Err(503), Ok(1), Ok(2)]), Ok(1));
    assert_eq!(run([Err(503), Err(404), Ok(2)]), Err(404));
    assert_eq!(executor.clock().now(), secs(2));
}

#[test]
fn the_longest_delay_never_ends() {
    let clock = Clock::new();
    let policy = Retry::new()
        .first_delay(Duration::MAX)
        .max_delay(Duration::MAX);
    let mut job = pin!(retry(clock.clone(), policy, |_| ready(Err::<(), _>(()))));
    assert!(CountingWaker::new().poll(job.as_mut()).is_pending());
    assert_eq!(clock.sleeps_made(), 1);
    assert!(!clock.advance_to_next());
}

#[test]
fn instant_failures_with_no_delay_still_yield() {
    let (clock, waker) = (Clock::new(), CountingWaker::new());
    let policy = EXACT.retries(1000).first_delay(Duration::ZERO);
    let job = pin!(retry(clock.clone(), policy, |_| ready(Err::<(), _>(()))));
    assert!(waker.poll(job).is_pending());
    assert_eq!((clock.sleeps_made(), waker.wakes()), (1, 1));
}

#[test]
fn borrowing_jobs_and_boxed_errors_can_be_spawned() {
    async fn length(text: &str, attempt: u32) -> Result<usize, Box<dyn Error + Send + Sync>> {
        if attempt == 0 {
            Err("not yet".into())
        } else {
            Ok(text.len())
        }
    }
    let executor = Executor::new();
    let clock = executor.clock();
    let task = executor.spawn(async move {
        let text = String::from("hello");
        let job = retry(clock.clone(), EXACT, |attempt| length(&text, attempt));
        timeout(
            clock,
            secs(5),
            job.retry_if(|error| error.to_string() == "not yet"),
        )
        .await
    });
    assert_eq!(executor.block_on(task).unwrap().unwrap(), 5);
}

#[test]
fn nonsense_settings_are_named() {
    for factor in [0.99, -2.0, f64::NAN, f64::INFINITY] {
        crate::assert_panics_naming("factor", || Retry::new().factor(factor));
    }
    for share in [-0.1, 1.1, f64::NAN] {
        crate::assert_panics_naming("jitter", || Retry::new().jitter(share));
    }
}
