//! One program, compiled against tokio's semaphore and against ours, must observe the same.

macro_rules! program {
    ($name:ident, $($import:ident)::+) => {
        mod $name {
            use std::sync::Arc;
            use std::task::Poll;

            use $($import)::+::{
                AcquireError, OwnedSemaphorePermit, Semaphore, SemaphorePermit, TryAcquireError,
            };

            use crate::task::Task;

            pub(super) fn every_item() -> Vec<String> {
                static SEMAPHORE: Semaphore = Semaphore::const_new(20);
                let mut borrowed: SemaphorePermit<'_> = SEMAPHORE.try_acquire().unwrap();
                borrowed.merge(SEMAPHORE.try_acquire_many(2).unwrap());
                borrowed.merge(SEMAPHORE.blocking_acquire().unwrap());
                borrowed.merge(SEMAPHORE.blocking_acquire_many(2).unwrap());
                borrowed.merge(Task::new(SEMAPHORE.acquire()).finish().unwrap());
                borrowed.split(3).unwrap().forget();

                let shared = Arc::new(Semaphore::new(Semaphore::MAX_PERMITS.min(20)));
                let mut owned: OwnedSemaphorePermit = shared.clone().try_acquire_owned().unwrap();
                owned.merge(shared.clone().try_acquire_many_owned(2).unwrap());
                owned.merge(shared.clone().blocking_acquire_owned().unwrap());
                owned.merge(shared.clone().blocking_acquire_many_owned(2).unwrap());
                owned.merge(Task::new(shared.clone().acquire_owned()).finish().unwrap());
                owned.merge(Task::new(shared.clone().acquire_many_owned(2)).finish().unwrap());
                owned.split(4).unwrap().forget();

                let short = shared.try_acquire_many(99).unwrap_err();
                shared.close();
                let closed: AcquireError = shared.blocking_acquire().unwrap_err();
                let describe = |error: TryAcquireError| match error {
                    TryAcquireError::Closed => format!("closed: {error}"),
                    TryAcquireError::NoPermits => format!("short: {error}"),
                };
                vec![
                    format!("{} {}", borrowed.num_permits(), borrowed.split(99).is_none()),
                    format!("{} {}", owned.num_permits(), owned.split(99).is_none()),
                    borrowed.semaphore().available_permits().to_string(),
                    Arc::clone(owned.semaphore()).available_permits().to_string(),
                    format!("{closed} {closed:?}"),
                    describe(short),
                    describe(shared.try_acquire().unwrap_err()),
                ]
            }

            pub(super) fn random_history(seed: u64) -> Vec<String> {
                let mut random = fastrand::Rng::with_seed(seed);
                let semaphore = Semaphore::new(random.usize(..5));
                let (mut tasks, mut held, mut seen) = (Vec::new(), Vec::new(), Vec::new());
                for _ in 0..150 {
                    let amount = random.u32(..4);
                    let mut task = random.choice(0..tasks.len());
                    let permit = random.choice(0..held.len());
                    match (random.u8(..100), task.take(), permit) {
                        (0..25, ..) => {
                            task = Some(tasks.len());
                            tasks.push(Task::new(semaphore.acquire_many(amount)));
                        }
                        (25..50, index, _) => task = index,
                        (50..60, Some(index), _) => drop(tasks.remove(index)),
                        (60..85, _, Some(index)) => drop(held.swap_remove(index)),
                        (85..90, ..) => match semaphore.try_acquire_many(amount) {
                            Ok(permit) => held.push(permit),
                            Err(error) => seen.push(error.to_string()),
                        },
                        (90..95, ..) => semaphore.add_permits(amount as usize),
                        (95..100, ..) => seen.push(semaphore.forget_permits(amount as usize).to_string()),
                        _ => {}
                    }
                    if let Some((index, Poll::Ready(permit))) = task.map(|index| (index, tasks[index].poll())) {
                        tasks.remove(index);
                        held.push(permit.unwrap());
                    }
                    let wakes: Vec<_> = tasks.iter().map(Task::wakes).collect();
                    seen.push(format!("{} {} {wakes:?}", semaphore.available_permits(), held.len()));
                }
                semaphore.close();
                for mut task in tasks {
                    seen.push(format!("{} {}", task.wakes(), task.finish().is_err()));
                }
                drop(held);
                seen.push(format!("{} {}", semaphore.available_permits(), semaphore.is_closed()));
                seen
            }
        }
    };
}

program!(theirs, tokio::sync);
program!(ours, anysem_core);

#[test]
fn every_item_behaves_the_same() {
    assert_eq!(ours::every_item(), theirs::every_item());
}

#[test]
fn random_histories_look_the_same() {
    for seed in 0..crate::sized(300, 1) {
        assert_eq!(
            ours::random_history(seed),
            theirs::random_history(seed),
            "seed {seed}"
        );
    }
}

#[test]
fn nothing_is_larger() {
    let (ours, theirs) = (
        anysem_core::Semaphore::new(1),
        tokio::sync::Semaphore::new(1),
    );
    assert!(size_of_val(&ours) <= size_of_val(&theirs));
    assert!(size_of_val(&ours.acquire()) <= size_of_val(&theirs.acquire()));
    assert!(size_of_val(&ours.try_acquire()) <= size_of_val(&theirs.try_acquire()));
}
