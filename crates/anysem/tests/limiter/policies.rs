//! Where the policies meet each other, the keys and the order of the queue.

use anysem::{Breaker, KeyLimits, Rate};
use anysem_testkit::secs;
use futures_util::FutureExt;

use crate::support::{Jobs, poll_once, waiting};

#[test]
fn the_only_token_or_probe_is_offered_once_and_an_urgent_job_takes_it_over() {
    let (executor, jobs) = Jobs::new();
    let breaker = Breaker::hold(secs(600)).opens_at(1, 1);
    for builder in [
        jobs.limiter().rate(Rate::per_second(1)),
        jobs.limiter().breaker(breaker),
    ] {
        let limiter = builder.build();
        executor
            .block_on(limiter.run_once(jobs.err(0, 0)))
            .unwrap_err();
        limiter.pause();
        let [first, second] = [(); 2].map(|()| waiting(limiter.acquire()));
        jobs.clock.advance(secs(5));
        limiter.resume();
        assert!(second.now_or_never().is_none());
        let urgent = limiter.acquire().priority(1).now_or_never();
        assert!(matches!(urgent, Some(Ok(_))) && first.now_or_never().is_none());
    }
}

#[test]
fn a_servers_count_lowers_only_its_own_quota_and_the_keys_before_the_limiters() {
    let (executor, jobs) = Jobs::new();
    let rate = Rate::per_minute(10).unpaced();
    let builder = jobs.limiter().quota("requests", rate).quota("tokens", rate);
    let limiter = builder.build();
    let plan = KeyLimits::new().quota("tokens", rate);
    let call = || limiter.acquire().key(1).key_limits(&plan);
    let slot = executor.block_on(call()).unwrap();
    slot.feedback(|it| it.remaining("tokens", 0, secs(5)));
    drop(slot);
    let left = ["requests", "tokens"].map(|name| limiter.stats().available(name));
    assert_eq!(left, [Some(9); 2]);
    drop(executor.block_on(call()));
    assert_eq!(jobs.now(), 5000);
}

#[test]
fn no_slot_is_kept_for_a_key_that_its_last_job_left_in_debt_or_broken() {
    for outcome in [Ok(0), Err(0)] {
        let (_, jobs) = Jobs::new();
        let builder = jobs
            .limiter()
            .limit(1)
            .rate_per_key(Rate::per_minute(10).unpaced());
        let limiter = builder
            .breaker(Breaker::hold(secs(600)).opens_at(1, 1))
            .build();
        let last = limiter
            .run_once(jobs.at(10).map(|()| outcome))
            .key(1)
            .priority(1);
        let mut last = Box::pin(last.feedback(|ended, it| {
            if ended.is_ok() {
                it.used("rate", 10);
            }
        }));
        assert!(poll_once(&mut last).is_pending());
        let _next = waiting(limiter.acquire().key(1).priority(1));
        let of_other_key = waiting(limiter.acquire().key(2));
        jobs.clock.advance(secs(1));
        assert!(poll_once(&mut last).is_ready());
        assert!(
            matches!(of_other_key.now_or_never(), Some(Ok(_))),
            "{outcome:?}"
        );
    }
}
