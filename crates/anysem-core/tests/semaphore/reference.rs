//! Seeded random histories, each step compared with a semaphore too plain to be wrong.

use std::task::Poll;

use anysem_core::{Acquire, Semaphore, SemaphorePermit, TryAcquireError};
use fastrand::Rng;

use crate::task::Task;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Stage {
    Queued,
    Granted,
    Dismissed,
}

struct Entry {
    weight: usize,
    priority: i8,
    stage: Stage,
}

/// Unfinished acquires in the order of their arrival, and a count that debt makes negative.
#[derive(Default)]
struct Plain {
    count: i64,
    closed: bool,
    entries: Vec<Entry>,
}

impl Plain {
    fn queued(&self) -> usize {
        self.entries
            .iter()
            .filter(|entry| entry.stage == Stage::Queued)
            .count()
    }

    fn available(&self) -> usize {
        if self.queued() > 0 {
            0
        } else {
            self.count.max(0) as usize
        }
    }

    fn add(&mut self, permits: usize) {
        self.count += permits as i64;
        loop {
            let queue = self
                .entries
                .iter_mut()
                .filter(|entry| entry.stage == Stage::Queued);
            match queue.min_by_key(|entry| -i16::from(entry.priority)) {
                Some(head) if self.closed => head.stage = Stage::Dismissed,
                Some(head) if head.weight as i64 <= self.count => {
                    self.count -= head.weight as i64;
                    head.stage = Stage::Granted;
                }
                _ => return,
            }
        }
    }

    fn add_up_to(&mut self, permits: usize, cap: usize) -> usize {
        for added in 0..permits {
            if self.queued() == 0 && self.count >= cap as i64 {
                return added;
            }
            self.add(1);
        }
        permits
    }

    fn try_take(&mut self, weight: usize) -> Result<usize, TryAcquireError> {
        if self.closed {
            return Err(TryAcquireError::Closed);
        }
        if weight > self.available() {
            return Err(TryAcquireError::NoPermits);
        }
        self.count -= weight as i64;
        Ok(weight)
    }

    fn cancel(&mut self, index: usize) {
        let entry = self.entries.remove(index);
        self.add(if entry.stage == Stage::Granted {
            entry.weight
        } else {
            0
        });
    }
}

struct History<'a> {
    real: &'a Semaphore,
    plain: Plain,
    /// In step with `plain.entries`.
    tasks: Vec<Task<Acquire<'a>>>,
    held: Vec<SemaphorePermit<'a>>,
}

impl History<'_> {
    fn step(&mut self, random: &mut Rng, priorities: &[i8], max_weight: usize) {
        let amount = random.usize(..=max_weight);
        let task = random.choice(0..self.tasks.len());
        let permit = random.choice(0..self.held.len());
        match (random.u16(..1000), task, permit) {
            (0..300, ..) => self.arrive(amount, *random.choice(priorities).unwrap()),
            (300..480, Some(index), _) => self.poll(index),
            (480..520, Some(index), _) => {
                self.tasks[index].change_waker();
                self.poll(index);
            }
            (520..620, Some(index), _) => {
                self.tasks.remove(index);
                self.plain.cancel(index);
            }
            (620..850, _, Some(index)) => {
                self.plain.add(self.held.swap_remove(index).num_permits())
            }
            (850..880, ..) => {
                let permit = self.real.request(amount).try_acquire();
                let count = permit
                    .as_ref()
                    .map(SemaphorePermit::num_permits)
                    .map_err(Clone::clone);
                assert_eq!(count, self.plain.try_take(amount));
                self.held.extend(permit);
            }
            (880..915, ..) => {
                self.real.add_permits(amount);
                self.plain.add(amount);
            }
            (915..935, ..) => {
                let (permits, cap) = (random.usize(..8), random.usize(..3));
                assert_eq!(
                    self.real.add_permits_up_to(permits, cap),
                    self.plain.add_up_to(permits, cap)
                );
            }
            (935..975, ..) => {
                self.real.reduce_permits(amount);
                self.plain.count -= amount as i64;
            }
            (975..999, ..) => {
                let forgotten = amount.min(self.plain.available());
                assert_eq!(self.real.forget_permits(amount), forgotten);
                self.plain.count -= forgotten as i64;
            }
            (999, ..) => {
                self.real.close();
                self.plain.closed = true;
                self.plain.add(0);
            }
            _ => {}
        }
    }

    fn arrive(&mut self, weight: usize, priority: i8) {
        let stage = if weight == 0 {
            Stage::Granted
        } else {
            Stage::Queued
        };
        self.plain.entries.push(Entry {
            weight,
            priority,
            stage,
        });
        self.plain.add(0);
        self.tasks.push(Task::new(
            self.real.request(weight).priority(priority).acquire(),
        ));
        self.poll(self.tasks.len() - 1);
    }

    fn poll(&mut self, index: usize) {
        let Poll::Ready(result) = self.tasks[index].poll() else {
            return assert_eq!(self.plain.entries[index].stage, Stage::Queued);
        };
        self.tasks.remove(index);
        assert_eq!(result.is_err(), self.plain.closed);
        let Ok(permit) = result else {
            return self.plain.cancel(index);
        };
        let entry = self.plain.entries.remove(index);
        assert_eq!(
            (Stage::Granted, permit.num_permits()),
            (entry.stage, entry.weight)
        );
        self.held.push(permit);
    }

    fn compare(&self) {
        assert_eq!(self.real.available_permits(), self.plain.available());
        assert_eq!(self.real.queued(), self.plain.queued());
        assert_eq!(self.real.is_closed(), self.plain.closed);
        for (task, entry) in self.tasks.iter().zip(&self.plain.entries) {
            assert_eq!(task.wakes(), usize::from(entry.stage != Stage::Queued));
        }
    }
}

#[test]
fn random_histories_match_a_plain_semaphore() {
    for seed in 0..crate::sized(400, 4) {
        // The test harness shows this only for a failure.
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let priorities: Vec<i8> = match seed % 4 {
            0 => vec![0],
            1 => vec![i8::MIN, -1, 0, 1, i8::MAX],
            // Neighbours share a long path, which makes the tree deep.
            2 => (-128..-112).collect(),
            _ => (i8::MIN..=i8::MAX).collect(),
        };
        let (permits, max_weight) = (random.usize(..6), random.usize(1..5));
        let mut history = History {
            real: &Semaphore::new(permits),
            plain: Plain {
                count: permits as i64,
                ..Plain::default()
            },
            tasks: Vec::new(),
            held: Vec::new(),
        };
        for _ in 0..crate::sized(500, 100) {
            history.step(&mut random, &priorities, max_weight);
            history.compare();
        }
    }
}
