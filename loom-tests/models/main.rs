//! loom models of anysem's real source, one module for each promise. docs/audit.md maps them.
//!
//! A model sets a scene, races two or three threads, and says what must follow. After every race
//! the harness also checks conservation, order, wake-ups and the getters (`harness/scene.rs`), so
//! a model with no assertion of its own still makes those.

#[cfg(feature = "std")]
use anysem_loom as anysem;
#[cfg(not(feature = "std"))]
use anysem_loom_masked as anysem;

mod barging;
#[cfg(feature = "std")]
mod blocking;
#[cfg(feature = "std")]
mod channel;
mod close;
mod conservation;
mod every_race;
mod harness;
#[cfg(feature = "std")]
mod limiter;
mod mutex;
mod order;
#[cfg(feature = "std")]
mod pool;
#[cfg(feature = "std")]
mod rate;
mod reentry;
mod rwlock;
mod soundness;
#[cfg(feature = "std")]
mod time_limit;
mod visibility;
mod wake_ups;
