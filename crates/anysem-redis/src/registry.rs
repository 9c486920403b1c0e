//! The names that a client has open. It takes each wake-up to the name that it concerns.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Msg, PushInfo, PushKind};

use crate::error::Error;
use crate::layout::{Status, WakeUp};
use crate::lease_table::LeaseTable;

#[derive(Default)]
pub(crate) struct Registry {
    tables: Mutex<HashMap<u64, Arc<LeaseTable>>>,
    next_number: AtomicU64,
    closed: OnceLock<Error>,
}

impl Registry {
    /// A number that this client has not used yet, and that is higher than all that it has.
    pub(crate) fn next_number(&self) -> u64 {
        // Relaxed: it publishes nothing.
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// Gives the number by which wake-ups will name `table`.
    pub(crate) fn add(&self, table: Arc<LeaseTable>) -> u64 {
        let number = self.next_number();
        self.tables.lock().insert(number, table);
        number
    }

    pub(crate) fn remove(&self, number: u64) {
        self.tables.lock().remove(&number);
    }

    pub(crate) fn tables(&self) -> Vec<Arc<LeaseTable>> {
        self.tables.lock().values().cloned().collect()
    }

    /// Makes every later call but a release fail with `error`.
    pub(crate) fn close(&self, error: Error) {
        let _ = self.closed.set(error);
    }

    pub(crate) fn closed(&self) -> Option<&Error> {
        self.closed.get()
    }

    pub(crate) fn deliver(&self, push: PushInfo, now: Duration) {
        // Wake-ups are lost between these two, and the server may have restarted.
        if matches!(push.kind, PushKind::Disconnection | PushKind::Subscribe) {
            return self.renew_all();
        }
        let text = Msg::from_push_info(push).and_then(|msg| msg.get_payload::<String>().ok());
        let Some(wake_up) = text.as_deref().and_then(WakeUp::parse) else {
            return;
        };
        let Some(table) = self.tables.lock().get(&wake_up.resource).cloned() else {
            return;
        };
        if wake_up.era > Some(table.era()) {
            // Only a call can bring this client into the new era. The renewal then finds any grant.
            return table.renewal.set_by(now);
        }
        if let Some(key) = wake_up.key {
            return table.woken_keys.add(key);
        }
        match wake_up.status {
            Status::Queued => table.recheck.set_by(now + wake_up.wait),
            status => table.apply(wake_up.request, status, wake_up.era.unwrap_or(table.era())),
        }
    }

    pub(crate) fn renew_all(&self) {
        for table in self.tables() {
            table.renewal.set_by(Duration::ZERO);
        }
    }
}
