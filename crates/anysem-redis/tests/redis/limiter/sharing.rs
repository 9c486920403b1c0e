//! Slots, quotas and pauses, shared by clients that never renew: only wake-ups move them.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use anysem::KeyLimits;
use futures_util::future::join_all;

use super::*;
use crate::support::proxy::{Fault, Proxy};

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn one_process_gets_the_whole_limit_and_hands_it_over() {
    let server = Server::start();
    let [first, second] = pair(&server, |it| it.limit(3)).await;
    let mut slots = join_all([(); 3].map(|()| slot(&first))).await;
    let mut heavy = pin!(second.acquire().weight(2));
    assert!(waits(&mut heavy).await);
    slots.pop();
    assert!(waits(&mut heavy).await);
    slots.pop();
    let _held = soon(heavy).await.unwrap();
    assert!(waits(first.acquire()).await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_busy_process_starves_no_other() {
    for bound in [
        |it: Builder| it.limit(1),
        |it: Builder| it.limit_per_key(2),
        |it: Builder| it.rate(Rate::per_second(50)),
        |it: Builder| it.rate(Rate::per(5, Duration::from_millis(100)).unpaced()),
    ] {
        let server = Server::start();
        let [busy, quiet] = pair(&server, bound).await;
        let work = async |_, _| {
            tokio::time::sleep(Duration::from_millis(5)).await;
            Ok::<_, ()>(())
        };
        let calls = async {
            until(async || busy.stats().totals.succeeded > 5).await;
            for _ in 0..5 {
                slot(&quiet).await;
            }
        };
        tokio::select! {
            _ = busy.map(0.., work) => unreachable!(),
            () = calls => {}
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_pace_holds_for_both_together() {
    let server = Server::start();
    let limiters = pair(&server, |it| it.rate(Rate::per_second(100).burst(5))).await;
    let start = Instant::now();
    join_all((0..55).map(|job| slot(&limiters[job % 2]))).await;
    assert!(start.elapsed() >= Duration::from_millis(500));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn refunds_debts_and_a_servers_count_reach_the_other_process() {
    let server = Server::start();
    let [first, second] = pair(&server, |it| it.quota("tokens", hourly(100))).await;
    let estimate = first.acquire().charge("tokens", 80).await.unwrap();
    let mut next = pin!(second.acquire().charge("tokens", 50));
    assert!(waits(&mut next).await);
    estimate.feedback(|it| it.used("tokens", 20));
    drop(estimate);
    soon(next)
        .await
        .unwrap()
        .feedback(|it| it.used("tokens", 60));
    until(async || available(&first, "tokens").await == 20).await;

    slot(&first)
        .await
        .feedback(|it| it.remaining("tokens", 2, HOUR));
    until(async || available(&second, "tokens").await == 2).await;
    assert!(waits(second.acquire().charge("tokens", 3)).await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_grant_that_is_not_used_goes_back_with_its_tokens() {
    let server = Server::start();
    let [first, second] = pair(&server, |it| it.limit(1).rate(hourly(1))).await;
    let mut forgotten = pin!(first.acquire());
    assert!(futures_util::FutureExt::now_or_never(&mut forgotten).is_none());
    tokio::time::sleep(Duration::from_millis(50)).await;
    slot(&second).await;
    assert_eq!(first.stats().totals.attempts, 0);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn pauses_hold_the_other_process() {
    let server = Server::start();
    let [first, second] = pair(&server, |it| it.limit(5)).await;
    first.pause_for(HOUR);
    until(async || second.stats().is_paused).await;
    let mut held = pin!(second.acquire());
    assert!(waits(&mut held).await);
    first.cancel_pause_for();
    soon(held).await.unwrap();

    first.pause_key_for("paused", Duration::MAX);
    let banned = first.acquire().key("banned").await.unwrap();
    banned.feedback(|it| it.throttled(Duration::from_secs(100)));
    drop(banned);
    // The server has heard of both by the time of this grant.
    slot(&first).await;
    for key in ["paused", "banned"] {
        assert!(waits(second.acquire().key(key)).await);
    }
    soon(second.acquire().key("other")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_key_has_one_limit_and_one_history_through_a_change_of_plan() {
    let server = Server::start();
    let [first, second] = pair(&server, |it| it).await;
    let plan = |tokens, period| {
        let rate = Rate::per(tokens, period).unpaced();
        KeyLimits::new().limit(1).quota("calls", rate)
    };
    let (free, pro) = (plan(2, HOUR), plan(3, 2 * HOUR));
    let call = async |limiter: &Limiter, plan| limiter.acquire().key(7_u64).key_limits(plan).await;
    let held = call(&first, &free).await.unwrap();
    let mut next = pin!(call(&second, &free));
    assert!(waits(&mut next).await);
    drop(held);
    soon(next).await.unwrap();
    assert!(waits(call(&first, &free)).await);
    soon(call(&second, &pro)).await.unwrap();
    assert!(waits(call(&first, &pro)).await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_keys_slot_stays_taken_for_many_leases() {
    let server = Server::start();
    let holder = join(&server.url, SHORT, settings().limit_per_key(1)).await;
    let other = join(&server.url, SHORT, settings().limit_per_key(1)).await;
    let _held = holder.acquire().key("k").await.unwrap();
    tokio::time::sleep(SHORT * 5 / 2).await;
    assert!(waits(other.acquire().key("k")).await);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn idle_keys_cost_no_call_and_leave_the_server_by_themselves() {
    const KEYS: u32 = 3000;
    let server = Server::start();
    let per_key = Rate::per(1, Duration::from_secs(4)).unpaced();
    let limiter = join(&server.url, ENDLESS, settings().rate_per_key(per_key)).await;
    let jobs = limiter.map(0..KEYS, async |_, _| Ok::<_, ()>(()));
    let outcomes = jobs.per_item(|key, options| options.key(key)).await;
    assert!(outcomes.iter().all(Result::is_ok));
    let ledgers = || server.query::<Vec<String>>(&["KEYS", &format!("{STATE}:key:*")]);
    assert!(!ledgers().is_empty());
    let calls = server.calls("time");
    assert!(calls < u64::from(KEYS), "{calls}");

    until(async || ledgers().is_empty()).await;
    // The last jobs' ends may not have been sent when the calls were counted.
    assert!(server.calls("time") <= calls + 4);
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_message_that_is_repeated_or_late_counts_once() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let bounds = || settings().limit(1).quota("tokens", hourly(100));
    let client = builder(ENDLESS).timeout(Duration::from_secs(4));
    let client = retry(async || client.clone().connect(&proxy.url).await).await;
    let limiter = client.unwrap().limiter("l", bounds()).await.unwrap();
    let other = join(&server.url, ENDLESS, bounds()).await;
    for (fault, left) in [(Fault::CloseAtReply, 90), (Fault::DelayCall, 80)] {
        proxy.set(fault);
        soon(limiter.acquire().charge("tokens", 10)).await.unwrap();
        if fault == Fault::DelayCall {
            proxy.deliver_delayed_call().await;
        }
        assert_eq!(available(&other, "tokens").await, left);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server: run .ci/redis"]
async fn weights_keys_and_cancelled_jobs_keep_the_limit_and_leave_it_whole() {
    let server = Server::start();
    let bounds = |it: Builder| it.limit(6).limit_per_key(4).rate(Rate::per_second(5000));
    let (limiters, in_use) = (pair(&server, bounds).await, Arc::new(AtomicUsize::new(0)));
    let callers = (0..12).map(|caller| {
        let (limiter, in_use) = (limiters[caller % 2].clone(), in_use.clone());
        tokio::spawn(async move {
            for turn in caller..caller + 40 {
                let weight = 1 + turn % 3;
                let patience = Duration::from_millis([2, 30_000][(turn % 5).min(1)]);
                let ask = limiter.acquire().weight(weight).key(turn % 4);
                if let Ok(_slot) = ask.queue_timeout(patience).await {
                    assert!(in_use.fetch_add(weight, SeqCst) + weight <= 6);
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    in_use.fetch_sub(weight, SeqCst);
                } else {
                    assert_eq!(turn % 5, 0, "a patient job never started");
                }
            }
        })
    });
    futures_util::future::try_join_all(callers).await.unwrap();
    let halves = [0, 1].map(|key| limiters[0].acquire().weight(3).key(key));
    assert!(soon(join_all(halves)).await.iter().all(Result::is_ok));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn close_ends_a_waiting_job_and_shutdown_returns_the_slots() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let leaving = client.limiter("l", settings().limit(1)).await.unwrap();
    let [closing, staying] = pair(&server, |it| it.limit(1)).await;
    let job = endless_job(&leaving).await;
    let mut waiting = pin!(closing.acquire());
    assert!(waits(&mut waiting).await);
    closing.close();
    assert!(matches!(soon(waiting).await, Err(Error::Closed)));

    soon(client.shutdown()).await.unwrap();
    assert_eq!(soon(job).await.unwrap(), Err(Error::LeaseLost));
    assert!(matches!(leaving.acquire().await, Err(Error::Closed)));
    slot(&staying).await;
    assert!(client.limiter("l", settings().limit(1)).await.is_err());
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn shutdown_hands_over_a_keys_slot_and_waits_for_no_opening() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let bounds = || settings().limit_per_key(1);
    let leaving = client.limiter("l", bounds()).await.unwrap();
    let staying = join(&server.url, ENDLESS, bounds()).await;
    let _held = leaving.acquire().key("k").await.unwrap();
    let mut next = pin!(staying.acquire().key("k"));
    assert!(waits(&mut next).await);
    let mut opening = pin!(client.limiter("other", bounds()));
    assert!(futures_util::FutureExt::now_or_never(&mut opening).is_none());

    soon(client.shutdown()).await.unwrap();
    soon(next).await.unwrap();
}
