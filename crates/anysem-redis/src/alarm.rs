//! A time that many may bring forward and one task waits for.

use std::time::Duration;

use tokio::sync::watch;

use crate::runtime::Runtime;

const UNSET: Duration = Duration::MAX;

pub(crate) struct Alarm(watch::Sender<Duration>);

impl Default for Alarm {
    fn default() -> Self {
        Self(watch::Sender::new(UNSET))
    }
}

impl Alarm {
    /// Makes the alarm ring no later than `time`.
    pub(crate) fn set_by(&self, time: Duration) {
        self.0.send_if_modified(|set| {
            let sooner = time < *set;
            *set = time.min(*set);
            sooner
        });
    }

    /// Waits for the alarm, and unsets it.
    pub(crate) async fn rings(&self, runtime: &Runtime) {
        let mut setting = self.0.subscribe();
        loop {
            let time = *setting.borrow_and_update();
            if runtime.now() >= time {
                self.0.send_replace(UNSET);
                return;
            }
            runtime.until(time, setting.changed()).await;
        }
    }
}
