//! A limiter's map and stream.

use std::cell::Cell;

use anysem::{Error, Limiter};
use anysem_testkit::ms;
use futures_util::FutureExt;
use futures_util::future::join;
use futures_util::stream::{self, StreamExt};

use crate::support::{Jobs, STEADY, assert_limiter_free};

#[test]
fn options_apply_to_every_item_and_outcomes_keep_input_order() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(4).retry(STEADY).build();
    let mut retried = Vec::new();
    let map = limiter
        .map(&[503, 404, 200], |&status, attempt| match status {
            200 => jobs.ok(status, 10).left_future(),
            503 if attempt > 0 => jobs.ok(status, 10).left_future(),
            _ => jobs.err(status, 10).right_future(),
        })
        .priority(9)
        .weight(3)
        .cost(1)
        .retry_if(|error| error.job() != Some(&404))
        .retry_after(|_| Some(ms(500)))
        .on_retry(|error, _, _| retried.push(*error));
    let outcomes = executor.block_on(map);
    assert_eq!(outcomes, [Ok(503), Err(Error::Job(404)), Ok(200)]);
    assert_eq!(jobs.starts(), [(503, 0), (404, 10), (200, 20), (503, 510)]);
    assert_eq!(retried, [Error::Job(503)]);
    assert_limiter_free(&limiter, 4);
}

#[test]
fn a_map_ignores_max_queue_and_times_each_item_from_its_pull() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).max_queue(0);
    let limiter = limiter.queue_timeout(ms(15)).build();
    let map = limiter.map([10, 10, 10, 20, 1, 2], |t, _| jobs.ok(t, t));
    let expected = [
        Ok(10),
        Ok(10),
        Ok(10),
        Ok(20),
        Err(Error::QueueTimedOut),
        Ok(2),
    ];
    assert_eq!(executor.block_on(map), expected);
}

#[test]
fn few_of_ten_thousand_items_back_off_at_once_when_the_server_is_down() {
    for (limit, most_unfinished) in [(1, 34), (100, 201), (anysem::Pool::MAX_LIMIT, 1024)] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(limit).retry(STEADY.retries(1)).build();
        let (unfinished, peak) = (Cell::new(0), Cell::new(0));
        let items = (0..10_000).inspect(|_| {
            unfinished.set(unfinished.get() + 1);
            peak.set(peak.get().max(unfinished.get()));
        });
        let outcomes = executor.block_on(limiter.map(items, |id, attempt| {
            unfinished.set(unfinished.get() - attempt);
            jobs.err(id, u64::from(limit <= 100))
        }));
        assert!(
            outcomes
                .into_iter()
                .eq((0..10_000).map(Error::Job).map(Err))
        );
        assert!((32..=most_unfinished).contains(&peak.get()), "{peak:?}");
    }
}

#[test]
fn clear_and_close_mark_the_rest_of_a_map() {
    let clear: fn(&Limiter) = Limiter::clear;
    for (stop, mark) in [(clear, Error::Cleared), (Limiter::close, Error::Closed)] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(2).build();
        let map = limiter.map(0..1000, |id, _| jobs.ok(id, 10));
        let (outcomes, ()) = executor.block_on(join(map, async {
            jobs.at(15).await;
            stop(&limiter);
        }));
        assert_eq!(outcomes[..4], [Ok(0), Ok(1), Ok(2), Ok(3)]);
        assert_eq!(outcomes[4..], [Err(mark); 996]);
    }
}

#[test]
fn a_stream_yields_outcomes_as_they_end_and_goes_on_after_a_clear() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(2).build();
    let source = stream::iter([50, 10, 11, 12, 13, 14]);
    let outcomes = limiter.stream_unordered(source, |t, _| jobs.ok(t, t));
    let (outcomes, ()) = executor.block_on(join(outcomes.collect::<Vec<_>>(), async {
        jobs.at(5).await;
        limiter.clear();
        jobs.at(25).await;
        limiter.close();
    }));
    let (cleared, closed) = (Err(Error::Cleared), Err(Error::Closed));
    assert_eq!(outcomes, [cleared, Ok(10), Ok(12), closed, Ok(13), Ok(50)]);
}

#[test]
fn items_that_back_off_leave_their_slots_to_the_rest_of_a_stream() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).retry(STEADY.retries(1)).build();
    let outcomes = limiter.stream_unordered(stream::iter(0..3), |id, _| jobs.err(id, 10));
    assert_eq!(executor.block_on(outcomes.count()), 3);
    assert_eq!(jobs.times(), [0, 10, 20, 110, 120, 130]);
}
