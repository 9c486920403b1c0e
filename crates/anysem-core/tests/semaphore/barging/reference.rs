//! Seeded random histories, each step compared with a barging semaphore too plain to be wrong.

use std::task::Poll;

use anysem_core::{BargingAcquire, BargingPermit, BargingSemaphore, TryAcquireError};
use fastrand::Rng;

use crate::task::Task;

#[derive(Default)]
struct Plain {
    free: usize,
    closed: bool,
    max_overtakes: usize,
    overtakes: usize,
    /// Every unfinished acquire, oldest first.
    queue: Vec<PlainWaiter>,
}

#[derive(Default)]
struct PlainWaiter {
    weight: usize,
    /// Its permits are no longer free.
    is_served: bool,
    /// It was woken for free permits, and has not gone back to sleep.
    has_offer: bool,
    overtakes_seen: usize,
}

impl Plain {
    fn waiting(&self) -> usize {
        self.queue.iter().filter(|it| !it.is_served).count()
    }

    fn head(&self) -> Option<usize> {
        self.queue.iter().position(|it| !it.is_served)
    }

    fn try_take(&mut self, weight: usize) -> Result<usize, TryAcquireError> {
        let overtakes = weight > 0 && self.waiting() > 0;
        if self.closed {
            return Err(TryAcquireError::Closed);
        }
        if weight > self.free || (overtakes && self.overtakes == self.max_overtakes) {
            return Err(TryAcquireError::NoPermits);
        }
        self.overtakes += usize::from(overtakes);
        self.free -= weight;
        Ok(weight)
    }

    fn arrive(&mut self, weight: usize) -> Poll<Option<usize>> {
        match self.try_take(weight) {
            Err(TryAcquireError::NoPermits) => {
                self.queue.push(PlainWaiter {
                    weight,
                    ..PlainWaiter::default()
                });
                Poll::Pending
            }
            result => Poll::Ready(result.ok()),
        }
    }

    /// Serves every waiter whose permits are free, but may leave the last of them an offer.
    fn serve(&mut self) {
        while let Some(index) = self.head().filter(|&it| self.queue[it].weight <= self.free) {
            let may_offer = self.queue[index].weight == self.free
                && self.overtakes < self.max_overtakes
                && !self.queue[..index].iter().any(|it| it.has_offer);
            if may_offer {
                self.queue[index].has_offer = true;
                return;
            }
            self.take_for(index);
        }
    }

    fn take_for(&mut self, index: usize) {
        self.queue[index].is_served = true;
        self.free -= self.queue[index].weight;
        self.overtakes = 0;
    }

    fn can_finish(&self, index: usize) -> bool {
        let waiter = &self.queue[index];
        self.closed || waiter.is_served || (waiter.has_offer && waiter.weight <= self.free)
    }

    fn poll(&mut self, index: usize) -> Poll<Option<usize>> {
        if self.closed {
            self.cancel(index);
            return Poll::Ready(None);
        }
        if !self.can_finish(index) {
            let waiter = &mut self.queue[index];
            if waiter.has_offer {
                waiter.has_offer = self.overtakes > waiter.overtakes_seen;
                waiter.overtakes_seen = self.overtakes;
            }
            return Poll::Pending;
        }
        if !self.queue[index].is_served {
            self.take_for(index);
        }
        Poll::Ready(Some(self.queue.remove(index).weight))
    }

    fn cancel(&mut self, index: usize) {
        let waiter = self.queue.remove(index);
        self.free += if waiter.is_served { waiter.weight } else { 0 };
    }
}

struct Waiter<'a> {
    task: Task<BargingAcquire<'a>>,
    wakes_before_last_poll: usize,
}

impl Waiter<'_> {
    fn is_woken(&self) -> bool {
        self.task.wakes() > self.wakes_before_last_poll
    }
}

struct History<'a> {
    real: &'a BargingSemaphore,
    plain: Plain,
    /// In step with `plain.queue`.
    waiters: Vec<Waiter<'a>>,
    held: Vec<BargingPermit<'a>>,
}

