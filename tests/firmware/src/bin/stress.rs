//! Tasks on two executors share a limit, time out and cancel, while a timer interrupt releases
//! permits at random instructions. At the end every permit is accounted for.
#![no_std]
#![no_main]

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use anysem::{Mutex, Pool, Semaphore, SemaphorePermit, timeout};
use anysem_embassy::Embassy;
use anysem_firmware::systick::{self, CYCLES_PER_INSTRUCTION};
use anysem_firmware::{IS_M3, clock, exit, print_row, urgent};
use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_futures::select::{Either, select};
use embassy_futures::yield_now;
use embassy_time::Timer;
use fastrand::Rng;
use panic_semihosting as _;
use portable_atomic::AtomicUsize;

const RELEASES: usize = 100_000;
const PERMITS: usize = 3;
const SLOTS: usize = 2;
const SIGNAL_CAP: usize = 4;
/// In instructions. Interrupts that came any faster would starve the main executor.
const MAX_GAP: u32 = if IS_M3 { 6_000 } else { 12_000 };

/// Its permits go round.
static LIMIT: Semaphore = Semaphore::new(PERMITS);
/// The interrupt makes its permits, and tasks use them up. Closing it ends the run.
static SIGNALS: Semaphore = Semaphore::new(0);
static POOL: Pool = Pool::new(SLOTS);
static TURNS: Mutex<usize> = Mutex::new(0);

/// A permit that the next interrupt will release, as it would at the end of a transfer.
static LENT: critical_section::Mutex<Cell<Option<InUse>>> =
    critical_section::Mutex::new(Cell::new(None));

struct Count(AtomicUsize);

impl Count {
    /// Returns the sum.
    fn add(&self, amount: usize) -> usize {
        self.0.fetch_add(amount, Relaxed) + amount
    }

