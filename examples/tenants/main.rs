//! One tenant floods an axum server while three others are quiet: first without keys, then with.
//! Then two tenants' plans are changed while the server runs.
//!
//! `cargo run --example tenants`

mod plans;
mod traffic;

use std::time::Duration;

use anysem::Limiter;
use anysem::tower::LimiterLayer;
use anysem_tokio::Tokio;
use axum::{Router, extract::Request, routing::get};

use traffic::Report;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const LIMIT: usize = 8;
const WORK: Duration = Duration::from_millis(50);

fn routes() -> Router {
    Router::new().route("/", get(async || tokio::time::sleep(WORK).await))
}

fn without_keys() -> Router {
    let limiter = Limiter::builder(Tokio).limit(LIMIT).max_queue(64).build();
    routes().layer(LimiterLayer::new(limiter).http())
}

fn with_keys() -> Router {
    let limiter = Limiter::builder(Tokio).limit(LIMIT).max_queue(64);
    // A real server takes the tenant from what it has authenticated.
    let layer = LimiterLayer::new(limiter.max_queue_per_key(32).build())
        .per_request(|request: &Request, options| options.key(request.headers().get("tenant")));
    routes().layer(layer.http())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!("The server runs {LIMIT} requests at a time, and each takes {WORK:?}.");
    let before = traffic::send_to(without_keys()).await?;
    println!("\nWithout keys\n{before}");
    let after = traffic::send_to(with_keys()).await?;
    println!("With keys\n{after}");
    check(&before, &after)?;
    plans::show().await
}

fn check(before: &Report, after: &Report) -> Result<(), BoxError> {
    let require = |holds: bool, failure: &str| holds.then_some(()).ok_or(failure.to_owned());
    let hurt = before.quiet.iter().any(|tenant| tenant.refused() > 0);
    require(hurt, "without keys, the flood hurt nobody")?;
    for tenant in &after.quiet {
        require(tenant.refused() == 0, "a quiet tenant was refused")?;
        let is_quick = tenant.wait(0.5) < before.flood.wait(0.5) / 2;
        require(is_quick, "a quiet tenant waited behind the flood")?;
    }
    require(after.flood.too_many > 0, "the flood got no 429")?;
    let gets_the_rest = after.flood.served() > before.flood.served() / 3;
    Ok(require(
        gets_the_rest,
        "the flood did not get the idle slots",
    )?)
}