impl History<'_> {
    fn step(&mut self, random: &mut Rng, max_weight: u32) {
        let weight = random.u32(..=max_weight);
        // Half of the time it is the head, where most can go wrong.
        let waiter = random
            .choice(0..self.waiters.len())
            .map(|index| index * random.usize(..2));
        let permit = random.choice(0..self.held.len());
        match (random.u16(..1000), waiter, permit) {
            (0..200, ..) => {
                self.waiters.push(Waiter {
                    task: Task::new(self.real.acquire_many(weight)),
                    wakes_before_last_poll: 0,
                });
                let expected = self.plain.arrive(weight as usize);
                self.poll(self.waiters.len() - 1, expected);
            }
            (roll @ 200..500, Some(index), _) => {
                if roll < 250 {
                    self.waiters[index].task.change_waker();
                }
                let expected = self.plain.poll(index);
                self.poll(index, expected);
            }
            (500..600, Some(index), _) => {
                self.waiters.remove(index);
                self.plain.cancel(index);
            }
            (600..860, _, Some(index)) => {
                self.plain.free += self.held.swap_remove(index).num_permits()
            }
            (860..970, ..) => {
                let permit = self.real.try_acquire_many(weight);
                let count = permit.as_ref().map(BargingPermit::num_permits);
                assert_eq!(
                    count.map_err(Clone::clone),
                    self.plain.try_take(weight as usize)
                );
                self.held.extend(permit);
            }
            (970..980, ..) => {
                self.real.add_permits(weight as usize);
                self.plain.free += weight as usize;
            }
            (980..999, _, Some(index)) => self.held.swap_remove(index).forget(),
            (999, ..) => {
                self.real.close();
                self.plain.closed = true;
            }
            _ => {}
        }
    }

    fn poll(&mut self, index: usize, expected: Poll<Option<usize>>) {
        let waiter = &mut self.waiters[index];
        waiter.wakes_before_last_poll = waiter.task.wakes();
        let polled = waiter.task.poll().map(Result::ok);
        if let Poll::Ready(permit) = polled {
            let count = permit.as_ref().map(BargingPermit::num_permits);
            assert_eq!(Poll::Ready(count), expected);
            self.held.extend(permit);
            self.waiters.remove(index);
        } else {
            assert_eq!(Poll::Pending, expected);
        }
    }

    fn compare(&mut self) {
        if self.plain.closed {
            assert_eq!(self.real.queued(), 0);
        } else {
            self.plain.serve();
            assert_eq!(self.real.queued(), self.plain.waiting());
        }
        // What was kept for a waiter comes back when that fails.
        if !self.plain.closed || self.waiters.is_empty() {
            assert_eq!(self.real.available_permits(), self.plain.free);
        }
        assert_eq!(self.real.is_closed(), self.plain.closed);
        for (index, waiter) in self.waiters.iter().enumerate() {
            if self.plain.can_finish(index) {
                assert!(waiter.is_woken(), "a wake-up was lost");
            } else if Some(index) != self.plain.head() {
                assert_eq!(waiter.task.wakes(), 0, "only the head is woken");
            }
        }
    }
}

#[test]
fn random_histories_match_a_plain_barging_semaphore() {
    for seed in 0..crate::sized(400, 4) {
        // The test harness shows this only for a failure.
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let max_overtakes = [0, 1, 2, 16][seed as usize % 4];
        let (free, max_weight) = (random.usize(..6), random.u32(1..4));
        let mut history = History {
            real: &BargingSemaphore::new(free, max_overtakes),
            plain: Plain {
                free,
                max_overtakes,
                ..Plain::default()
            },
            waiters: Vec::new(),
            held: Vec::new(),
        };
        for _ in 0..crate::sized(500, 100) {
            history.step(&mut random, max_weight);
            history.compare();
        }
    }
}
