//! Many jobs inside one future or stream.
//!
//! Every map and stream is the one [`engine`], with a launcher that turns items into jobs and a
//! sink that takes their outputs.
//!
//! The public types here have a parameter for each of item, future and output, and their fields
//! name no associated type. Otherwise the compiler cannot prove them `Send` when the items are
//! borrowed, and `tokio::spawn` fails with "implementation is not general enough".

pub(crate) mod buffer;
pub(crate) mod engine;
pub(crate) mod gather;
mod in_slots;
pub(super) mod map;
mod places;
pub(super) mod spawn;
pub(super) mod stream;
mod woken;
