//! Interrupts each call with each other call, at every instruction, and checks the outcome at once,
//! before a later release could make up for a lost wake-up.
#![no_std]
#![no_main]

mod channel;
mod party;
mod preempt;

use core::pin::pin;

use anysem::Semaphore;
use anysem_firmware::systick::CYCLES_PER_INSTRUCTION;
use anysem_firmware::waker::CountingWaker;
use anysem_firmware::{exit, print_row};
use cortex_m_rt::entry;
use panic_semihosting as _;

use party::{CALLS, Call, Party};
use preempt::preempt;

const TASK: usize = 0;
const INTERRUPT: usize = 1;

/// The free permits, and who waits for how many. Each party also holds one.
type Scene = (usize, &'static [(usize, usize)]);

const SCENES: [Scene; 7] = [
    (1, &[]),
    (0, &[(TASK, 1)]),
    (0, &[(INTERRUPT, 1)]),
    (1, &[(TASK, 2)]),
    (1, &[(INTERRUPT, 2)]),
    (1, &[(TASK, 2), (INTERRUPT, 1)]),
    (1, &[(INTERRUPT, 2), (TASK, 1)]),
];

/// Returns whether the interrupt came too late to overlap.
fn play(scene: Scene, calls: [Call; 2], cycles: u32) -> bool {
    static WAKERS: [[CountingWaker; 2]; 2] = [const { [const { CountingWaker::new() }; 2] }; 2];
    let (free, queue) = scene;
    let semaphore = Semaphore::new(free + 2);
    let (task_acquire, interrupt_acquire) = (pin!(None), pin!(None));
    let mut parties = [
        Party::new(&semaphore, task_acquire, &WAKERS[TASK]),
        Party::new(&semaphore, interrupt_acquire, &WAKERS[INTERRUPT]),
    ];
    for &(party, weight) in queue {
        parties[party].acquire(weight, 0);
    }

    let [task, interrupt] = &mut parties;
    let too_late = preempt(cycles, || task.make(calls[TASK]), &mut || {
        interrupt.make(calls[INTERRUPT])
    });

    let check = |holds: bool, fault: &str| {
        assert!(
            holds,
            "{fault}: {calls:?} in {scene:?} after {cycles} cycles"
        );
    };
    for party in &mut parties {
        check(party.look(), "wrong number of wake-ups");
    }
    let total = free + 2 + parties.iter().map(|party| party.added).sum::<usize>();
    let held: usize = parties.iter().map(Party::held).sum();
    check(held <= total, "too many permits are held");
    // Within a priority, every scene queues the heaviest first.
    let head = parties.iter().filter_map(Party::waiting_for).max();
    let is_due = |(_, weight)| semaphore.is_closed() || weight <= total - held;
    check(!head.is_some_and(is_due), "a waiter is stranded");
    let waiting = parties.iter().filter_map(Party::waiting_for).count();
    check(semaphore.queued() == waiting, "the queue's length is wrong");
    let free = if waiting > 0 { 0 } else { total - held };
    check(
        semaphore.available_permits() == free,
        "the free count is wrong",
    );

    for party in &mut parties {
        party.leave();
    }
    check(semaphore.available_permits() == total, "permits are lost");
    too_late
}

/// Plays with the interrupt at each instruction in turn, and counts the plays in which it overlapped.
fn sweep(play: impl Fn(u32) -> bool) -> usize {
    let offsets = (0..).step_by(CYCLES_PER_INSTRUCTION as usize);
    offsets.take_while(|&cycles| !play(cycles)).count()
}

fn pairs<T: Copy>(calls: &[T]) -> impl Iterator<Item = [T; 2]> {
    let with_each = |&task| calls.iter().map(move |&interrupt| [task, interrupt]);
    calls.iter().flat_map(with_each)
}

#[entry]
fn main() -> ! {
    let (mut on_semaphore, mut on_channel) = (0, 0);
    for scene in SCENES {
        for calls in pairs(&CALLS) {
            on_semaphore += sweep(|cycles| play(scene, calls, cycles));
        }
    }
    for scene in channel::SCENES {
        for calls in pairs(&channel::CALLS) {
            on_channel += sweep(|cycles| channel::play(scene, calls, cycles));
        }
    }
    for (name, overlaps) in [
        ("Interruptions, Semaphore", on_semaphore),
        ("Interruptions, StaticChannel", on_channel),
    ] {
        print_row(name, &[overlaps]);
        assert!(overlaps > 10_000, "too few to be a test");
    }
    exit()
}
