use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use anysem::{KeyedPool, Spawn};
use futures_util::future::join_all;

use crate::support::{Jobs, assert_all_free, poll_once, waiting};

#[test]
fn each_key_has_its_own_limit() {
    let (executor, jobs) = Jobs::new();
    let pool = KeyedPool::new(2);
    let runs = [10, 11, 12, 20, 21, 22].map(|id| pool.run(id / 10, jobs.job(id, 5)));
    assert_eq!(pool.active_keys(), 2);
    executor.block_on(join_all(runs));
    assert_eq!(jobs.order(), [10, 11, 20, 21, 12, 22]);
    assert_eq!(jobs.times(), [0, 0, 0, 0, 5, 5]);
    assert_eq!(pool.active_keys(), 0);
}

#[test]
fn a_backlog_on_one_key_does_not_shut_out_another() {
    let (executor, jobs) = Jobs::new();
    let pool = KeyedPool::new(2).overall_limit(2);
    let spawn = |id| executor.spawn(pool.run(id / 10, jobs.job(id, 5)));
    let _tasks = [10, 11, 12, 13, 14, 15, 20].map(spawn);
    executor.block_on(pool.overall().wait_idle());
    assert_eq!(jobs.order(), [10, 11, 20, 12, 13, 14, 15]);
    assert_eq!((jobs.gauge.peak(), jobs.now()), (2, 20));
    assert_all_free(pool.overall(), 2);
}

#[test]
fn giving_up_in_either_line_frees_the_key_and_every_slot() {
    let pool = KeyedPool::new(1).overall_limit(1);
    let held = pool.try_acquire("a").unwrap();
    assert!(pool.try_acquire("a").is_none() && pool.try_acquire("b").is_none());
    assert_eq!(pool.active_keys(), 1);
    let behind_key = waiting(pool.acquire("a"));
    let behind_overall = waiting(pool.acquire("b"));
    let mut last = waiting(pool.clone().acquire("b"));
    drop((behind_key, behind_overall, held));
    assert_eq!(pool.active_keys(), 1);
    assert!(poll_once(&mut last).is_ready());
    assert_eq!(pool.active_keys(), 0);
    assert_all_free(pool.overall(), 1);
}

#[test]
fn keys_may_collide_and_may_call_back_into_the_pool() {
    static POOL: LazyLock<KeyedPool<Nosy>> = LazyLock::new(|| KeyedPool::new(1));
    struct Nosy(u8);
    impl Hash for Nosy {
        fn hash<H: Hasher>(&self, _: &mut H) {
            POOL.active_keys();
        }
    }
    impl PartialEq for Nosy {
        fn eq(&self, other: &Self) -> bool {
            POOL.active_keys();
            self.0 == other.0
        }
    }
    impl Eq for Nosy {}
    impl Drop for Nosy {
        fn drop(&mut self) {
            POOL.active_keys();
        }
    }
    let [first, _second, _third] = [1, 2, 3].map(|key| POOL.try_acquire(Nosy(key)).unwrap());
    drop(first);
    let free = [1, 2, 3].map(|key| POOL.try_acquire(Nosy(key)).is_some());
    assert_eq!(free, [true, false, false]);
}

#[test]
#[should_panic = "limit must be at least 1"]
fn a_limit_of_zero_for_each_key_panics_at_once() {
    KeyedPool::<u8>::new(0);
}
