//! The tenants' requests over loopback, and what came of them.

use std::fmt;
use std::time::Duration;

use axum::Router;
use futures_util::future::{try_join, try_join_all};
use hyper::{Request, StatusCode};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{BoxError, WORK};

const LASTS: Duration = Duration::from_secs(3);
const FLOOD_CONNECTIONS: usize = 120;
/// Between a quiet tenant's requests, and after a refusal of the flood, which ignores Retry-After.
const GAP: Duration = Duration::from_millis(100);

pub(crate) struct Report {
    pub(crate) flood: Tenant,
    pub(crate) quiet: Vec<Tenant>,
}

pub(crate) struct Tenant {
    name: &'static str,
    /// Those of the requests that were served, shortest first.
    waits: Vec<Duration>,
    pub(crate) too_many: usize,
    unavailable: usize,
}

struct Reply {
    status: StatusCode,
    took: Duration,
}

struct Traffic {
    client: Client<HttpConnector, String>,
    url: String,
    began: Instant,
}

/// Serves `app`, and sends it every tenant's requests.
pub(crate) async fn send_to(app: Router) -> Result<Report, BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let traffic = Traffic {
        client: Client::builder(TokioExecutor::new()).build_http(),
        url: format!("http://{}/", listener.local_addr()?),
        began: Instant::now(),
    };
    tokio::spawn(axum::serve(listener, app).into_future());
    let quiet = ["quiet-1", "quiet-2", "quiet-3"].map(|name| traffic.trickle(name));
    let (flood, quiet) = try_join(traffic.flood("flood"), try_join_all(quiet)).await?;
    Ok(Report { flood, quiet })
}

impl Traffic {
    async fn send(&self, tenant: &str) -> Result<Reply, BoxError> {
        let request = Request::get(&self.url).header("tenant", tenant);
        let sent = Instant::now();
        let response = self.client.request(request.body(String::new())?).await?;
        Ok(Reply {
            status: response.status(),
            took: sent.elapsed(),
        })
    }

    /// Sends at a steady pace, whatever the replies.
    async fn trickle(&self, name: &'static str) -> Result<Tenant, BoxError> {
        let times = (0..).map(|n| GAP * n).take_while(|at| *at < LASTS);
        let replies = times.map(async |at| {
            sleep_until(self.began + at).await;
            self.send(name).await
        });
        Ok(Tenant::new(name, &try_join_all(replies).await?))
    }

    /// Sends on many connections, each again as soon as it has been served.
    async fn flood(&self, name: &'static str) -> Result<Tenant, BoxError> {
        let connections = (0..FLOOD_CONNECTIONS).map(async |_| {
            let mut replies = Vec::new();
            loop {
                let reply = self.send(name).await?;
                if self.began.elapsed() > LASTS {
                    return Ok::<_, BoxError>(replies);
                }
                if !reply.status.is_success() {
                    sleep(GAP.mul_f64(2.0 * fastrand::f64())).await;
                }
                replies.push(reply);
            }
        });
        let replies = try_join_all(connections).await?.into_iter().flatten();
        Ok(Tenant::new(name, &Vec::from_iter(replies)))
    }
}

impl Tenant {
    fn new(name: &'static str, replies: &[Reply]) -> Self {
        let with = |status| replies.iter().filter(move |reply| reply.status == status);
        let mut waits = Vec::from_iter(with(StatusCode::OK).map(|it| it.took.saturating_sub(WORK)));
        waits.sort();
        Self {
            name,
            waits,
            too_many: with(StatusCode::TOO_MANY_REQUESTS).count(),
            unavailable: with(StatusCode::SERVICE_UNAVAILABLE).count(),
        }
    }

    pub(crate) fn served(&self) -> usize {
        self.waits.len()
    }

    pub(crate) fn refused(&self) -> usize {
        self.too_many + self.unavailable
    }

    /// The wait that this part of the served requests stayed within. Zero if none was served.
    pub(crate) fn wait(&self, part: f64) -> Duration {
        let index = self.served().saturating_sub(1) as f64 * part;
        self.waits.get(index as usize).copied().unwrap_or_default()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "  tenant   served/s  median wait  longest wait   429s   503s"
        )?;
        for tenant in [&self.flood].into_iter().chain(&self.quiet) {
            writeln!(
                f,
                "  {:<8}{:>9.1}{:>10} ms{:>11} ms{:>7}{:>7}",
                tenant.name,
                tenant.served() as f64 / LASTS.as_secs_f64(),
                tenant.wait(0.5).as_millis(),
                tenant.wait(1.0).as_millis(),
                tenant.too_many,
                tenant.unavailable,
            )?;
        }
        Ok(())
    }
}
