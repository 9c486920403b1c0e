//! Tasks that take turns with a semaphore, and check that they never hold more than its limit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anysem_redis::{Permit, Semaphore};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::until;

#[derive(Default)]
struct Record {
    held: Vec<Arc<Permit>>,
    /// When each turn began, and which task had it.
    starts: Vec<(Instant, usize)>,
    losses: usize,
}

pub(crate) struct Traffic {
    tasks: JoinSet<()>,
    record: Arc<Mutex<Record>>,
}

impl Traffic {
    /// One task for each of `semaphores`. Any error but a lost lease fails the test.
    pub(crate) fn start(semaphores: &[Semaphore], limit: usize) -> Self {
        let (mut tasks, record) = (JoinSet::new(), Arc::default());
        for (task, semaphore) in semaphores.iter().enumerate() {
            tasks.spawn(take_turns(
                semaphore.clone(),
                limit,
                task,
                Arc::clone(&record),
            ));
        }
        Self { tasks, record }
    }

    /// Waits until every task has had a few more turns.
    pub(crate) async fn flows(&mut self) {
        let before = self.record.lock().starts.len();
        until(async || {
            if let Some(ended) = self.tasks.try_join_next() {
                ended.unwrap();
            }
            let starts = &self.record.lock().starts[before..];
            let turns = |task| starts.iter().filter(|start| start.1 == task).count();
            (0..self.tasks.len()).all(|task| turns(task) >= 3)
        })
        .await;
    }

    pub(crate) fn longest_gap(&self) -> Duration {
        let starts = &self.record.lock().starts;
        let gaps = starts.windows(2).map(|pair| pair[1].0 - pair[0].0);
        gaps.max().unwrap()
    }

    pub(crate) fn lost_leases(&self) -> usize {
        self.record.lock().losses
    }
}

async fn take_turns(semaphore: Semaphore, limit: usize, task: usize, record: Arc<Mutex<Record>>) {
    for turn in task.. {
        let weight = 1 + turn % limit;
        let permit = Arc::new(semaphore.acquire_many(weight as u32).await.unwrap());
        {
            let mut record = record.lock();
            record.starts.push((Instant::now(), task));
            record.held.push(permit.clone());
            let live = record.held.iter().filter(|permit| !permit.is_lost());
            let held: usize = live.map(|permit| permit.num_permits()).sum();
            assert!(held <= limit, "{held} of {limit} are held");
        }
        tokio::time::sleep(Duration::from_millis(10 + turn as u64 % 4 * 15)).await;
        record.lock().held.retain(|it| !Arc::ptr_eq(it, &permit));
        if let Err(error) = Arc::into_inner(permit).unwrap().release().await {
            assert!(error.is_lease_lost(), "{error}");
            record.lock().losses += 1;
        }
    }
}
