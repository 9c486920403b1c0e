//! `StaticChannel` beside the heap channel, whose own tests then speak for both.

use std::rc::Rc;

use allocation_counter::measure;
use anysem::channel::{self, StaticChannel};
use anysem_testkit::CountingWaker;
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

/// What a seeded history of calls, polls and cancellations sees, and who is woken when.
macro_rules! history {
    ($seed:expr, $sender:expr, $receiver:expr) => {{
        let (mut rng, mut seen) = (Rng::with_seed($seed), Vec::new());
        let mut waits = Vec::<(LocalBoxFuture<'_, String>, CountingWaker)>::new();
        for value in 0..200 {
            let new = CountingWaker::new();
            match (rng.u8(..12), rng.choice(0..waits.len())) {
                (0, _) => seen.push(format!("{:?}", $sender.try_send(value))),
                (1, _) => seen.push(format!("{:?}", $receiver.try_recv())),
                (2 | 3, _) => waits.push(($sender.send(value).map(debug).boxed_local(), new)),
                (4 | 5, _) => waits.push(($receiver.recv().map(debug).boxed_local(), new)),
                (6, Some(index)) => drop(waits.remove(index)),
                (7, _) if value > 180 => $sender.close(),
                (_, Some(index)) => {
                    let (wait, waker) = &mut waits[index];
                    let polled = waker.poll(std::pin::Pin::new(wait));
                    seen.push(debug(
                        polled.map(|output| (waits.remove(index).1.wakes(), output)),
                    ));
                }
                _ => {}
            }
            seen.push(debug(($sender.len(), $sender.is_closed())));
        }
        seen
    }};
}

fn debug(value: impl std::fmt::Debug) -> String {
    format!("{value:?}")
}

#[test]
fn random_histories_match_the_heap_channel() {
    for seed in 0..100 {
        let (inline, (sender, receiver)) = (StaticChannel::<u8, 3>::new(), channel::bounded(3));
        let expected = history!(seed, sender, receiver);
        assert_eq!(history!(seed, inline, inline), expected, "seed {seed}");
    }
}

#[test]
fn it_never_allocates_and_drops_what_is_left() {
    let (value, waker) = (Rc::new(()), CountingWaker::new());
    let allocated = measure(|| {
        let channel = StaticChannel::<_, 2>::new();
        let mut recv = std::pin::pin!(channel.recv());
        assert!(waker.poll(recv.as_mut()).is_pending());
        assert!((0..2).all(|_| channel.try_send(value.clone()).is_ok()));
        assert!(waker.poll(recv).is_ready());
        assert_eq!(Rc::strong_count(&value), 2);
    });
    assert_eq!((allocated.count_total, Rc::strong_count(&value)), (0, 1));
}
