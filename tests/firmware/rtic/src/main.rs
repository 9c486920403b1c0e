//! Under RTIC 2, an interrupt passes samples to a task, which sends them at a steady rate.
#![no_std]
#![no_main]

use core::time::Duration;

use anysem::channel::StaticChannel;
use anysem::{Rate, RateLimiter, Timer, timeout};
use panic_semihosting as _;
use rtic_monotonics::TimerQueueBackend;
use rtic_monotonics::rtic_time::timer_queue::Delay;
use rtic_monotonics::systick::SystickBackend;

rtic_monotonics::systick_monotonic!(Mono, 1_000);

/// `Mono` as anysem's timer. It goes through the backend, whose delay has a type with a name.
/// With the feature `systick-64bit`, the milliseconds never wrap around.
struct Rtic;

impl Timer for Rtic {
    type Sleep = Delay<'static, SystickBackend>;

    fn now(&self) -> Duration {
        Duration::from_millis(SystickBackend::now())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        // RTIC takes a time that is over half its range away for the past.
        const NEVER: u64 = u64::MAX / 4;
        let whole = duration.as_secs().saturating_mul(1000);
        let part = duration.subsec_nanos().div_ceil(1_000_000);
        SystickBackend::timer_queue().delay(whole.min(NEVER) + u64::from(part))
    }
}

static SAMPLES: StaticChannel<u16, 4> = StaticChannel::new();
static RADIO: RateLimiter<Rtic> = RateLimiter::new(Rtic, Rate::per_second(50));

#[rtic::app(device = lm3s6965, dispatchers = [SSI0])]
mod app {
    use cortex_m_semihosting::{debug, hprintln};
    use lm3s6965::Interrupt;

    use super::*;

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(cx: init::Context) -> (Shared, Local) {
        Mono::start(cx.core.SYST, 12_000_000);
        sender::spawn().unwrap();
        (Shared {}, Local {})
    }

    #[task(binds = ADC0_SEQUENCE_0, priority = 2, local = [sample: u16 = 0])]
    fn on_sample(cx: on_sample::Context) {
        *cx.local.sample += 1;
        _ = SAMPLES.try_send(*cx.local.sample); // dropped if the sender has fallen behind
    }

    #[task(priority = 1)]
    async fn sender(_: sender::Context) {
        // On a real board, the converter raises these.
        (0..6).for_each(|_| rtic::pend(Interrupt::ADC0_SEQUENCE_0));

        let (began, mut sent) = (Rtic.now(), 0);
        while let Ok(Some(sample)) = timeout(Rtic, Duration::from_millis(30), SAMPLES.recv()).await
        {
            RADIO.acquire().await;
            hprintln!("sent sample {} at {:?}", sample, Rtic.now() - began);
            sent += 1;
        }

        // Three gaps of 20 ms, and the timeout.
        assert_eq!(sent, 4);
        assert!((90..100).contains(&(Rtic.now() - began).as_millis()));
        let for_ever = Rtic.sleep(Duration::MAX);
        assert!(
            timeout(Rtic, Duration::from_millis(5), for_ever)
                .await
                .is_err()
        );
        debug::exit(debug::EXIT_SUCCESS);
    }
}
