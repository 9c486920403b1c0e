//! A server with a free and a paid plan, and the headers that its clients see.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use anysem::tower::LimiterLayer;
use anysem::{KeyLimits, Limiter, Rate};
use anysem_tokio::Tokio;
use axum::extract::Request;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;

use crate::{BoxError, LIMIT, routes};

const HEADERS: [&str; 4] = [
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
    "retry-after",
];

fn plan(slots: usize, an_hour: u32) -> KeyLimits {
    let hourly = Rate::per(an_hour, Duration::from_secs(3600)).unpaced();
    KeyLimits::new().limit(slots).quota("requests", hourly)
}

pub(crate) async fn show() -> Result<(), BoxError> {
    let (free, pro) = (plan(1, 2), plan(4, 100));
    let plans = Arc::new(RwLock::new(HashMap::from([
        ("acme", free.clone()),
        ("globex", pro.clone()),
    ])));

    let limiter = Limiter::builder(Tokio).limit(LIMIT).max_queue(64);
    let (of_tenants, of_strangers) = (Arc::clone(&plans), free.clone());
    let layer = LimiterLayer::new(limiter.queue_timeout(Duration::from_secs(5)).build())
        .per_request(move |request: &Request, options| {
            let tenant = request
                .headers()
                .get("tenant")
                .and_then(|it| it.to_str().ok());
            match tenant
                .and_then(|name| Some((name, of_tenants.read().unwrap().get(name)?.clone())))
            {
                Some((name, plan)) => options.key(name).key_limits(&plan),
                None => options.key_limits(&of_strangers),
            }
        });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, routes().layer(layer.http().rate_limit_headers())).into_future(),
    );

    let client = Client::builder(TokioExecutor::new()).build_http();
    let send = async |tenant: &str, expected: u16| {
        let request = Request::get(&url)
            .header("tenant", tenant)
            .body(String::new())?;
        let reply = client.request(request).await?;
        print!("  {tenant:<7}{}", reply.status().as_u16());
        for name in HEADERS {
            if let Some(value) = reply.headers().get(name) {
                print!("  {name}: {:<4}", value.to_str()?);
            }
        }
        println!();
        if reply.status() != expected {
            return Err(format!("{tenant} should have got {expected}").into());
        }
        Ok::<_, BoxError>(())
    };

    println!("acme has the free plan of 2 requests an hour, and globex the paid one of 100");
    for status in [200, 200, 429] {
        send("acme", status).await?;
    }
    send("globex", 200).await?;

    println!("They swap plans. What each has used still counts");
    plans
        .write()
        .unwrap()
        .extend([("acme", pro), ("globex", free)]);
    send("acme", 200).await?;
    send("globex", 200).await?;
    send("globex", 429).await
}
