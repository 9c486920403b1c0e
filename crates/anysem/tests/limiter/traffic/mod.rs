//! Traffic as it really comes, judged by what users see.
//!
//! `SEEDS=2000 cargo test --release -p anysem --test limiter traffic` runs more mixes.

macro_rules! with_options {
    ($call:expr, $tenant:expr, $key:expr) => {{
        let tenant = $tenant;
        let call = $call
            .key($key)
            .share(tenant.share)
            .priority(tenant.priority);
        let call = match tenant.plan {
            Some((slots, rate)) => {
                call.key_limits(&anysem::KeyLimits::new().limit(slots).rate(rate))
            }
            None => call,
        };
        call.weight(tenant.weight)
            .cost(tenant.cost)
            .feedback(report_refusal)
    }};
}

mod cases;
mod mixes;
mod outages;
mod overload;
mod plans;
mod server;
mod tenant;
mod world;

/// Checks each tenant's part of `used` against `due`, to within 5 points.
#[track_caller]
fn assert_parts(used: &[f64], due: &[f64]) {
    let percent = |amounts: &[f64]| {
        let sum: f64 = amounts.iter().sum();
        Vec::from_iter(amounts.iter().map(|amount| 100.0 * amount / sum))
    };
    let (used, due) = (percent(used), percent(due));
    let is_near = used.iter().zip(&due).all(|(a, b)| (a - b).abs() <= 5.0);
    assert!(is_near, "{used:.1?} against {due:.1?}");
}
