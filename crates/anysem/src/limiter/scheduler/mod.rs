//! One queue and one decision: a job starts when it is next and everything that it needs is there,
//! and takes it all in that step.
//!
//! The [`Scheduler`] is a plain state machine with no futures, atomics or lock. It leaves the wakers
//! to wake in its `Effects`. Every change ends in `dispatch`.
//!
//! ```text
//!    .------------------ at once, if no job waits -------------------.
//!    |                offer                claim                     v
//! submit --> Queued ---------> Offered ------------------------> Running --> end
//!             ^  ^              |   |                                |
//!             |  '--withdraw----'   | not claimed within GRACE       v
//!             +------poll------- Passed                          BackingOff
//!             '------------------------------------------------------'
//! ```
//!
//! A job must be woken before it can start, and a rate must hold for the moments at which attempts
//! really begin. So `dispatch` only *offers* a start, and the job *claims* it in its own poll. An
//! offer keeps later jobs from being woken for the same slots and tokens, and promises nothing: the
//! claim checks everything again. So a pause or a lower limit need not look for offers.
//!
//! | File | Job |
//! | --- | --- |
//! | `admission.rs` | A job arrives or is polled |
//! | `dispatch.rs` | Who is offered a start |
//! | `stand_in.rs` | Places for the items that a map has yet to pull |
//! | `attempt.rs`, `retry.rs` | What an attempt takes and gives back; whether it is retried |
//! | `watch.rs` | Who must wake when |
//! | `controls.rs` | Changes of limit, rate and pause; clear and close |
//! | `bottleneck.rs` | What the keys compete for |
//! | `fleet/` | The step that a fleet adds |
//! | `standing.rs` | What a server's client is told |
//! | `clock.rs`, `snapshot.rs`, `state.rs` | The time; reading the state; the state itself |

mod admission;
mod attempt;
mod bottleneck;
mod clock;
mod controls;
mod dispatch;
mod fleet;
mod retry;
mod snapshot;
mod stand_in;
#[cfg(feature = "http")]
mod standing;
mod state;
mod watch;

pub(super) use admission::{Arrival, Poller, Progress};
pub(super) use fleet::Farewell;
pub(super) use retry::Failure;
#[cfg(feature = "http")]
pub(crate) use standing::Standing;
pub(super) use state::{Config, MoreEffects, Scheduler};
