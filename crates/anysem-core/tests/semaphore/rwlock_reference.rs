//! Seeded random histories with long runs of readers, each step compared with a plain lock.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use anysem_core::{OwnedRwLockWriteGuard, RwLock, RwLockWriteGuard};
use fastrand::Rng;

use crate::task::poll_with;

/// Any guard of a lock that lives for `'a`.
trait Guard {}
impl<T> Guard for T {}

type Locking<'a> = Pin<Box<dyn Future<Output = Box<dyn Guard + 'a>> + 'a>>;

/// One user of the lock, from its first poll to its release.
struct User<'a> {
    number: usize,
    writes: bool,
    priority: i8,
    future: Locking<'a>,
    guard: Option<Box<dyn Guard + 'a>>,
}

struct History<'a> {
    lock: &'a Arc<RwLock<u8>>,
    max_readers: usize,
    /// Priorities are drawn from 0 up to this.
    top_priority: i8,
    holding: Vec<User<'a>>,
    waiting: VecDeque<User<'a>>,
    woken: Arc<Mutex<Vec<usize>>>,
}

impl<'a> History<'a> {
    fn has_room_for(&self, writes: bool) -> bool {
        let shares = !writes && !self.holding.iter().any(|user| user.writes);
        self.holding.is_empty() || shares && self.holding.len() < self.max_readers
    }

    fn locking(&self, writes: bool, priority: i8, random: &mut Rng) -> Locking<'a> {
        let (lock, kind) = (self.lock, random.u8(..4));
        Box::pin(async move {
            let owned = Arc::clone(lock);
            match (writes, kind) {
                (false, 0) => {
                    Box::new(owned.read_owned().priority(priority).await) as Box<dyn Guard>
                }
                (false, _) => Box::new(lock.read().priority(priority).await),
                (true, 0) => Box::new(owned.write_owned().priority(priority).await),
                (true, 1) => Box::new(OwnedRwLockWriteGuard::into_mapped(
                    owned.write_owned().priority(priority).await,
                )),
                (true, 2) => Box::new(RwLockWriteGuard::into_mapped(
                    lock.write().priority(priority).await,
                )),
                (true, _) => Box::new(lock.write().priority(priority).await),
            }
        })
    }

    fn poll(&self, user: &mut User<'a>) -> bool {
        let (woken, number) = (Arc::clone(&self.woken), user.number);
        let waker = waker_fn::waker_fn(move || woken.lock().unwrap().push(number));
        if let Poll::Ready(guard) = poll_with(Pin::new(&mut user.future), &waker) {
            user.guard = Some(guard);
        }
        user.guard.is_some()
    }

    fn arrive(&mut self, number: usize, writes: bool, random: &mut Rng) {
        let priority = random.i8(0..=self.top_priority);
        let mut user = User {
            number,
            writes,
            priority,
            future: self.locking(writes, priority, random),
            guard: None,
        };
        let place = self.waiting.partition_point(|it| it.priority >= priority);
        let enters = place == 0 && self.has_room_for(writes);
        assert_eq!(self.poll(&mut user), enters);
        if enters {
            // One that passed the queue was served from its head, which may wake it as well.
            self.woken.lock().unwrap().retain(|&woken| woken != number);
            self.holding.push(user);
        } else {
            self.waiting.insert(place, user);
        }
    }

    /// Checks that just those who are due were woken, in order; returns how many. Some are left
    /// unpolled, to be dropped with their grant.
    fn serve(&mut self, random: &mut Rng) -> usize {
        let mut due = Vec::new();
        while self
            .waiting
            .front()
            .is_some_and(|head| self.has_room_for(head.writes))
        {
            let mut user = self.waiting.pop_front().unwrap();
            assert!(random.u8(..4) == 0 || self.poll(&mut user));
            due.push(user.number);
            self.holding.push(user);
        }
        let woken = std::mem::take(&mut *self.woken.lock().unwrap());
        assert_eq!(woken, due);
        let is_open = self.waiting.is_empty() && self.has_room_for(false);
        assert_eq!(self.lock.try_read().is_ok(), is_open);
        due.len()
    }
}

#[test]
fn random_histories_match_a_plain_lock() {
    let mut longest_run = 0;
    for seed in 0..crate::sized(300, 4) {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let max_readers = [1, 2, 3, 5, 70, 1000][random.usize(..6)];
        let write_every = [3, 30, 300][random.usize(..3)];
        let lock = Arc::new(RwLock::with_max_readers(0, max_readers as u32));
        let mut history = History {
            lock: &lock,
            max_readers,
            top_priority: [0, 2][random.usize(..2)],
            holding: Vec::new(),
            waiting: VecDeque::new(),
            woken: Arc::default(),
        };
        let mut numbers = 0..;
        for _ in 0..4 {
            // A writer, a crowd behind it, and then departures until nobody is left.
            for place in 0..random.usize(1..crate::sized(120, 12)) {
                let writes = place == 0 || random.u32(..write_every) == 0;
                history.arrive(numbers.next().unwrap(), writes, &mut random);
            }
            while let Some(holder) = random.choice(0..history.holding.len()) {
                match (random.u8(..8), random.choice(0..history.waiting.len())) {
                    (0, _) => history.arrive(numbers.next().unwrap(), random.bool(), &mut random),
                    (1, Some(waiter)) => drop(history.waiting.remove(waiter)),
                    _ => drop(history.holding.swap_remove(holder)),
                }
                longest_run = longest_run.max(history.serve(&mut random));
            }
            assert!(lock.try_write().is_ok());
        }
    }
    assert!(
        longest_run > crate::sized(100, 1),
        "no release let in a long run of readers"
    );
}
