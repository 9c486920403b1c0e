//! Opening a name, changing its limits, and what is stored.

use anysem_redis::ErrorKind;

use super::*;

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn other_limits_are_refused_but_not_another_order() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let (a, b) = (hourly(5), Rate::per_second(2));
    let open = join(
        &server.url,
        ENDLESS,
        settings().limit(4).quota("a", a).quota("b", b),
    )
    .await;
    // The server has heard of this by the time of the grant.
    open.set_quota("a", a);
    slot(&open).await;
    let reordered = settings().quota("b", b).quota("a", a).limit(4);
    client.limiter("l", reordered).await.unwrap();

    let error = client.limiter("l", settings().rate(b)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_eq!(
        error.to_string(),
        "\"l\" is in use with a limit of 4, \"b\" at a rate of 2 in 1 s (burst 1), \"a\" at a rate \
         of 5 in 3600 s (unpaced), but was opened with no limit, \"rate\" at a rate of 2 in 1 s (burst 1)"
    );
    let error = client.limiter("", settings()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    client.shutdown().await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn limits_change_while_the_fleet_runs_and_history_stays() {
    let server = Server::start();
    let client = connect(&server.url, ENDLESS).await;
    let bounds = |limit, tokens| settings().limit(limit).quota("tokens", hourly(tokens));
    let old = join(&server.url, ENDLESS, bounds(1, 100)).await;
    old.acquire().charge("tokens", 30).await.unwrap();

    let new = client.replace_limiter("l", bounds(2, 50)).await.unwrap();
    until(async || old.limit() == 2).await;
    assert_eq!(available(&old, "tokens").await, 20);

    new.set_limit(3);
    new.set_quota("tokens", Rate::per(40, 2 * HOUR).unpaced());
    until(async || old.limit() == 3 && available(&old, "tokens").await == 10).await;
    let late = client.adopt_limiter("l", bounds(1, 100)).await.unwrap();
    assert_eq!((late.limit(), available(&late, "tokens").await), (3, 10));
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn any_text_is_a_name() {
    let server = Server::start();
    let names = ["", "slots", "a 1 2 3", "é|{%}\n", "'); return 1 --"];
    let bounds = || {
        names
            .iter()
            .fold(settings(), |it, name| it.quota(name, hourly(9)))
    };
    let client = builder(ENDLESS).connect(&server.url).await.unwrap();
    let first = client.limiter("{a} |b", bounds()).await.unwrap();
    let second = client.limiter("{a} |b", bounds()).await.unwrap();
    let charges = names.iter().zip(1..);
    let ask = charges.clone().fold(first.acquire(), |it, (name, tokens)| {
        it.charge(name, tokens)
    });
    ask.await.unwrap();
    slot(&second).await;
    for (name, tokens) in charges {
        assert_eq!(second.stats().available(name), Some(8 - u64::from(tokens)));
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn the_keys_carry_a_version_and_expire() {
    let server = Server::start();
    let limiter = join(&server.url, SHORT, settings().limit(2).limit_per_key(1)).await;
    let held = limiter.acquire().key("k").await.unwrap();
    let stored = |field| server.query::<String>(&["HGET", STATE, field]);
    assert_eq!([stored("version"), stored("setting")], ["limiter-1", "2"]);
    let keys: Vec<String> = server.query(&["KEYS", "*"]);
    assert_eq!(keys.len(), 3);
    assert!(
        keys.iter()
            .all(|key| server.query::<i64>(&["PTTL", key]) > 0)
    );
    drop((held, limiter));
    until(async || server.query::<u32>(&["DBSIZE"]) == 0).await;

    server.run(&format!("HSET {STATE} version limiter-2"));
    let client = connect(&server.url, ENDLESS).await;
    let error = client.limiter("l", settings()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownLayout);
    assert_eq!(server.query::<u32>(&["HLEN", STATE]), 1);
}
