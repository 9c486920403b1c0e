//! What may hold a job back.
//!
//! A policy is a small type with no clock or lock, which answers two questions: when may this job
//! start, and what do I learn from how it ended? [`Bounds`] asks them all. The limiter has one
//! `Bounds`, and each key another.

mod adaptive;
mod bounds;
mod budget;
mod ending;
mod lack;
mod line;
mod quotas;

pub(super) use adaptive::AdaptiveLimit;
pub(super) use bounds::{Bounds, Claim};
pub(super) use budget::RetryBudget;
pub(super) use ending::{Ending, Start};
pub(super) use lack::Lack;
pub(super) use line::{Line, Turn};
