//! Three worker processes that share the API's quotas through Redis.

use std::env;
use std::process::Command;

use anysem_redis::Client;
use anysem_tokio::Tokio;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::api::Api;
use crate::server::Server;
use crate::{BoxError, LASTS, client, require};

const WORKERS: usize = 3;

pub(crate) async fn compare(redis_url: &str) -> Result<(), BoxError> {
    println!("\n{WORKERS} processes run for {LASTS:?}.");
    let measure = async |redis_url: Option<&str>| {
        let server = Server::start().await?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["--worker", &server.address.to_string()]);
        command.args(redis_url);
        let workers: Result<Vec<_>, _> = (0..WORKERS).map(|_| command.spawn()).collect();
        for mut worker in workers? {
            let status = spawn_blocking(move || worker.wait()).await??;
            require(status.success(), "a worker failed")?;
        }
        Ok::<_, BoxError>(server.usage())
    };
    let (apart, shared) = (measure(None).await?, measure(Some(redis_url)).await?);

    println!("                  replies  429s  bans");
    for (title, usage) in [("A limiter each", apart), ("One for all", shared)] {
        let (replies, refusals, bans) = (usage.replies, usage.refusals, usage.bans);
        println!("{title:<16}{replies:>9}{refusals:>6}{bans:>6}");
    }
    let percent = 100.0 * shared.part_of_quota;
    println!("With one for all, they used {percent:.0}% of the token quota outside bans.");
    require(
        shared.bans < apart.bans,
        "sharing the limiter did not keep the workers within the quota",
    )
}

pub(crate) async fn work(api_address: &str, redis_url: Option<&str>) -> Result<(), BoxError> {
    let api = Api::new(api_address.parse()?);
    let send = async |limiter| timeout(LASTS, client::send(&limiter, &api, u32::MAX, true)).await;
    let Some(redis_url) = redis_url else {
        let _ = send(client::settings().build()).await;
        return Ok(());
    };
    let redis = Client::builder(Tokio).connect(redis_url).await?;
    let _ = send(redis.limiter("metered", client::settings()).await?).await;
    Ok(redis.shutdown().await?)
}
