//! The scheduler's part in a fleet. It does no I/O: a task takes its messages and brings the replies.
//!
//! One step is added to a job's way. Where it would be offered a start, it is *asked* for, and it is
//! offered the start when the store grants it. The local bounds stay, as the most that one process
//! could get. They keep the order, and spare the store asks that it would surely deny.
//!
//! ```text
//! Queued --> Asked --grant--> Offered --> Running
//!    ^---------' denial
//! ```
//!
//! | File | Job |
//! | --- | --- |
//! | `events.rs` | What the rest of the scheduler calls, and the notes that this leaves |
//! | `outgoing.rs` | When a message is due, and what is in it |
//! | `incoming.rs` | Replies, wake-ups, and the loss of the store or the lease |

mod events;
mod incoming;
mod outgoing;
mod state;

pub(super) use events::Admission;
pub(crate) use state::Farewell;
pub(super) use state::Fleet;
