//! `race_two` finds every outcome that trying every schedule does, in fewer executions, except
//! around some spurious wake-ups.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

use anysem_loom_primitives::race_two;
use anysem_loom_primitives::sync::atomic::AtomicUsize;
use anysem_loom_primitives::sync::{Mutex, Notify};

/// The numbers choose one of two atomics.
#[derive(Debug, Clone, Copy)]
enum Step {
    Load(usize, Ordering),
    Add(usize, Ordering),
    Swap(usize, Ordering),
    ClaimIfZero(usize),
    /// Writes this thread's own flag.
    Raise(Ordering),
    /// Reads the other thread's.
    Look(Ordering),
    Lock,
    AddUnderLock(usize),
    Notify,
    /// Sleeps until the other thread's flag is up.
    Wait,
    /// Sleeps until it is notified or wakes spuriously.
    WaitOnce,
}

use Step::*;

type Program = [Vec<Step>; 2];
/// What each thread read, and then what the atomics were left with.
type Outcome = [Vec<usize>; 3];

struct Memory {
    atomics: [AtomicUsize; 2],
    flags: [AtomicUsize; 2],
    lock: Mutex<usize>,
    notify: Notify,
    /// If both threads update this before each step, loom tries both orders there.
    baton: Option<loom::sync::atomic::AtomicUsize>,
    outcome: RefCell<Outcome>,
}

impl Memory {
    fn new(with_baton: bool) -> Self {
        Self {
            atomics: [0, 0].map(AtomicUsize::new),
            flags: [0, 0].map(AtomicUsize::new),
            lock: Mutex::new(0),
            notify: Notify::new(),
            baton: with_baton.then(Default::default),
            outcome: RefCell::default(),
        }
    }

    fn offer_switch(&self) {
        if let Some(baton) = &self.baton {
            baton.fetch_add(1, Relaxed);
        }
    }

    fn run(&self, thread: usize, steps: &[Step]) {
        for &step in steps {
            self.offer_switch();
            let read = self.take(thread, step);
            self.outcome.borrow_mut()[thread].extend(read);
        }
    }

    fn take(&self, thread: usize, step: Step) -> Option<usize> {
        let atomics = &self.atomics;
        match step {
            Load(at, order) => return Some(atomics[at].load(order)),
            Add(at, order) => return Some(atomics[at].fetch_add(1, order)),
            Swap(at, order) => return Some(atomics[at].swap(0, order)),
            ClaimIfZero(at) => {
                let (Ok(old) | Err(old)) = atomics[at].compare_exchange(0, 9, AcqRel, Relaxed);
                return Some(old);
            }
            Look(order) => return Some(self.flags[1 - thread].load(order)),
            Lock => {
                return Some(std::mem::replace(
                    &mut self.lock.lock().unwrap(),
                    thread + 1,
                ));
            }
            AddUnderLock(at) => {
                let mut holder = self.lock.lock().unwrap();
                *holder = thread + 1;
                self.offer_switch();
                return self.take(thread, Add(at, Relaxed));
            }
            Raise(order) => self.flags[thread].store(1, order),
            Notify => self.notify.notify(),
            WaitOnce => self.notify.wait(),
            Wait => {
                let mut slept = false;
                while self.flags[1 - thread].load(Relaxed) == 0 {
                    self.notify.wait();
                    slept = true;
                }
                return Some(slept.into());
            }
        }
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Search {
    RaceTwo,
    EverySchedule,
    LoomAlone,
}

/// Returns the outcomes, and how many executions it took to find them.
fn search(search: Search, program: &Program) -> (BTreeSet<Outcome>, usize) {
    thread_local! {
        static FOUND: RefCell<BTreeSet<Outcome>> = RefCell::default();
        static EXECUTIONS: Cell<usize> = const { Cell::new(0) };
    }

    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = None;
    let program = program.clone();
    builder.check(move || {
        let memory = Rc::new(Memory::new(search == Search::EverySchedule));
        let [first, second] = [0, 1].map(|thread| {
            let (memory, steps) = (Rc::clone(&memory), program[thread].clone());
            move || memory.run(thread, &steps)
        });
        EXECUTIONS.set(EXECUTIONS.get() + 1);
        if search == Search::RaceTwo {
            // Nothing is explored from a repeat, so an outcome that only it has does not count.
            if !race_two(first, second) {
                return;
            }
        } else {
            let other = loom::thread::spawn(second);
            first();
            other.join().unwrap();
        }
        let mut outcome = memory.outcome.take();
        outcome[2].extend(memory.atomics.iter().map(|atomic| atomic.load(Relaxed)));
        FOUND.with_borrow_mut(|found| found.insert(outcome));
    });
    (FOUND.take(), EXECUTIONS.take())
}

#[track_caller]
fn assert_nothing_is_missed(program: &Program) -> BTreeSet<Outcome> {
    let (found, _) = search(Search::RaceTwo, program);
    let (all, _) = search(Search::EverySchedule, program);
    assert_eq!(found, all, "{program:?}");
    found
}

fn random_steps(random: &mut fastrand::Rng, count: usize) -> Vec<Step> {
    let step = |_| {
        let at = random.usize(..2);
        let [load, store, update] = match random.bool() {
            true => [Acquire, Release, AcqRel],
            false => [Relaxed; 3],
        };
        match random.u8(..11) {
            0..=3 => Load(at, load),
            4 => Add(at, update),
            5 => Swap(at, update),
            6 => ClaimIfZero(at),
            7 => Raise(store),
            8 => Look(load),
            9 => Lock,
            _ => AddUnderLock(at),
        }
    };
    (0..count).map(step).collect()
}

#[test]
fn random_programs_lose_no_outcome() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        assert_nothing_is_missed(&[3, 3].map(|count| random_steps(&mut random, count)));
    }
}

