//! Who is next: by priority, then by the keys' shares, then by arrival.
//!
//! | File | Job |
//! | --- | --- |
//! | `jobs.rs` | [`Queue`]: a job's steps from one [`State`] to the next |
//! | `entry.rs` | What is kept for a job |
//! | `flow.rs` | The jobs of one key at one priority, in lanes |
//! | `keys.rs` | The keys that are in memory, and when each is forgotten |
//! | `index.rs` | The keys' first jobs, in each order that is asked for |
//! | `shares.rs` | How much service each key has had |
//! | `slab.rs`, `list.rs`, `heap.rs` | Containers |

mod entry;
mod flow;
mod heap;
mod index;
mod jobs;
mod keys;
mod list;
mod shares;
mod slab;

pub(super) use entry::{Origin, State};
pub(super) use jobs::BATCH;
pub(super) use jobs::Queue;
pub(super) use shares::Measure;
pub(super) use slab::Id;
