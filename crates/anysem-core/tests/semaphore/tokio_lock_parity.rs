//! One program, compiled against tokio's locks and against ours, must observe the same.

macro_rules! program {
    ($name:ident, $($import:ident)::+) => {
        mod $name {
            use std::pin::Pin;
            use std::sync::Arc;
            use std::task::Poll;

            use $($import)::+::{
                MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard,
                OwnedRwLockMappedWriteGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock,
                RwLockMappedWriteGuard, RwLockReadGuard, RwLockWriteGuard, TryLockError,
            };

            use crate::task::Task;

            type Table = Vec<Vec<u8>>;

            /// Narrows a guard of a table to its first cell in every way, and adds 1 to it.
            macro_rules! add_through {
                ($guard:ident, $mapped:ident, $lock:expr, $is_locked:expr) => {{
                    let whole = $guard::try_map($lock, |table| table.get_mut(9)).unwrap_err();
                    let row = $guard::map(whole, |table| &mut table[0]);
                    let row = $mapped::try_map(row, |row| row.get_mut(9)).unwrap_err();
                    let mut cell = $mapped::map(row, |row| &mut row[0]);
                    *cell += 1;
                    let seen = format!("{cell} {cell:?} {}", $is_locked);
                    drop(cell);
                    let row = $guard::try_map($lock, |table| table.first_mut()).unwrap();
                    *$mapped::try_map(row, |row| row.first_mut()).unwrap() += 1;
                    format!("{seen} {}", $is_locked)
                }};
            }

            /// Downgrades a guard of a table in every way, and reads its first cell.
            macro_rules! read_through {
                ($write:ident, $read:ident, $lock:expr, $state:expr) => {{
                    drop($write::into_mapped($lock));
                    let whole = $write::try_downgrade_map($lock, |table| table.get(9)).unwrap_err();
                    let mut seen = vec![$state];
                    let row = $write::try_downgrade_map(whole, |table| table.first()).unwrap();
                    let row = $read::try_map(row, |row| row.get(9)).unwrap_err();
                    let cell = $read::map(row, |row| &row[0]);
                    seen.push($state);
                    let first = cell.to_string();
                    drop(cell);
                    let row = $write::downgrade_map($lock, |table| &table[0]);
                    let second = *$read::try_map(row, |row| row.first()).unwrap();
                    let whole = $lock.downgrade();
                    seen.push($state);
                    format!("{first} {second} {whole:?} {seen:?}")
                }};
            }

            pub(super) fn every_mutex_item() -> Vec<String> {
                static EMPTY: Mutex<Table> = Mutex::const_new(Vec::new());
                let mut mutex = Mutex::<Table>::default();
                mutex.get_mut().push(vec![0]);
                let mutex = Arc::new(Mutex::from(mutex.into_inner()));
                let error = || mutex.try_lock().err().map(|_: TryLockError| "locked").is_some();
                vec![
                    add_through!(MutexGuard, MappedMutexGuard, mutex.blocking_lock(), error()),
                    add_through!(OwnedMutexGuard, OwnedMappedMutexGuard, mutex.clone().blocking_lock_owned(), error()),
                    add_through!(OwnedMutexGuard, OwnedMappedMutexGuard, mutex.clone().try_lock_owned().unwrap(), error()),
                    std::ptr::eq(MutexGuard::mutex(&Task::new(EMPTY.lock()).finish()), &EMPTY).to_string(),
                    Arc::ptr_eq(OwnedMutexGuard::mutex(&Task::new(mutex.clone().lock_owned()).finish()), &mutex).to_string(),
                    Arc::strong_count(&mutex).to_string(),
                ]
            }

            pub(super) fn every_rwlock_item() -> Vec<String> {
                static ONE: RwLock<u8> = RwLock::const_with_max_readers(1, 1);
                static MANY: RwLock<u8> = RwLock::const_new(2);
                let mut lock = RwLock::<Table>::default();
                lock.get_mut().push(vec![0]);
                let lock = Arc::new(RwLock::from(lock.into_inner()));
                let state = || {
                    let readable = lock.try_read().is_ok();
                    (readable, lock.try_write().is_ok())
                };
                let is_ours = |other: &Arc<RwLock<Table>>| Arc::ptr_eq(other, &lock).to_string();
                let mut seen = vec![
                    add_through!(RwLockWriteGuard, RwLockMappedWriteGuard, lock.blocking_write(), state().0),
                    add_through!(OwnedRwLockWriteGuard, OwnedRwLockMappedWriteGuard, lock.clone().blocking_write_owned(), state().0),
                    read_through!(RwLockWriteGuard, RwLockReadGuard, Task::new(lock.write()).finish(), state()),
                    read_through!(OwnedRwLockWriteGuard, OwnedRwLockReadGuard, lock.clone().try_write_owned().unwrap(), state()),
                ];
                seen.push(format!("{} {}", ONE.blocking_read(), ONE.try_read().is_ok()));
                seen.push(format!("{} {}", Task::new(MANY.read()).finish(), MANY.try_read().is_ok()));
                seen.push(is_ours(OwnedRwLockReadGuard::rwlock(&lock.clone().blocking_read_owned())));
                seen.push(is_ours(OwnedRwLockReadGuard::rwlock(&lock.clone().try_read_owned().unwrap())));
                let guard = lock.clone().try_write_owned().unwrap();
                seen.push(is_ours(OwnedRwLockWriteGuard::rwlock(&guard)));
                seen.push(is_ours(OwnedRwLockMappedWriteGuard::rwlock(&OwnedRwLockWriteGuard::into_mapped(guard))));
                seen.push(Arc::strong_count(&lock).to_string());
                seen
            }

            enum Guard {
                Read(#[expect(dead_code, reason = "it is only held")] OwnedRwLockReadGuard<()>),
                Write(OwnedRwLockWriteGuard<()>),
            }

            /// Reads, writes, cancels, downgrades and releases at random, and logs who gets in.
            pub(super) fn history(seed: u64) -> Vec<(usize, bool)> {
                let mut random = fastrand::Rng::with_seed(seed);
                let lock = Arc::new(RwLock::with_max_readers((), [1, 2, 3, 1_000][random.usize(..4)]));
                let mut waiting: Vec<Task<Pin<Box<dyn Future<Output = Guard>>>>> = Vec::new();
                let (mut held, mut log) = (Vec::new(), Vec::new());
                for _ in 0..100 {
                    let (lock, before) = (lock.clone(), waiting.len());
                    let pick = random.usize(..1 << 16);
                    match random.u8(..12) {
                        0..=2 => waiting.push(Task::new(Box::pin(async { Guard::Read(lock.read_owned().await) }))),
                        3 => waiting.push(Task::new(Box::pin(async { Guard::Write(lock.write_owned().await) }))),
                        4 => held.extend(lock.try_read_owned().map(Guard::Read)),
                        5 => held.extend(lock.try_write_owned().map(Guard::Write)),
                        6 if before > 0 => drop(waiting.remove(pick % before)),
                        7 => match held.pop() {
                            Some(Guard::Write(guard)) => held.push(Guard::Read(guard.downgrade())),
                            other => held.extend(other),
                        },
                        _ if !held.is_empty() => drop(held.remove(pick % held.len())),
                        _ => {}
                    }
                    // Some grants are left unpolled, so that they can be cancelled too.
                    let (polls_all, is_new) = (random.bool(), waiting.len() > before);
                    for index in (0..waiting.len()).rev() {
                        log.push((index, waiting[index].wakes() > 0));
                        if polls_all || (is_new && index == before) {
                            if let Poll::Ready(guard) = waiting[index].poll() {
                                held.push(guard);
                                waiting.remove(index);
                            }
                        }
                    }
                    let writes = held.iter().any(|guard| matches!(guard, Guard::Write(_)));
                    assert!(!writes || held.len() == 1, "a writer is not alone");
                    log.push((held.len(), writes));
                }
                log
            }
        }
    };
}

program!(ours, anysem_core);
program!(theirs, tokio::sync);

#[test]
fn every_item_of_the_mutex_does_the_same() {
    assert_eq!(ours::every_mutex_item(), theirs::every_mutex_item());
}

#[test]
fn every_item_of_the_rwlock_does_the_same() {
    assert_eq!(ours::every_rwlock_item(), theirs::every_rwlock_item());
}

#[test]
fn random_histories_let_the_same_readers_and_writers_in() {
    for seed in 0..crate::sized(200, 1) {
        assert_eq!(ours::history(seed), theirs::history(seed), "seed {seed}");
    }
}
