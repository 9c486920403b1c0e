//! Pinned homes for jobs. They are reused, so allocations follow the jobs alive at once.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::woken::Woken;

pub(super) struct Places<Job> {
    all: Vec<Place<Job>>,
    vacant: Vec<usize>,
    pub(super) woken: Woken,
}

struct Place<Job> {
    job: Pin<Box<Option<Job>>>,
    /// The job's position in the input.
    position: usize,
    waker: Waker,
}

impl<Job> Places<Job> {
    pub(super) fn new() -> Self {
        Self {
            all: Vec::new(),
            vacant: Vec::new(),
            woken: Woken::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.vacant.len() == self.all.len()
    }

    /// Returns the job's place.
    #[inline]
    pub(super) fn insert(&mut self, job: Job, position: usize) -> usize {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        let place = &mut self.all[index];
        place.job.set(Some(job));
        place.position = position;
        index
    }

    #[cold]
    fn grow(&mut self) -> usize {
        let index = self.all.len();
        self.all.push(Place {
            job: Box::pin(None),
            position: 0,
            waker: self.woken.waker(index),
        });
        index
    }

    /// Polls the job in a place, if a late wake has not outlived it. A job that finishes is
    /// dropped, and its position and output returned.
    #[inline]
    pub(super) fn poll<T>(
        &mut self,
        index: usize,
        poll_job: impl FnOnce(Pin<&mut Job>, &mut Context<'_>) -> Poll<T>,
    ) -> Option<(usize, T)> {
        let place = &mut self.all[index];
        let job = place.job.as_mut().as_pin_mut()?;
        let Poll::Ready(output) = poll_job(job, &mut Context::from_waker(&place.waker)) else {
            return None;
        };
        place.job.set(None);
        self.vacant.push(index);
        Some((place.position, output))
    }
}
