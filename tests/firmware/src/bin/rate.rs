//! Finds how long each call of a `RateLimiter` masks interrupts, and fails if that has grown.
#![no_std]
#![no_main]

use core::cell::Cell;
use core::hint::black_box;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};
use core::time::Duration;

use anysem::{Rate, RateLimiter, Timer};
use anysem_firmware::latency::{on_interrupt, stretch_in_one_run};
use anysem_firmware::waker::CountingWaker;
use anysem_firmware::{IS_M3, exit, print_row};
use cortex_m_rt::{entry, exception};
use fastrand::Rng;
use panic_semihosting as _;

/// For a start or a change of rate. The Cortex-M0 multiplies 64 bits in software.
const MOST_INSTRUCTIONS: u32 = if IS_M3 { 300 } else { 850 };
/// For the calls that copy the log.
const MOST_INSTRUCTIONS_TO_ASK: u32 = 850;

/// Longer than 2^32 ns, and no multiple of a rate, so that no arithmetic gets off lightly.
const PERIOD: Duration = Duration::from_secs(61);
const RATE: Rate = Rate::per(47, PERIOD);
const RATES: [Rate; 3] = [RATE, RATE.burst(9), RATE.unpaced()];

static TASK: CountingWaker = CountingWaker::new();

#[exception]
fn SysTick() {
    static mut RANDOM: Rng = Rng::with_seed(1);
    on_interrupt(RANDOM);
}

/// A clock that the workloads move, since the measurement has the hardware's.
struct Clock(Cell<Duration>);

impl Clock {
    fn advance(&self, by: Duration) {
        self.0.set(self.0.get() + by);
    }
}

struct Sleep<'a>(&'a Clock, Duration);

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if self.0.now() >= self.1 {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl<'a> Timer for &'a Clock {
    type Sleep = Sleep<'a>;

    fn now(&self) -> Duration {
        black_box(self.0.get())
    }

    fn sleep(&self, duration: Duration) -> Sleep<'a> {
        Sleep(self, self.now().saturating_add(duration))
    }
}

type Limiter<'a> = RateLimiter<&'a Clock>;

/// The longest stretch of `call` under each kind of rate, on a log that fills up, overflows after
/// a longer period is set, and then expires all at once.
fn measure(call: fn(&Limiter<'_>, &Clock)) -> u32 {
    let mut longest = 0;
    for rate in RATES {
        let clock = Clock(Cell::new(Duration::from_secs(1 << 20)));
        let limiter = RateLimiter::new(&clock, black_box(rate));
        let fill = |starts, gap| {
            for _ in 0..starts {
                clock.advance(gap);
                black_box(limiter.try_acquire());
            }
        };
        let mut sample = || longest = longest.max(stretch_in_one_run(|| call(&limiter, &clock)));

        sample();
        for gap in [PERIOD / 47, PERIOD / 99, PERIOD / 7] {
            fill(60, gap);
            sample();
        }
        fill(30, PERIOD / 47);
        limiter.set_rate(Rate::per(99, PERIOD * 80).unpaced());
        fill(7, PERIOD * 10);
        clock.advance(PERIOD * 9);
        sample();
        clock.advance(PERIOD * 999);
        sample();
    }
    longest
}

fn start_at_once(limiter: &Limiter<'_>, clock: &Clock) {
    for cost in [47, 1, 3] {
        clock.advance(PERIOD / 40);
        black_box(limiter.try_acquire_many(cost)).unwrap();
    }
}

/// Runs `then` while two callers wait, and returns whether the first has started after it.
fn with_waiters(limiter: &Limiter<'_>, then: impl FnOnce()) -> bool {
    let (first, second) = (
        pin!(limiter.acquire_many(47)),
        pin!(limiter.acquire_many(1)),
    );
    let mut waiters = [Some(first), Some(second)];
    let mut poll_all = || {
        for waiter in &mut waiters {
            waiter.take_if(|waiter| TASK.poll(waiter.as_mut()).is_ready());
        }
        waiters[0].is_none()
    };
    poll_all();
    then();
    poll_all()
}

fn start_after_a_wait(limiter: &Limiter<'_>, clock: &Clock) {
    let late = limiter.rate().period() + Duration::from_millis(3);
    assert!(with_waiters(limiter, || clock.advance(late)));
}

fn change_the_rate(limiter: &Limiter<'_>, _: &Clock) {
    let rate = limiter.rate();
    with_waiters(limiter, || {
        limiter.set_rate(black_box(Rate::per(53, rate.period())));
        limiter.set_rate(rate);
    });
}

fn ask(limiter: &Limiter<'_>, _: &Clock) {
    black_box((limiter.available(), limiter.wait_time(3).unwrap()));
}

#[entry]
fn main() -> ! {
    let [at_once, after_a_wait, set_rate, reports] =
        [start_at_once, start_after_a_wait, change_the_rate, ask].map(measure);
    print_row("RateLimiter masks, a start at once", &[at_once]);
    print_row("  a start after a wait", &[after_a_wait]);
    print_row("  set_rate, with waiters", &[set_rate]);
    print_row("  available, wait_time", &[reports]);

    let longest = at_once.max(after_a_wait).max(set_rate);
    assert!(longest < MOST_INSTRUCTIONS, "a start masks for too long");
    assert!(
        reports < MOST_INSTRUCTIONS_TO_ASK,
        "a question masks for too long"
    );
    exit()
}
