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
    /// The waiters' weights, oldest first.
    queue: Vec<usize>,
}

impl Plain {
    fn try_take(&mut self, weight: usize) -> Result<usize, TryAcquireError> {
        let overtakes = weight > 0 && !self.queue.is_empty();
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
                self.queue.push(weight);
                Poll::Pending
            }
            result => Poll::Ready(result.ok()),
        }
    }

    fn can_finish(&self, index: usize) -> bool {
        self.closed || (index == 0 && self.queue[0] <= self.free)
    }

    fn poll(&mut self, index: usize) -> Poll<Option<usize>> {
        if !self.can_finish(index) {
            return Poll::Pending;
        }
        let weight = self.queue.remove(index);
        if self.closed {
            return Poll::Ready(None);
        }
        self.free -= weight;
        self.overtakes = 0;
        Poll::Ready(Some(weight))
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
                self.plain.queue.remove(index);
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

    fn compare(&self) {
        let queued = if self.plain.closed {
            0
        } else {
            self.plain.queue.len()
        };
        assert_eq!(self.real.available_permits(), self.plain.free);
        assert_eq!(self.real.queued(), queued);
        assert_eq!(self.real.is_closed(), self.plain.closed);
        for (index, waiter) in self.waiters.iter().enumerate() {
            if self.plain.can_finish(index) {
                assert!(waiter.is_woken(), "a wake-up was lost");
            } else if index > 0 {
                assert_eq!(waiter.task.wakes(), 0, "only the head is woken");
            }
        }
    }
}

#[test]
fn random_histories_match_a_plain_barging_semaphore() {
    for seed in 0..400 {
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
        for _ in 0..500 {
            history.step(&mut random, max_weight);
            history.compare();
        }
    }
}
