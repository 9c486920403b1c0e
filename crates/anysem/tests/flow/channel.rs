use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll::{Pending, Ready};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use allocation_counter::measure;
use anysem::channel::{self, SendError, TryRecvError, TrySendError};
use anysem::{Spawn, Timer, timeout};
use anysem_testkit::{CountingWaker, Executor, ms};
use fastrand::Rng;
use futures_util::{FutureExt, StreamExt};

#[test]
fn a_dropped_receive_leaves_its_value_to_the_next() {
    let (sender, receiver) = channel::unbounded();
    let [first_waker, next_waker] = [(); 2].map(|()| CountingWaker::new());
    let (mut first, mut next) = (Box::pin(receiver.recv()), Box::pin(receiver.recv()));
    assert_eq!(first_waker.poll(first.as_mut()), Pending);
    assert_eq!(next_waker.poll(next.as_mut()), Pending);

    sender.send(1).unwrap();
    assert_eq!((first_waker.wakes(), next_waker.wakes()), (1, 0));
    assert_eq!(
        receiver.try_recv(),
        Err(TryRecvError::Empty),
        "nobody overtakes"
    );
    drop(first);
    assert_eq!(next_waker.wakes(), 1);
    assert_eq!(next_waker.poll(next.as_mut()), Ready(Some(1)));
}

#[test]
fn a_dropped_next_leaves_its_value_to_any_later_use_of_that_receiver() {
    let waker = CountingWaker::new();
    for way in ["next", "recv", "try_recv", "drop"] {
        let (sender, mut receiver) = channel::unbounded();
        assert_eq!(waker.poll(pin!(receiver.next())), Pending);
        sender.send(1).unwrap();
        sender.send(2).unwrap();
        assert_eq!(receiver.try_recv(), Ok(1));
        let got = match way {
            "next" => waker.poll(pin!(receiver.next())),
            "recv" => waker.poll(pin!(receiver.recv())),
            "try_recv" => Ready(receiver.try_recv().ok()),
            _ => {
                let other = receiver.clone();
                drop(receiver);
                Ready(other.try_recv().ok())
            }
        };
        assert_eq!(got, Ready(Some(2)), "{way}");
    }
}

#[test]
fn a_receiver_whose_next_was_dropped_keeps_no_second_value_from_the_others() {
    for way in ["recv", "try_recv", "blocking_recv"] {
        let (waker, (sender, mut a)) = (CountingWaker::new(), channel::unbounded());
        let b = a.clone();
        assert_eq!(waker.poll(pin!(a.next())), Pending);
        sender.send(1).unwrap();
        sender.send(2).unwrap();
        let first = match way {
            "recv" => Executor::new().block_on(a.recv()),
            "try_recv" => a.try_recv().ok(),
            _ => a.blocking_recv(),
        };
        assert_eq!((first, b.try_recv()), (Some(1), Ok(2)), "{way}");
    }
}

#[test]
fn the_memory_of_a_million_values_is_given_back_as_they_are_received() {
    let (sender, receiver) = channel::unbounded();
    let allocated = measure(|| {
        (0..1_000_000_u64).for_each(|value| sender.send(value).unwrap());
        assert!((0..999_990).all(|value| receiver.try_recv() == Ok(value)));
    });
    assert!(allocated.bytes_current <= 8 * 1024, "{allocated:?}");
}

#[test]
fn a_waker_that_panics_in_a_close_strands_nobody() {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("a broken waker");
        }
    }
    for broken in 0..3 {
        let (sender, receiver) = channel::bounded::<()>(1);
        // The only value is kept for this receive, so that both sides have to wait.
        let mut first = pin!(receiver.recv());
        assert_eq!(CountingWaker::new().poll(first.as_mut()), Pending);
        sender.try_send(()).unwrap();
        let mut waits = [
            receiver.recv().map(drop).boxed(),
            sender.reserve().map(drop).boxed(),
            sender.closed().boxed(),
        ];
        let (sound, panics) = (CountingWaker::new(), Waker::from(Arc::new(Panics)));
        for (index, wait) in waits.iter_mut().enumerate() {
            let waker = if index == broken {
                panics.clone()
            } else {
                sound.waker()
            };
            assert_eq!(wait.poll_unpin(&mut Context::from_waker(&waker)), Pending);
        }
        assert!(catch_unwind(AssertUnwindSafe(|| sender.close())).is_err());
        assert_eq!(sound.wakes(), 2);
        assert!(waits.into_iter().all(|wait| wait.now_or_never().is_some()));
    }
}

#[test]
fn closed_waits_for_the_last_receiver_and_takes_no_room() {
    let (waker, (sender, receiver)) = (CountingWaker::new(), channel::bounded(1));
    let mut closed = pin!(sender.closed());
    assert_eq!(waker.poll(closed.as_mut()), Pending);
    sender.try_send(1).unwrap();
    assert_eq!((receiver.clone().try_recv(), waker.wakes()), (Ok(1), 0));
    drop(receiver);
    assert_eq!((waker.wakes(), waker.poll(closed)), (1, Ready(())));

    let (unbounded, _) = channel::unbounded::<()>();
    assert_eq!(waker.poll(pin!(unbounded.closed())), Ready(()));
}

#[test]
fn threads_block_until_there_is_room_or_a_value_or_a_close() {
    let (sender, receiver) = channel::bounded(1);
    let producer =
        std::thread::spawn(move || (0..).find_map(|value| sender.blocking_send(value).err()));
    assert!((0..1000).all(|value| receiver.blocking_recv() == Some(value)));
    receiver.close();
    let SendError(refused) = producer.join().unwrap().unwrap();
    assert!(std::iter::from_fn(|| receiver.blocking_recv()).eq(1000..refused));
}

