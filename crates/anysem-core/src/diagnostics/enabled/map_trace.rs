//! The hooks of a pool's map or stream.

use alloc::collections::BTreeMap;
use core::pin::Pin;
use core::ptr;
use core::task::{Context, Poll, ready};

use super::resource::Resource;
use super::trace::Trace;

/// Keeps a record for each running job. A map passes its slots from job to job, so a record for
/// each slot would look as if it had been held all along.
#[derive(Debug)]
pub struct MapTrace {
    origin: Trace,
    /// By the address at which the job is pinned.
    jobs: BTreeMap<usize, Trace>,
}

impl MapTrace {
    /// The trace of a map that is made at the caller's line.
    #[track_caller]
    pub fn here() -> Self {
        Self {
            origin: Trace::here(),
            jobs: BTreeMap::new(),
        }
    }

    /// A trace of the same line, for the map's own wait.
    pub fn fork(&self) -> Trace {
        self.origin.fork()
    }

    /// Polls a job, which holds one slot of `resource` from its first poll until it finishes.
    pub fn poll_job<Fut: Future>(
        &mut self,
        resource: &Resource,
        job: Pin<&mut Fut>,
        cx: &mut Context<'_>,
    ) -> Poll<Fut::Output> {
        let address = ptr::from_ref(&*job).addr();
        let trace = self.jobs.entry(address).or_insert_with(|| {
            let mut trace = self.origin.fork();
            trace.holding(resource, 1, Some(cx.waker()));
            trace
        });
        let output = ready!(trace.run_job(cx.waker(), || job.poll(cx)));
        self.jobs.remove(&address);
        Poll::Ready(output)
    }
}
