//! Any timer behind one type, so that `Limiter` needs no type parameter.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::pin::Pin;
use core::time::Duration;

use crate::Timer;

pub(super) type Sleep = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Clone)]
pub(super) struct AnyTimer(Arc<dyn Timer<Sleep = Sleep> + Send + Sync>);

impl AnyTimer {
    pub(super) fn new(timer: impl Timer<Sleep: Send + 'static> + Send + Sync + 'static) -> Self {
        Self(Arc::new(BoxingSleeps(timer)))
    }
}

impl Timer for AnyTimer {
    type Sleep = Sleep;

    fn now(&self) -> Duration {
        self.0.now()
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        self.0.sleep(duration)
    }
}

struct BoxingSleeps<T>(T);

impl<T: Timer<Sleep: Send + 'static>> Timer for BoxingSleeps<T> {
    type Sleep = Sleep;

    fn now(&self) -> Duration {
        self.0.now()
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        Box::pin(self.0.sleep(duration))
    }
}
