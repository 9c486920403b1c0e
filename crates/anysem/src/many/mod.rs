//! Many jobs inside one future or stream.
//!
//! Every map and stream is the one [`driver`], with a [`Launcher`] that turns items into jobs.
//! [`Collect`] makes a future of it, and [`Buffered`] a stream.
//!
//! The public types built on these have a parameter for each of item, future and output, and their
//! fields name no associated type. Otherwise the compiler cannot prove them `Send` when the items
//! are borrowed, and `tokio::spawn` fails with "implementation is not general enough".

mod buffered;
mod collect;
mod driver;
mod job_slab;
mod launcher;
mod ready_set;

pub(crate) use buffered::{Buffered, Order};
pub(crate) use collect::Collect;
pub(crate) use launcher::Launcher;