    fn subtract(&self, amount: usize) {
        self.0.sub(amount, Relaxed);
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

macro_rules! counts {
    ($($name:ident),*) => { $(static $name: Count = Count(AtomicUsize::new(0));)* };
}
counts!(
    TASKS_LEFT,
    PERMITS_IN_USE,
    SLOTS_IN_USE,
    TURNS_TAKEN,
    SIGNALS_MADE,
    SIGNALS_USED
);
counts!(
    RELEASED,
    RELEASED_TO_QUEUE,
    GRANTED,
    GRANTED_URGENTLY,
    TIMED_OUT,
    CANCELLED
);

/// Permits of `LIMIT`, counted apart from it.
struct InUse(SemaphorePermit<'static>);

impl InUse {
    fn new(permit: SemaphorePermit<'static>) -> Self {
        assert!(
            PERMITS_IN_USE.add(permit.num_permits()) <= PERMITS,
            "over the limit"
        );
        Self(permit)
    }

    fn lend(self) {
        let earlier = critical_section::with(|section| LENT.borrow(section).replace(Some(self)));
        drop(earlier);
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        PERMITS_IN_USE.subtract(self.0.num_permits());
    }
}

fn note_release(to_queue: bool) {
    RELEASED.add(1);
    RELEASED_TO_QUEUE.add(to_queue.into());
}

#[exception]
fn SysTick() {
    static mut RANDOM: Rng = Rng::with_seed(0);
    static mut TICKS_LEFT: usize = 2 * RELEASES;
    *TICKS_LEFT -= 1;
    assert!(*TICKS_LEFT > 0, "stuck after {} releases", RELEASED.get());

    let to_queue = LIMIT.queued() > 0;
    if let Some(lent) = critical_section::with(|section| LENT.borrow(section).take()) {
        drop(lent);
        note_release(to_queue);
    } else if let Ok(permit) = LIMIT.try_acquire() {
        InUse::new(permit).lend();
    }

    let to_queue = SIGNALS.queued() > 0;
    let made = if SIGNALS.available_permits() < SIGNAL_CAP && RANDOM.bool() {
        SIGNALS.add_permits(1);
        1
    } else {
        SIGNALS.add_permits_up_to(2, SIGNAL_CAP)
    };
    if made > 0 {
        SIGNALS_MADE.add(made);
        note_release(to_queue);
    }
    if RELEASED.get() >= RELEASES {
        SIGNALS.close();
    }

    clock::tick();
    let gap = RANDOM.u32(..MAX_GAP * CYCLES_PER_INSTRUCTION);
    systick::interrupt_after(gap);
}

#[derive(Clone, Copy, PartialEq)]
enum Temper {
    /// Sets no timer, so that nothing hides a lost wake-up.
    Patient,
    Hasty,
    /// Hasty, on the interrupt's executor.
    Urgent,
}

struct Worker {
    temper: Temper,
    random: Rng,
}

impl Worker {
    /// Waits for `job`, times out, or cancels it as soon as it has queued.
    async fn attempt<T>(&mut self, job: impl Future<Output = T>) -> Option<T> {
        if self.temper == Temper::Patient {
            return Some(job.await);
        }
        if self.random.u8(..3) == 0 {
            let Either::First(output) = select(job, async {}).await else {
                CANCELLED.add(1);
                return None;
            };
            return Some(output);
        }
        let limit = Duration::from_millis(self.random.u64(1..4));
        let output = timeout(Embassy, limit, job).await;
        TIMED_OUT.add(output.is_err().into());
        output.ok()
    }

    async fn use_limit(&mut self) {
        let weight = self.random.usize(1..=PERMITS);
        let request = LIMIT.request(weight).priority(self.random.i8(-2..=2));
        let Some(permit) = self.attempt(request.acquire()).await else {
            return;
        };
        let permit = InUse::new(permit.unwrap());
        GRANTED.add(1);
        GRANTED_URGENTLY.add((self.temper == Temper::Urgent).into());
        if self.random.bool() {
            permit.lend();
        } else {
            yield_now().await;
        }
    }

    async fn use_signals(&mut self) {
        let weight = self.random.u32(1..=8);
        if let Some(Ok(signals)) = self.attempt(SIGNALS.acquire_many(weight)).await {
            SIGNALS_USED.add(signals.num_permits());
            signals.forget();
        }
    }

    async fn use_pool(&mut self) {
        if let Some(_slot) = self.attempt(POOL.acquire()).await {
            assert!(SLOTS_IN_USE.add(1) <= SLOTS, "over the pool's limit");
            yield_now().await;
            SLOTS_IN_USE.subtract(1);
        }
    }

    async fn use_mutex(&mut self) {
        if let Some(mut turns) = self.attempt(TURNS.lock()).await {
            *turns = TURNS_TAKEN.add(1);
            yield_now().await;
            assert_eq!(*turns, TURNS_TAKEN.get(), "two hold the mutex");
        }
    }
}

#[embassy_executor::task(pool_size = 9)]
async fn work(mut worker: Worker) {
    while !SIGNALS.is_closed() {
        match worker.random.u8(..8) {
            0 => worker.use_pool().await,
            1 => worker.use_mutex().await,
            2 => worker.use_signals().await,
            _ => worker.use_limit().await,
        }
        // Leaves time for the main executor.
        if worker.temper == Temper::Urgent {
            Timer::after_ticks(worker.random.u64(1..4)).await;
        }
    }
    TASKS_LEFT.subtract(1);
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let urgent = urgent::start();
    let mut seeds = Rng::with_seed(1);
    let mut task = |temper| {
        TASKS_LEFT.add(1);
        let random = seeds.fork();
        work(Worker { temper, random }).unwrap()
    };
    for _ in 0..3 {
        spawner.spawn(task(Temper::Patient));
        spawner.spawn(task(Temper::Hasty));
        urgent.spawn(task(Temper::Urgent));
    }
    systick::interrupt_after(0);
    while TASKS_LEFT.get() > 0 {
        Timer::after_ticks(100).await;
    }
    systick::stop_interrupts();
    drop(critical_section::with(|section| {
        LENT.borrow(section).take()
    }));

    assert_eq!((LIMIT.available_permits(), LIMIT.queued()), (PERMITS, 0));
    let unused = SIGNALS_MADE.get() - SIGNALS_USED.get();
    assert_eq!((SIGNALS.available_permits(), SIGNALS.queued()), (unused, 0));
    assert_eq!((POOL.running(), POOL.queued()), (0, 0));
    let slots = [(); SLOTS + 1].map(|()| POOL.try_acquire());
    assert_eq!(slots.iter().flatten().count(), SLOTS);
    assert!(TURNS.try_lock().is_ok());

    for (name, count) in [
        ("Releases by the interrupt", &RELEASED),
        ("  with someone queued", &RELEASED_TO_QUEUE),
        ("Grants of the shared limit", &GRANTED),
        ("  to the interrupt's executor", &GRANTED_URGENTLY),
        ("Time-outs", &TIMED_OUT),
        ("Cancellations", &CANCELLED),
    ] {
        print_row(name, &[count.get()]);
        assert!(count.get() >= RELEASES / 100, "too few to be a test");
    }
    exit()
}
