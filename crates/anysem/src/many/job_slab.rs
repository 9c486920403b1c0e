//! A slab of pinned jobs. Its cells are reused, so allocations follow the jobs alive at once.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::ready_set::ReadySet;
use crate::shrink::is_sparse;

pub(super) struct JobSlab<Job> {
    cells: Vec<JobCell<Job>>,
    vacant: Vec<usize>,
    pub(super) ready: ReadySet,
}

struct JobCell<Job> {
    job: Pin<Box<Option<Job>>>,
    /// The job's position in the input.
    position: usize,
    waker: Waker,
}

impl<Job> JobSlab<Job> {
    pub(super) fn new() -> Self {
        Self {
            cells: Vec::new(),
            vacant: Vec::new(),
            ready: ReadySet::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.vacant.len() == self.cells.len()
    }

    /// Returns the job's index.
    #[inline]
    pub(super) fn insert(&mut self, job: Job, position: usize) -> usize {
        let index = self
            .vacant
            .pop()
            .unwrap_or_else(|| self.add_cell(Box::pin(None), 0));
        let cell = &mut self.cells[index];
        cell.job.set(Some(job));
        cell.position = position;
        index
    }

    #[cold]
    fn add_cell(&mut self, job: Pin<Box<Option<Job>>>, position: usize) -> usize {
        let index = self.cells.len();
        self.cells.push(JobCell {
            job,
            position,
            waker: self.ready.waker(index),
        });
        index
    }

    /// Frees the vacant cells if most are vacant, and returns whether it did.
    #[inline]
    pub(super) fn shrink_if_sparse(&mut self) -> bool {
        let is_sparse = is_sparse(self.cells.len() - self.vacant.len(), self.cells.len());
        if is_sparse {
            self.compact();
        }
        is_sparse
    }

    /// Each job gets a new index and so a new waker, and is woken to make it register that one.
    #[cold]
    fn compact(&mut self) {
        let cells = mem::replace(self, Self::new()).cells;
        for cell in cells.into_iter().filter(|cell| cell.job.is_some()) {
            let index = self.add_cell(cell.job, cell.position);
            self.cells[index].waker.wake_by_ref();
        }
    }

    /// Polls the job in a cell, if a late wake has not outlived it. A job that finishes is
    /// dropped, and its position and output returned.
    #[inline]
    pub(super) fn poll<T>(
        &mut self,
        index: usize,
        poll_job: impl FnOnce(Pin<&mut Job>, &mut Context<'_>) -> Poll<T>,
    ) -> Option<(usize, T)> {
        let cell = &mut self.cells[index];
        let job = cell.job.as_mut().as_pin_mut()?;
        let Poll::Ready(output) = poll_job(job, &mut Context::from_waker(&cell.waker)) else {
            return None;
        };
        cell.job.set(None);
        self.vacant.push(index);
        Some((cell.position, output))
    }
}
