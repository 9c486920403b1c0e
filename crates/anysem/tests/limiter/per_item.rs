//! Maps and streams whose items have options of their own.

use std::cell::Cell;

use anysem::{Error, KeyLimits, Rate, Retry};
use anysem_testkit::{ms, secs};
use futures_util::future::join;
use futures_util::{FutureExt, StreamExt, stream};

use crate::support::{Jobs, STEADY, assert_limiter_free, assert_panics, waiting};

/// So many pages of each host, host after host.
fn grouped(hosts: u64, pages: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..hosts).flat_map(move |host| (0..pages).map(move |page| (host, page)))
}

#[test]
fn a_map_that_is_grouped_by_host_keeps_every_host_busy_and_its_output_in_order() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(20).rate_per_key(Rate::per_second(1));
    let limiter = limiter.queue_timeout(secs(2)).max_queue(0).build();
    let fetch = |(host, page), _| jobs.ok(host * 2000 + page, 100);
    let map = limiter
        .map(grouped(10, 2000), fetch)
        .per_item(|url, options| options.key(url.0));
    assert!(executor.block_on(map).into_iter().eq((0..20_000).map(Ok)));
    assert_eq!(jobs.now(), 1_999_100);
    assert!(jobs.starts().iter().all(|(id, at)| *at == id % 2000 * 1000));
    assert_limiter_free(&limiter, 20);
}

#[test]
fn thousands_of_hosts_neither_fill_the_queue_nor_time_out_in_it() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(20).rate_per_key(Rate::per_second(1));
    let limiter = limiter.queue_timeout(secs(3)).build();
    let most_queued = Cell::new(0);
    let fetch = |(host, _), _| {
        most_queued.set(most_queued.get().max(limiter.queued()));
        jobs.ok(host, 100)
    };
    let map = limiter
        .map(grouped(3000, 3), fetch)
        .per_item(|url, options| options.key(url.0));
    assert!(executor.block_on(map).iter().all(Result::is_ok));
    assert!(
        jobs.now() <= 9000 / 20 * 100 + 2000 && most_queued.get() <= 100,
        "{most_queued:?}"
    );
}

#[test]
fn hundreds_of_slow_hosts_do_not_hide_a_fast_one() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1000).build();
    let [slow, fast] =
        [Rate::per_minute(1), Rate::per_second(1)].map(|it| KeyLimits::new().rate(it));
    let map = limiter.map(grouped(500, 5), |(host, _), _| jobs.ok(host, 10));
    executor.block_on(map.per_item(|url, it| {
        it.key(url.0)
            .key_limits(if url.0 == 499 { &fast } else { &slow })
    }));
    let of_fast = jobs
        .starts()
        .into_iter()
        .filter(|it| it.0 == 499)
        .map(|it| it.1);
    assert!(of_fast.eq([0, 1000, 2000, 3000, 4000]));
}

#[test]
fn a_dead_host_is_not_drawn_into_back_off_and_stops_no_other() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(8).retry(Retry::new()).build();
    let most_backing_off = Cell::new(0);
    let fetch = |(host, _), _| {
        most_backing_off.set(most_backing_off.get().max(limiter.stats().backing_off));
        jobs.job(host, 10)
            .map(|host| if host == 0 { Err(()) } else { Ok(jobs.now()) })
    };
    let outcomes = executor.block_on(
        limiter
            .map(grouped(2, 400), fetch)
            .per_item(|url, it| it.key(url.0)),
    );
    assert!(outcomes[400..].iter().all(|it| it.is_ok_and(|at| at < 700)));
    assert!(most_backing_off.get() <= 32 + 8);
}

#[test]
fn each_item_starts_from_the_options_of_all_and_is_asked_once() {
    let (executor, jobs) = Jobs::new();
    let limiter = jobs
        .limiter()
        .quota("tokens", Rate::per_minute(100).unpaced());
    let limiter = limiter.limit(1).retry(STEADY.retries(1)).build();
    let mut asked = 0;
    let map = limiter
        .map([5, 10, 101, 20], |tokens, _| jobs.ok(tokens, tokens))
        .per_item(|tokens, options| {
            asked += 1;
            options
                .charge("tokens", *tokens as u32)
                .priority((*tokens == 20).into())
        });
    let outcomes = executor.block_on(map.attempt_timeout(ms(15)));
    assert_eq!(
        outcomes,
        [Ok(5), Ok(10), Err(Error::TooCostly), Err(Error::TimedOut)]
    );
    assert_eq!((asked, jobs.order()), (4, vec![5, 20, 10, 20]));
    assert_eq!(limiter.stats().available("tokens"), Some(45));
}

#[test]
fn a_stream_reads_ahead_as_far_as_it_says_and_counts_those_items_as_pulled() {
    for (read_ahead, expected) in [(None, 1024), (Some(5), 5)] {
        let (executor, jobs) = Jobs::new();
        let limiter = jobs.limiter().limit(1).build();
        let pulled = Cell::new(0);
        let source = stream::iter(0..2000).inspect(|_| pulled.set(pulled.get() + 1));
        let mut replies = limiter
            .stream_unordered(source, |id, _| jobs.ok(id, 10))
            .per_item(|id, it| it.key(id % 2));
        if let Some(items) = read_ahead {
            replies = replies.read_ahead(items);
        }
        let clear = jobs.at(5).map(|()| {
            limiter.clear();
            pulled.get()
        });
        let (replies, pulled_then) = executor.block_on(join(replies.collect::<Vec<_>>(), clear));
        assert_eq!(pulled_then, 1 + expected);
        assert_eq!(
            replies
                .iter()
                .filter(|it| **it == Err(Error::Cleared))
                .count(),
            expected
        );
    }
}

#[test]
fn an_endless_input_yields_and_a_drop_leaves_the_limiter_idle() {
    let (_, jobs) = Jobs::new();
    let limiter = jobs.limiter().limit(1).build();
    let map = || {
        limiter
            .map(0.., |id, _| jobs.ok(id, 10))
            .per_item(|id, it| it.key(id % 100))
    };
    drop(waiting(map()));
    assert_panics("`read_ahead`", || map().read_ahead(0));
    assert_limiter_free(&limiter, 1);
}
