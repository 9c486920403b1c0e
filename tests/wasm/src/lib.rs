//! A `Limiter` on JavaScript's timer, with jobs that are not `Send`.

mod timer;

use std::cell::Cell;
use std::time::Duration;

use anysem::{Error, Limiter, Rate, Retry, Timer};
use wasm_bindgen::prelude::wasm_bindgen;

use timer::JsTimer;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Panics, which node reports as an exception, unless every policy that needs the timer works.
#[wasm_bindgen]
pub async fn check() {
    std::panic::set_hook(Box::new(|panic| {
        wasm_bindgen::throw_str(&panic.to_string())
    }));
    let timer = JsTimer::new();
    let api = Limiter::builder(timer)
        .limit(2)
        .rate(Rate::per_second(100))
        .retry(Retry::new().retries(1).first_delay(ms(5)))
        .build();

    let (running, peak) = (&Cell::new(0), &Cell::new(0));
    let tripled = api.map(0..5, |item, attempt| async move {
        running.set(running.get() + 1);
        peak.set(peak.get().max(running.get()));
        timer.sleep(ms(25)).await;
        running.set(running.get() - 1);
        if attempt == 1 {
            Ok(item * 3)
        } else {
            Err("busy")
        }
    });
    assert_eq!(tripled.await, [0, 3, 6, 9, 12].map(Ok));
    assert!(peak.get() <= 2);

    let paced = Limiter::builder(timer).rate(Rate::per_second(20)).build();
    let began = timer.now();
    for _ in 0..3 {
        drop(paced.acquire().key("tenant").await.unwrap());
    }
    assert!(timer.now() - began >= ms(100));

    let hung = api.run_once(async {
        timer.sleep(Duration::MAX).await;
        Ok::<(), ()>(())
    });
    assert_eq!(hung.attempt_timeout(ms(20)).await, Err(Error::TimedOut));
}