#[test]
fn closing_gives_a_waiting_sender_its_value_back_and_keeps_the_buffered_ones() {
    let (waker, (sender, receiver)) = (CountingWaker::new(), channel::bounded(1));
    sender.try_send("buffered").unwrap();
    let mut send = pin!(sender.send("waiting"));
    assert_eq!(waker.poll(send.as_mut()), Pending);

    receiver.close();
    assert_eq!(waker.wakes(), 1);
    assert_eq!(waker.poll(send), Ready(Err(SendError("waiting"))));
    assert_eq!(sender.try_send("late"), Err(TrySendError::Closed("late")));
    assert_eq!(waker.poll(pin!(receiver.recv())), Ready(Some("buffered")));
    assert_eq!(waker.poll(pin!(receiver.recv())), Ready(None));
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
}

#[test]
fn a_value_promised_just_before_the_close_still_arrives() {
    let (waker, (sender, mut receiver)) = (CountingWaker::new(), channel::unbounded());
    assert_eq!(waker.poll(pin!(receiver.next())), Pending);
    sender.send(1).unwrap();
    drop(sender);
    assert_eq!(
        waker.poll(pin!(receiver.collect::<Vec<_>>())),
        Ready(vec![1])
    );
}

#[test]
fn senders_get_room_in_order_and_a_dropped_one_passes_it_on() {
    let (waker, (sender, receiver)) = (CountingWaker::new(), channel::bounded(1));
    let reservation = Executor::new().block_on(sender.reserve()).unwrap();
    let mut sends = [1, 2, 3].map(|value| Box::pin(sender.send(value)));
    assert!(
        sends
            .iter_mut()
            .all(|send| waker.poll(send.as_mut()).is_pending())
    );
    let [first, mut second, mut third] = sends;

    drop(reservation);
    assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)));
    drop(first);
    assert_eq!(waker.poll(third.as_mut()), Pending);
    assert_eq!(waker.poll(second.as_mut()), Ready(Ok(())));
    assert_eq!((receiver.len(), receiver.try_recv()), (1, Ok(2)));
    assert_eq!(waker.poll(third.as_mut()), Ready(Ok(())));
}

#[test]
fn only_the_last_sender_closes_the_channel() {
    let (waker, (sender, receiver)) = (CountingWaker::new(), channel::unbounded::<()>());
    let mut recv = pin!(receiver.recv());
    assert_eq!(waker.poll(recv.as_mut()), Pending);
    drop(sender.clone());
    assert!(!receiver.is_closed());
    drop(sender);
    assert_eq!((waker.wakes(), waker.poll(recv)), (1, Ready(None)));
}

#[test]
fn the_last_receiver_takes_the_unreceived_values_with_it() {
    let (value, (sender, receiver)) = (Arc::new(()), channel::unbounded());
    // Dropping this value drops a sender of the same channel, which takes the channel's lock.
    struct Message(#[expect(dead_code)] (Arc<()>, channel::UnboundedSender<Message>));
    sender
        .send(Message((value.clone(), sender.clone())))
        .unwrap();
    drop(receiver.clone());
    assert_eq!(Arc::strong_count(&value), 2);
    drop(receiver);
    assert_eq!(Arc::strong_count(&value), 1);
    assert!(sender.is_closed());
}

#[test]
fn impatient_senders_and_receivers_lose_and_repeat_nothing() {
    const EACH: u32 = 100;
    for seed in 0..50 {
        let (executor, mut rng) = (Executor::new(), Rng::with_seed(seed));
        let capacity = rng.usize(1..4);
        let (sender, receiver) = channel::bounded(capacity);
        let patience = |rng: &mut Rng| -> Duration { ms(rng.u64(1..4)) };
        let _senders = [0, 1, 2].map(|id| {
            let (sender, clock, mut rng) = (sender.clone(), executor.clock(), rng.fork());
            executor.spawn(async move {
                for value in id * EACH..(id + 1) * EACH {
                    while timeout(clock.clone(), patience(&mut rng), sender.send(value))
                        .await
                        .is_err()
                    {}
                    assert!(sender.len() <= capacity);
                    clock.sleep(ms(rng.u64(..6))).await;
                }
            })
        });
        drop(sender);
        let receivers = [(); 3].map(|()| {
            let (mut receiver, clock, mut rng) = (receiver.clone(), executor.clock(), rng.fork());
            executor.spawn(async move {
                let mut got = Vec::new();
                loop {
                    let next = if rng.bool() {
                        timeout(clock.clone(), patience(&mut rng), receiver.recv()).await
                    } else {
                        timeout(clock.clone(), patience(&mut rng), receiver.next()).await
                    };
                    match next {
                        Ok(None) => return got,
                        next => got.extend(next.ok().flatten()),
                    }
                    clock.sleep(ms(rng.u64(..6))).await;
                }
            })
        });
        let mut got = receivers.map(|task| executor.block_on(task)).concat();
        got.sort();
        assert_eq!(got, Vec::from_iter(0..3 * EACH), "seed {seed}");
    }
}

#[test]
fn a_nonsense_capacity_is_named() {
    for capacity in [0, usize::MAX] {
        crate::assert_panics_naming("capacity", || channel::bounded::<()>(capacity));
    }
}
