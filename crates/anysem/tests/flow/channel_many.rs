//! Several values in one call, beside tokio's channel where it has the same call.

use std::cell::RefCell;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::pin;
use std::task::Poll::{Pending, Ready};

use anysem::channel::{self, PollSender, TryRecvError, TrySendError};
use anysem_testkit::CountingWaker;
use futures_util::{FutureExt, SinkExt};
use tokio::sync::mpsc;

/// What a script of edge cases sees on the channel in the module `$channel`, whose errors are in `$errors`.
macro_rules! edge_cases {
    ($($channel:ident)::+, $($errors:ident)::+) => {{
        #[allow(unused_mut)]
        let (sender, mut receiver) = $($channel)::+::channel(4);
        let (mut seen, mut values) = (Vec::new(), vec![0]);
        for step in 1..=3 {
            for count in [0, 1, 2, 4, 5, usize::MAX] {
                let waited = sender.reserve_many(count).now_or_never();
                let waited = waited.map(|room| room.map(|room| room.len()).ok());
                let tried = sender.try_reserve_many(count).map(|room| room.len());
                seen.push(format!("{count}: {waited:?}, {:?}", tried.as_ref().ok()));
                if count <= 4 {
                    let is_full = matches!(tried, Err($($errors)::+::TrySendError::Full(())));
                    seen.push(format!("full: {is_full}"));
                }
            }
            if step == 1 {
                let rooms = sender.try_reserve_many(4).unwrap();
                rooms.zip(1..=3).for_each(|(room, value)| _ = room.send(value));
            } else {
                receiver.close();
            }
        }
        for limit in [0, 2, usize::MAX, 1] {
            let added = receiver.recv_many(&mut values, limit).now_or_never();
            seen.push(format!("{limit}: {added:?}, {values:?}"));
        }
        seen
    }};
}

#[test]
fn edge_cases_end_as_on_tokio() {
    let expected = edge_cases!(mpsc, mpsc::error);
    assert_eq!(edge_cases!(channel, channel), expected);
}

#[test]
fn a_batch_leaves_other_receivers_their_values_and_frees_its_room() {
    let (waker, (sender, receiver)) = (CountingWaker::new(), channel::bounded(4));
    let mut values = Vec::new();
    let mut other = pin!(receiver.recv());
    {
        let mut batch = pin!(receiver.recv_many(&mut values, 9));
        assert_eq!(waker.poll(batch.as_mut()), Pending);
        assert_eq!(waker.poll(other.as_mut()), Pending);
        (1..=4).for_each(|value| sender.try_send(value).unwrap());
        assert_eq!(waker.poll(batch), Ready(3));
    }
    assert_eq!((values, sender.capacity()), (vec![1, 2, 3], 3));
    assert_eq!(waker.poll(other), Ready(Some(4)));
}

#[test]
fn a_large_reservation_is_not_passed_and_its_unused_room_ends_a_closed_channel() {
    let (waker, (sender, receiver)) = (CountingWaker::new(), channel::bounded(3));
    sender.try_send(1).unwrap();
    let mut all = pin!(sender.reserve_many(3));
    assert!(waker.poll(all.as_mut()).is_pending());
    assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)));
    assert_eq!(receiver.try_recv(), Ok(1));
    let Ready(Ok(mut rooms)) = waker.poll(all) else {
        panic!("all the room is free");
    };

    receiver.close();
    rooms.next().unwrap().send(2).unwrap();
    assert_eq!((rooms.len(), receiver.try_recv()), (2, Ok(2)));
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    drop(rooms);
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
}

#[test]
fn a_sink_waits_for_room_and_lets_go_of_the_channel_when_closed() {
    let (waker, (sender, receiver)) = (CountingWaker::new(), channel::bounded(1));
    let mut sink = PollSender::new(sender);
    assert!(matches!(waker.poll(pin!(sink.send(1))), Ready(Ok(()))));
    assert!(waker.poll(pin!(sink.send(2))).is_pending());
    assert_eq!(receiver.try_recv(), Ok(1));

    // The dropped `send` has left it with room.
    assert!(waker.poll(pin!(SinkExt::close(&mut sink))).is_ready());
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
    assert!(matches!(waker.poll(pin!(sink.send(3))), Ready(Err(_))));
}

#[test]
fn every_end_is_unwind_safe_whatever_the_values() {
    fn is_unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    type Value = &'static RefCell<u8>;
    is_unwind_safe::<(channel::Sender<Value>, channel::UnboundedSender<Value>)>();
    is_unwind_safe::<(channel::Receiver<Value>, channel::StaticChannel<Value, 1>)>();
    is_unwind_safe::<(
        channel::Reservation<'_, Value>,
        channel::OwnedReservation<Value>,
    )>();
    is_unwind_safe::<channel::Reservations<'_, Value>>();
}