#[test]
fn random_programs_that_sleep_lose_no_outcome() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..40 {
        let [mut sleeper, mut waker] = [2, 1].map(|count| random_steps(&mut random, count));
        sleeper.insert(random.usize(..=2), Wait);
        let at = random.usize(..=1);
        waker.splice(at..at, [Raise(Relaxed), Notify]);
        let mut program = [sleeper, waker];
        random.shuffle(&mut program);
        assert_nothing_is_missed(&program);
    }
}

#[test]
fn a_load_can_read_more_writes_than_loom_keeps() {
    let mut program = [vec![Add(0, Relaxed); 10], vec![Load(0, Relaxed)]];
    for _ in 0..2 {
        assert_eq!(assert_nothing_is_missed(&program).len(), 11);
        program.reverse();
    }
}

#[test]
fn a_load_can_come_after_the_other_threads_load_and_write() {
    let program = [
        vec![Load(0, Relaxed)],
        vec![Load(0, Relaxed), Add(0, Relaxed)],
    ];
    assert_eq!(assert_nothing_is_missed(&program).len(), 2);
}

#[test]
fn a_thread_goes_on_after_it_has_waited_for_a_lock() {
    assert_nothing_is_missed(&[vec![AddUnderLock(0)], vec![Add(0, Relaxed), Lock]]);
}

#[test]
fn a_load_after_a_spurious_wake_up_can_still_come_first() {
    let program = [
        vec![
            Load(0, Relaxed),
            WaitOnce,
            Load(0, Relaxed),
            Add(1, Relaxed),
        ],
        vec![Lock, Add(0, Relaxed), Add(1, Relaxed), Notify],
    ];
    // Not against every schedule: loom makes the other thread take a step at a spurious wake-up,
    // and there the baton's step would stand in for a real one.
    let (outcomes, _) = search(Search::RaceTwo, &program);
    assert!(outcomes.is_superset(&search(Search::LoomAlone, &program).0));
    // The second load is before the other thread's first add, and the add is after its second.
    assert!(outcomes.iter().any(|[first, ..]| first == &[0, 0, 1]));
}

#[test]
fn a_sample_of_programs_that_wake_spuriously_keeps_looms_outcomes() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let [mut sleeper, mut waker] = [3, 3].map(|count| random_steps(&mut random, count));
        sleeper.insert(random.usize(..3), WaitOnce);
        waker.push(Notify);
        let mut program = [sleeper, waker];
        random.shuffle(&mut program);
        let (found, _) = search(Search::RaceTwo, &program);
        let (by_loom, _) = search(Search::LoomAlone, &program);
        assert!(found.is_superset(&by_loom), "{program:?}");
    }
}

/// The gap that docs/audit.md states. Whoever closes it can drop that statement too.
#[test]
fn a_spurious_wake_up_can_still_lose_an_outcome_of_looms() {
    let program = [
        vec![Lock, Look(Relaxed), Load(1, Acquire), Notify],
        vec![Load(1, Relaxed), WaitOnce, Add(1, Relaxed), AddUnderLock(0)],
    ];
    let (found, _) = search(Search::RaceTwo, &program);
    let (by_loom, _) = search(Search::LoomAlone, &program);
    assert!(!found.is_superset(&by_loom));
}

#[test]
fn it_takes_fewer_executions_than_loom_alone() {
    let steps = [
        Add(0, Relaxed),
        Load(1, Relaxed),
        Add(1, Relaxed),
        Load(0, Relaxed),
        Load(1, Relaxed),
    ];
    let program = [steps.to_vec(), steps.to_vec()];
    let (found, executions) = search(Search::RaceTwo, &program);
    let (by_loom, looms_executions) = search(Search::LoomAlone, &program);
    assert!(found.is_superset(&by_loom));
    assert!(
        executions < looms_executions,
        "{executions} against {looms_executions}"
    );
}
