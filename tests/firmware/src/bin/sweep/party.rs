//! The task or the interrupt: what it holds, what it waits for, and the calls that it can make.

use core::pin::Pin;
use core::task::Poll;

use anysem::{Acquire, Semaphore, SemaphorePermit};
use anysem_firmware::waker::CountingWaker;

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Release,
    Add,
    AddUpTo,
    TryAcquire,
    /// Starts an acquire at this priority. If it has one, polls that with another waker.
    Poll(i8),
    Cancel,
    Close,
}

pub const CALLS: [Call; 8] = [
    Call::Release,
    Call::Add,
    Call::AddUpTo,
    Call::TryAcquire,
    Call::Poll(0),
    Call::Poll(1),
    Call::Cancel,
    Call::Close,
];

pub struct Party<'a, 'pin> {
    semaphore: &'a Semaphore,
    /// The one that it starts with, one from `try_acquire`, and what its acquire was granted.
    permits: [Option<SemaphorePermit<'a>>; 3],
    acquire: Pin<&'pin mut Option<Acquire<'a>>>,
    priority: i8,
    weight: usize,
    wakers: &'static [CountingWaker; 2],
    waker_in_use: usize,
    pub added: usize,
}

impl<'a, 'pin> Party<'a, 'pin> {
    pub fn new(
        semaphore: &'a Semaphore,
        acquire: Pin<&'pin mut Option<Acquire<'a>>>,
        wakers: &'static [CountingWaker; 2],
    ) -> Self {
        Self {
            semaphore,
            permits: [Some(semaphore.try_acquire().unwrap()), None, None],
            acquire,
            priority: 0,
            weight: 0,
            wakers,
            waker_in_use: 0,
            added: 0,
        }
    }

    pub fn make(&mut self, call: Call) {
        match call {
            Call::Release => self.permits[0] = None,
            Call::Add => {
                self.semaphore.add_permits(2);
                self.added = 2;
            }
            Call::AddUpTo => self.added = self.semaphore.add_permits_up_to(3, 1),
            Call::TryAcquire => self.permits[1] = self.semaphore.try_acquire().ok(),
            Call::Poll(priority) if self.acquire.is_none() => self.acquire(1, priority),
            Call::Poll(_) => {
                self.waker_in_use = 1;
                self.poll();
            }
            Call::Cancel => self.acquire.set(None),
            Call::Close => self.semaphore.close(),
        }
    }

    pub fn acquire(&mut self, weight: usize, priority: i8) {
        (self.priority, self.weight) = (priority, weight);
        let request = self.semaphore.request(weight).priority(priority);
        self.acquire.set(Some(request.acquire()));
        self.poll();
    }

    /// Returns whether that finished an acquire.
    fn poll(&mut self) -> bool {
        let Some(acquire) = self.acquire.as_mut().as_pin_mut() else {
            return false;
        };
        let Poll::Ready(result) = self.wakers[self.waker_in_use].poll(acquire) else {
            return false;
        };
        self.permits[2] = result.ok();
        self.acquire.set(None);
        true
    }

    /// Finishes its acquire if it can. Returns whether it had been woken just as it should.
    pub fn look(&mut self) -> bool {
        let wakes = self.wakers.each_ref().map(CountingWaker::take_wakes);
        let total = wakes[0] + wakes[1];
        if self.acquire.is_none() {
            // A wake-up may come after the acquire is over.
            return total <= 1;
        }
        let due = usize::from(self.poll());
        total == due && wakes[self.waker_in_use] == due
    }

    pub fn held(&self) -> usize {
        let permits = self.permits.iter().flatten();
        permits.map(SemaphorePermit::num_permits).sum()
    }

    /// The priority and weight of its unfinished acquire.
    pub fn waiting_for(&self) -> Option<(i8, usize)> {
        self.acquire
            .is_some()
            .then_some((self.priority, self.weight))
    }

    /// Gives everything back, and leaves its wakers as new.
    pub fn leave(&mut self) {
        self.acquire.set(None);
        self.permits = [None, None, None];
        self.wakers[self.waker_in_use].take_wakes();
    }
}
