//! What a worker does with the limiter "l".

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anysem::limiter::Builder;
use anysem::tower::LimiterLayer;
use anysem::{Limiter, Rate};
use anysem_tokio::Tokio;
use http::{Request, Response};
use tokio::sync::OnceCell;
use tower::{Layer, ServiceExt, service_fn};

use super::lock_files::lock_free_file;
use super::worker::{MARK, unix_time};
use super::{SHORT, connect};

pub(crate) const QUOTA: u32 = 20_000;
/// Long enough for a busy machine to run a quota's worth of jobs.
pub(crate) const PERIOD: Duration = Duration::from_secs(8);

pub(super) async fn obey(order: &str, operand: &str, url: &str, limit: usize) -> String {
    static LIMITER: OnceCell<Limiter> = OnceCell::const_new();
    let open = async |set: fn(Builder) -> Builder| {
        let open = async || {
            let (client, settings) = (connect(url, SHORT).await, Limiter::builder(Tokio));
            client.limiter("l", set(settings.limit(limit))).await
        };
        LIMITER.get_or_try_init(open).await.unwrap()
    };
    match order {
        "fleet-hold" => hold(open(|it| it).await).await,
        "fleet-soak" => soak(open(|it| it).await, operand.into()).await,
        "fleet-spend" => {
            let limiter = open(|it| it.quota("tokens", Rate::per(QUOTA, PERIOD).unpaced())).await;
            // On the thread of the limiter's task, which so cannot report a start before it is timed.
            tokio::spawn(spend(limiter)).await.unwrap()
        }
        "fleet-request" => {
            let limiter = open(|it| {
                let allowance = Rate::per(3, Duration::from_secs(3600)).unpaced();
                it.rate_per_key(allowance).max_queue_per_key(0)
            });
            request(limiter.await, operand).await
        }
        _ => panic!("unknown order {order:?}"),
    }
}

async fn hold(limiter: &Limiter) -> String {
    let job = limiter.run_once(async {
        println!("{MARK}running");
        std::future::pending::<Result<(), ()>>().await
    });
    format!("{:?}", job.await)
}

/// Says which file it locked for each job.
async fn soak(limiter: &Limiter, folder: PathBuf) -> String {
    let job = async |turn: u64, _| {
        let file = lock_free_file(&folder, limiter.limit());
        println!("{MARK}{:?}", file.as_ref().map(|(number, _)| number));
        tokio::time::sleep(Duration::from_millis(turn % 5)).await;
        Ok::<_, ()>(())
    };
    format!("{:?}", limiter.map(0.., job).await)
}

/// Says when each job started, and what it really cost. That is 100 on average.
async fn spend(limiter: &Limiter) -> String {
    let job = |turn: u32, _| async move {
        let tokens = 50 + turn * 37 % 101;
        println!("{MARK}{} {tokens}", unix_time());
        tokio::time::sleep(Duration::from_millis(5)).await;
        Ok::<_, ()>(tokens)
    };
    let jobs = limiter.map(0.., job).charge("tokens", 400);
    let jobs = jobs.feedback(|tokens, it| it.used("tokens", tokens.unwrap_or(400)));
    format!("{:?}", jobs.await)
}

/// "STATUS REMAINING RETRY-AFTER".
async fn request(limiter: &Limiter, tenant: &str) -> String {
    let layer = LimiterLayer::new(limiter.clone())
        .per_request(|request: &Request<String>, options| options.key(request.body()))
        .http()
        .rate_limit_headers();
    let handler = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
    let reply = layer
        .layer(handler)
        .oneshot(Request::new(tenant.to_owned()));
    let reply = reply.await.unwrap();
    let header = |name| {
        reply
            .headers()
            .get(name)
            .map_or("0", |it| it.to_str().unwrap())
    };
    let [remaining, retry_after] = ["x-ratelimit-remaining", "retry-after"].map(header);
    format!("{} {remaining} {retry_after}", reply.status().as_u16())
}
