//! Every `tracing` event. Without the feature these functions are empty.
#![cfg_attr(not(feature = "tracing"), expect(unused_variables))]

use std::fmt::Display;

macro_rules! event {
    ($level:ident, $($fields:tt)+) => {
        #[cfg(feature = "tracing")]
        tracing::$level!(target: "anysem_redis", $($fields)+);
    };
}

pub(crate) fn connection_lost(address: &dyn Display, cause: &str) {
    event!(warn, %address, cause, "connection lost");
}

pub(crate) fn reconnected(address: &dyn Display) {
    event!(info, %address, "reconnected");
}

pub(crate) fn primary_changed(service: &str, address: &dyn Display) {
    event!(info, service, %address, "primary changed");
}

pub(crate) fn state_lost(name: &str) {
    event!(warn, name, "state lost or moved");
}

pub(crate) fn renewal_failed(name: &str, cause: &str) {
    event!(warn, name, cause, "renewal failed");
}

pub(crate) fn release_failed(name: &str, cause: &dyn Display) {
    event!(warn, name, %cause, "release failed");
}

pub(crate) fn lease_lost(name: &str, token: u64, cause: &dyn Display) {
    event!(warn, name, token, %cause, "lease lost");
}
