//! What the models are written with.

mod explore;
mod process;
mod scene;
mod signal;
mod task;

pub(crate) use explore::{Role, bounded, race, run_together, sometimes, unbounded};
pub(crate) use scene::{add, add_up_to, close, forget, reduce, semaphore, start_with};
pub(crate) use signal::Signal;
pub(crate) use task::{Task, holding, request, served, waiting};
