//! `Limiter`, on a virtual clock.

mod abandoned;
mod adaptive;
mod breaker;
mod changes;
mod chaos;
mod deadlines;
mod fairness;
mod fleet;
mod key_limits;
mod keys;
mod map;
mod memory;
mod per_item;
mod policies;
mod queue;
mod quotas;
mod rate;
mod reference;
mod retry;
#[path = "../support/mod.rs"]
mod support;
mod throttling;
mod timers;
mod traffic;
mod waking;
