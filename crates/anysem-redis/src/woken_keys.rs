//! The keys for which a Limiter was told to ask again.

use std::collections::BTreeSet;

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct WokenKeys(watch::Sender<BTreeSet<u128>>);

impl WokenKeys {
    pub(crate) fn add(&self, key: u128) {
        self.0.send_if_modified(|keys| keys.insert(key));
    }

    /// Takes one out. It loses none if it is cancelled.
    pub(crate) async fn next(&self) -> u128 {
        let mut changes = self.0.subscribe();
        loop {
            let mut first = None;
            self.0.send_if_modified(|keys| {
                first = keys.pop_first();
                false
            });
            if let Some(key) = first {
                return key;
            }
            let _ = changes.changed().await;
        }
    }
}
