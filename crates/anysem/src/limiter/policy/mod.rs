//! What may hold a job back.
//!
//! A policy is a small type with no clock or lock, which answers two questions: when may this job
//! start, and what do I learn from how it ended? [`Bounds`] asks them all. The limiter has one
//! `Bounds`, and each key another. A new policy gets a file here, a setting in `Limits`, and a line
//! for each of those questions in `learners.rs`.

mod adaptive;
mod bounds;
mod budget;
mod circuit;
mod ending;
mod fleet_view;
mod lack;
mod learners;
mod line;
mod period;
mod quotas;
mod server_count;

pub(super) use bounds::{Bounds, Footprint};
pub(super) use ending::{Ending, Start};
pub(super) use fleet_view::{Count, FleetView, Hold};
pub(super) use lack::Lack;
pub(super) use line::{Line, Turn};
pub(super) use period::Allowance;
pub(super) use quotas::Marks;
