//! A timer for browsers and node, to copy.

use std::pin::Pin;
use std::time::Duration;

use gloo_timers::future::TimeoutFuture;
use send_wrapper::SendWrapper;
use web_time::Instant;

/// `setTimeout` fires at once on a longer delay.
const LONGEST_MILLIS: u128 = i32::MAX as u128;

#[derive(Clone, Copy)]
pub struct JsTimer(Instant);

impl JsTimer {
    pub fn new() -> Self {
        Self(Instant::now())
    }
}

impl anysem::Timer for JsTimer {
    /// The wrapper is `Send`, and panics if another thread polls or drops it.
    type Sleep = SendWrapper<Pin<Box<dyn Future<Output = ()>>>>;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        let began = Instant::now();
        SendWrapper::new(Box::pin(async move {
            // `setTimeout` may fire a little early.
            while let Some(left) = duration.checked_sub(began.elapsed()) {
                TimeoutFuture::new((left.as_millis() + 1).min(LONGEST_MILLIS) as u32).await;
            }
        }))
    }
}
