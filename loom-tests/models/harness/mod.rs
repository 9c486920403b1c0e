//! What the models are written with.

#[cfg(feature = "std")]
mod clock;
mod explore;
#[cfg(feature = "std")]
mod parked;
mod process;
mod scene;
mod signal;
mod task;

#[cfg(feature = "std")]
pub(crate) use clock::StoppedClock;
pub(crate) use explore::{Role, bounded, race, run_together, sometimes, unbounded};
#[cfg(feature = "std")]
pub(crate) use parked::{Parked, block_on};
pub(crate) use scene::{add, add_up_to, close, forget, reduce, semaphore, start_with};
pub(crate) use signal::Signal;
pub(crate) use task::{Task, holding, request, served, waiting};
