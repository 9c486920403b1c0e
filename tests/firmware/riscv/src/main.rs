//! Two cores, and a timer interrupt on each, share semaphores, locks and a pool. They wait,
//! change wakers and cancel at random. The limits must hold, and every permit must come back.
#![no_std]
#![no_main]

mod board;
mod executor;
mod section;

use core::hint::black_box;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker};

use anysem::{BargingSemaphore, Mutex, Pool, RwLock, Semaphore, SemaphorePermit};
use fastrand::Rng;
use portable_atomic::{AtomicUsize, Ordering::SeqCst};

use executor::{WAKES_ACROSS, block_on};

const LIMIT: usize = 3;
/// The run goes on until each of its counts has reached this, however slow the host is.
const ENOUGH: usize = 2_000;

static SEMAPHORE: Semaphore = Semaphore::new(LIMIT);
static COUNTER: Mutex<usize> = Mutex::new(0);
static BARGING: BargingSemaphore = BargingSemaphore::new(1, 2);
static RW_LOCK: RwLock<()> = RwLock::new(());
static POOL: Pool = Pool::new(1);

static PERMITS_IN_USE: AtomicUsize = AtomicUsize::new(0);
static BARGING_IN_USE: AtomicUsize = AtomicUsize::new(0);
/// A reader counts as 1, and a writer as 2.
static RW_LOCK_IN_USE: AtomicUsize = AtomicUsize::new(0);
static JOBS_RUNNING: AtomicUsize = AtomicUsize::new(0);
static LOCKS: AtomicUsize = AtomicUsize::new(0);
static CANCELLED_BY_TASKS: AtomicUsize = AtomicUsize::new(0);
static CANCELLED_BY_INTERRUPTS: AtomicUsize = AtomicUsize::new(0);
/// Core 1 adds a permit when it has finished.
static FINISHED: Semaphore = Semaphore::new(0);

static COUNTS: [(&str, &AtomicUsize); 5] = [
    ("Wakes of core 0 by core 1", &WAKES_ACROSS[0]),
    ("Wakes of core 1 by core 0", &WAKES_ACROSS[1]),
    ("Cancellations by tasks", &CANCELLED_BY_TASKS),
    ("Cancellations by interrupts", &CANCELLED_BY_INTERRUPTS),
    ("Locks of the mutex", &LOCKS),
];

fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Counts `weight` as in use for a moment.
fn occupy(in_use: &AtomicUsize, weight: usize, limit: usize) {
    assert!(
        in_use.fetch_add(weight, SeqCst) + weight <= limit,
        "over the limit"
    );
    (0..50).for_each(|step| _ = black_box(step));
    in_use.sub(weight, SeqCst);
}

fn use_permit(permit: SemaphorePermit<'_>) {
    occupy(&PERMITS_IN_USE, permit.num_permits(), LIMIT);
}

fn acquire_or_cancel(weight: usize, priority: i8, cancellations: &AtomicUsize) {
    match poll_once(pin!(SEMAPHORE.request(weight).priority(priority).acquire())) {
        Poll::Ready(permit) => use_permit(permit.unwrap()),
        Poll::Pending => cancellations.add(1, SeqCst),
    }
}

fn on_timer() {
    acquire_or_cancel(2, 1, &CANCELLED_BY_INTERRUPTS);
    _ = poll_once(pin!(BARGING.acquire()));
    _ = poll_once(pin!(POOL.acquire()));
}

fn play_round(random: &mut Rng) {
    let (weight, priority) = (random.usize(1..=LIMIT), random.i8(-1..=1));
    let request = SEMAPHORE.request(weight).priority(priority);
    match random.u8(..11) {
        0 | 1 => use_permit(block_on(request.acquire()).unwrap()),
        2 => {
            let mut acquire = pin!(request.acquire());
            use_permit(match poll_once(acquire.as_mut()) {
                Poll::Ready(permit) => permit.unwrap(),
                Poll::Pending => block_on(acquire).unwrap(),
            });
        }
        3 | 4 => acquire_or_cancel(weight, priority, &CANCELLED_BY_TASKS),
        5 => {
            SEMAPHORE.reduce_permits(weight);
            SEMAPHORE.add_permits(weight);
        }
        6 => {
            let mut counter = block_on(COUNTER.lock());
            let before = black_box(*counter);
            LOCKS.add(1, SeqCst);
            *counter = before + 1;
        }
        7 => {
            let _permit = block_on(BARGING.acquire()).unwrap();
            occupy(&BARGING_IN_USE, 1, 1);
        }
        8 => {
            let _reader = block_on(RW_LOCK.read());
            occupy(&RW_LOCK_IN_USE, 1, 2);
        }
        9 => {
            let _writer = block_on(RW_LOCK.write());
            occupy(&RW_LOCK_IN_USE, 2, 2);
        }
        _ => block_on(POOL.run(async { occupy(&JOBS_RUNNING, 1, 1) })),
    }
}

extern "C" fn main(core: usize) -> ! {
    let mut random = Rng::with_seed(core as u64);
    while COUNTS.iter().any(|(_, count)| count.load(SeqCst) < ENOUGH) {
        play_round(&mut random);
    }
    if core == 1 {
        // With interrupts masked for good, it holds nothing from here on.
        board::mask_interrupts();
        FINISHED.add_permits(1);
        loop {
            board::wait_for_interrupt();
        }
    }
    block_on(FINISHED.acquire()).unwrap().forget();

    assert_eq!(
        (SEMAPHORE.available_permits(), SEMAPHORE.queued()),
        (LIMIT, 0)
    );
    assert_eq!(*COUNTER.try_lock().unwrap(), LOCKS.load(SeqCst));
    assert!(BARGING.try_acquire().is_ok() && RW_LOCK.try_write().is_ok());
    assert!(poll_once(pin!(POOL.acquire())).is_ready());
    for (name, count) in COUNTS {
        board::print(format_args!("{name:<36}{:>9}", count.load(SeqCst)));
    }
    board::exit(true)
}
