//! One suite on every runtime, with real threads and real timers.
//!
//! A loaded machine can be late by any amount, so these tests assert order and lower bounds only.

mod behaviour;
mod callers;
mod mixed;
mod pools;
mod timers;
mod tokio_only;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anysem::{Spawn, Timer};

trait Runtime: Timer<Sleep: Send> + Spawn + Copy + Send + Sync + 'static {
    fn block_on<F: Future>(self, future: F) -> F::Output;
}

impl Runtime for anysem_tokio::Tokio {
    fn block_on<F: Future>(self, future: F) -> F::Output {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).enable_time().build().unwrap();
        runtime.block_on(future)
    }
}

impl Runtime for anysem_smol::Smol {
    fn block_on<F: Future>(self, future: F) -> F::Output {
        smol::block_on(future)
    }
}

impl Runtime for anysem_async_std::AsyncStd {
    fn block_on<F: Future>(self, future: F) -> F::Output {
        async_std::task::block_on(future)
    }
}

/// Defines each `async fn(runtime)` as a test on each runtime.
macro_rules! on_every_runtime {
    ($($test:ident),+ $(,)?) => {
        $crate::on_every_runtime!(@on on_tokio, anysem_tokio::Tokio, $($test)+);
        $crate::on_every_runtime!(@on on_smol, anysem_smol::Smol, $($test)+);
        $crate::on_every_runtime!(@on on_async_std, anysem_async_std::AsyncStd, $($test)+);
    };
    (@on $module:ident, $runtime:path, $($test:ident)+) => {
        mod $module {
            $(#[test]
            fn $test() {
                $crate::Runtime::block_on($runtime, super::$test($runtime));
            })+
        }
    };
}
use on_every_runtime;

/// Counts the jobs that are inside at once, independently of the limit under test.
#[derive(Default)]
struct Crowd {
    inside: AtomicUsize,
    peak: AtomicUsize,
    visits: AtomicUsize,
}

impl Crowd {
    async fn visit<F: Future>(&self, stay: F) -> F::Output {
        self.peak
            .fetch_max(self.inside.fetch_add(1, SeqCst) + 1, SeqCst);
        let output = stay.await;
        self.inside.fetch_sub(1, SeqCst);
        self.visits.fetch_add(1, SeqCst);
        output
    }

    #[track_caller]
    fn assert_kept_to(&self, limit: usize, visits: usize) {
        let peak = self.peak.load(SeqCst);
        assert!(peak <= limit, "{peak} were inside at once");
        assert_eq!(self.visits.load(SeqCst), visits);
    }
}
