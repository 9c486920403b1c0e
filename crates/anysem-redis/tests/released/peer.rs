//! A process on the released crates, which tests/redis/released.rs gives its orders. `.ci/redis`
//! builds it.

use std::time::Duration;
use std::{env, io};

use anysem::Rate;
use anysem_redis::{Client, Error};
use anysem_tokio::Tokio;

const HOUR: Duration = Duration::from_secs(3600);

fn show<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    format!("{:?}", outcome.map_err(|error| error.kind()))
}

#[tokio::main(worker_threads = 1)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let settings = env::var("ANYSEM_WORKER")?;
    let (url, limit) = settings.split_once(' ').ok_or("no limit")?;
    let builder = Client::builder(Tokio).lease(HOUR).timeout(HOUR);
    let client = builder.connect(url).await?;
    let semaphore = client.semaphore("s", limit.parse()?).await?;
    let rate = Rate::per(1, HOUR).burst(4);
    let limiter = client.rate_limiter("r", rate).await?;
    let mut permit = None;
    for order in io::stdin().lines() {
        let order = order?;
        let answer = match order.split_once(' ').unwrap_or((&order, "")) {
            ("acquire", _) => permit
                .insert(semaphore.acquire().await?)
                .token()
                .to_string(),
            ("release", _) => show(permit.take().ok_or("no permit")?.release().await),
            ("set_limit", limit) => show(semaphore.set_limit(limit.parse()?).await),
            ("counts", _) => format!("{:?}", semaphore.counts().await?),
            ("start", _) => show(limiter.acquire().await),
            ("try_start", _) => show(limiter.try_acquire().await),
            ("set_burst", size) => show(limiter.set_rate(rate.burst(size.parse()?)).await),
            #[cfg(feature = "d50db3f")]
            ("set_unpaced", tokens) => show(
                limiter
                    .set_rate(Rate::per(tokens.parse()?, HOUR).unpaced())
                    .await,
            ),
            ("adopt", _) => show(client.adopt_rate_limiter("r", rate).await),
            _ => return Err(format!("unknown order {order:?}").into()),
        };
        println!("worker says: {answer}");
    }
    Ok(())
}
