//! [`Limiter`], a limit on jobs with policies, and its builder, error, futures and stream.

// To follow one job: `single.rs` makes it, `job.rs` is its future, `shared.rs` takes the lock,
// `scheduler/` decides, `queue/` knows who is next, and `policy/` what may hold it back.
//
// The words that they share:
//
//   demand     what each attempt needs: slots (its weight), tokens (its charges), a key, a priority
//   bounds     a limit, quotas and pause, with what is taken of them. In a pair, `own` is the
//              limiter's and `of_key` is that of the job's key. Jobs without a key share one.
//   change     one visit to the scheduler under its lock
//   offer      a waiting job is woken to start, and *claims* that start in its next poll
//   passed     woken but not polled in time, so that others go first
//   bare       started at once, with no entry in the queue
//   flow       the jobs of one key at one priority. A *lane* is those of them that keep strict order.
//   stand-in   a place in the queue for an item that a map has yet to pull

mod backlog;
#[cfg(feature = "std")]
mod blocking;
mod breaker;
mod builder;
mod controls;
mod deadlines;
mod demand;
mod error;
mod feedback;
pub mod fleet;
mod fleet_task;
mod generation;
mod handle;
mod items;
mod job;
mod key_limits;
mod limits;
mod many;
mod options;
mod policy;
mod queue;
#[cfg(feature = "tower")]
pub(crate) mod request;
mod scheduler;
mod setters;
mod shared;
mod single;
mod sleep;
mod slot;
mod stats;

pub use breaker::Breaker;
pub use builder::Builder;
pub use error::{Error, WithCauses};
pub use feedback::Feedback;
pub use handle::Limiter;
pub use key_limits::KeyLimits;
pub use many::{Map, Unordered};
pub use options::RequestOptions;
pub use single::{Acquire, Run, RunOnce};
pub use stats::{KeyStats, QuotaStats, Stats, Totals};
