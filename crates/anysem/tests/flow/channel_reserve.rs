use std::cell::Cell;
use std::future::poll_fn;
use std::mem::{ManuallyDrop, forget};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use allocation_counter::measure;
use anysem::channel::{self, PollSender, SendError, Sender, TryRecvError, TrySendError};
use anysem_testkit::CountingWaker;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

/// Whether the poll succeeded, if it was ready.
fn reserve<T>(sender: &mut PollSender<T>, waker: &CountingWaker) -> Poll<bool> {
    waker.poll(pin!(poll_fn(|cx| sender
        .poll_reserve(cx)
        .map(|room| room.is_ok()))))
}

#[test]
fn capacity_counts_values_and_every_kind_of_reservation() {
    let (sender, receiver) = channel::channel(4);
    sender.try_send(1).unwrap();
    let borrowed = sender.try_reserve().unwrap();
    let owned = sender.clone().try_reserve_owned().unwrap();
    let awaited = sender.clone().reserve_owned().now_or_never().unwrap();
    assert_eq!((sender.capacity(), sender.max_capacity()), (0, 4));
    assert_eq!(sender.try_reserve().err(), Some(TrySendError::Full(())));
    let refused = sender.clone().try_reserve_owned();
    assert!(matches!(refused, Err(TrySendError::Full(_))));

    drop(borrowed);
    assert_eq!(owned.release().capacity(), 2);
    assert_eq!(awaited.unwrap().send(2).unwrap().capacity(), 2);
    assert_eq!((receiver.try_recv(), receiver.try_recv()), (Ok(1), Ok(2)));
    assert_eq!(sender.capacity(), 4);
}

/// Takes room, and returns what ends that: by sending the value, or else by giving the room back.
type Reserve = fn(&Sender<u8>) -> Box<dyn FnOnce(Option<u8>) + '_>;

/// Some leak their sender, so that its drop cannot be what ends the channel.
const RESERVATIONS: [Reserve; 5] = [
    |sender| {
        let room = sender.try_reserve().unwrap();
        Box::new(|value| _ = value.map(|value| room.send(value).unwrap()))
    },
    |sender| {
        let room = sender.clone().try_reserve_owned().unwrap();
        Box::new(|value| match value {
            Some(value) => forget(room.send(value).unwrap()),
            None => forget(room.release()),
        })
    },
    |sender| {
        let room = sender.clone().try_reserve_owned().unwrap();
        Box::new(|value| _ = value.map(|value| room.send(value).unwrap()))
    },
    |sender| {
        let mut sender = ManuallyDrop::new(ready_poll_sender(sender));
        Box::new(move |value| match value {
            Some(value) => sender.send_item(value).unwrap(),
            None => assert!(sender.abort_send()),
        })
    },
    |sender| {
        let mut sender = ready_poll_sender(sender);
        sender.close();
        Box::new(move |value| _ = value.map(|value| sender.send_item(value).unwrap()))
    },
];

fn ready_poll_sender(sender: &Sender<u8>) -> PollSender<u8> {
    let mut sender = PollSender::new(sender.clone());
    assert_eq!(
        reserve(&mut sender, &CountingWaker::new()),
        Poll::Ready(true)
    );
    sender
}

#[test]
fn receivers_wait_for_a_reservation_that_was_made_before_the_close() {
    for reserve in RESERVATIONS {
        for value in [Some(2), None] {
            let (sender, receiver) = channel::bounded(3);
            sender.try_send(1).unwrap();
            let finish = reserve(&sender);
            receiver.close();
            assert_eq!(sender.try_send(9), Err(TrySendError::Closed(9)));
            assert_eq!(receiver.try_recv(), Ok(1));
            assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
            let waker = CountingWaker::new();
            let (mut first, mut second) = (pin!(receiver.recv()), pin!(receiver.recv()));
            assert!(waker.poll(first.as_mut()).is_pending());
            assert!(waker.poll(second.as_mut()).is_pending());

            finish(value);
            assert_eq!(waker.wakes(), 2);
            assert_eq!(waker.poll(first), Poll::Ready(value));
            assert_eq!(waker.poll(second), Poll::Ready(None));
        }
    }
}

#[test]
fn a_wait_for_room_delays_the_end_only_while_it_has_been_given_some() {
    type Wait = fn(&Sender<u8>) -> LocalBoxFuture<'_, bool>;
    let waits: [Wait; 4] = [
        |sender| sender.send(1).map(|it| it.is_ok()).boxed_local(),
        |sender| sender.reserve().map(|it| it.is_ok()).boxed_local(),
        |sender| {
            sender
                .clone()
                .reserve_owned()
                .map(|it| it.is_ok())
                .boxed_local()
        },
        |sender| {
            let mut sender = PollSender::new(sender.clone());
            poll_fn(move |cx| sender.poll_reserve(cx).map(|it| it.is_ok())).boxed_local()
        },
    ];
    for (wait, is_polled) in waits.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let (waker, (sender, receiver)) = (CountingWaker::new(), channel::bounded(1));
        let room = sender.try_reserve().unwrap();
        let [mut granted, mut behind] = [wait(&sender), wait(&sender)];
        assert!(waker.poll(pin!(&mut granted)).is_pending());
        assert!(waker.poll(pin!(&mut behind)).is_pending());
        drop(room);
        receiver.close();
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
        if is_polled {
            assert_eq!(waker.poll(pin!(&mut granted)), Poll::Ready(false));
        } else {
            drop(granted);
        }
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
    }
}

#[test]
fn a_reservation_gives_its_value_back_once_the_receivers_are_gone() {
    let (sender, receiver) = channel::bounded(2);
    let (borrowed, owned) = (sender.try_reserve(), sender.clone().try_reserve_owned());
    drop(receiver);
    assert_eq!(borrowed.unwrap().send(1), Err(SendError(1)));
    assert_eq!(owned.unwrap().send(2).err(), Some(SendError(2)));
}

#[test]
fn a_leaked_reservation_ends_with_the_last_sender() {
    let (sender, receiver) = channel::bounded::<()>(1);
    forget(sender.try_reserve());
    drop(sender);
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
}

#[test]
fn polled_senders_wait_in_order_and_an_abort_passes_the_room_on() {
    let (sender, receiver) = channel::bounded(1);
    let waker = CountingWaker::new();
    let mut a = PollSender::new(sender);
    assert_eq!(reserve(&mut a, &waker), Poll::Ready(true));
    let (mut b, mut c) = (a.clone(), a.clone());
    assert!(reserve(&mut b, &waker).is_pending() && reserve(&mut c, &waker).is_pending());
    assert_eq!(reserve(&mut a, &waker), Poll::Ready(true), "it stays ready");

    assert_eq!(
        (a.abort_send(), a.abort_send(), waker.wakes()),
        (true, false, 1)
    );
    assert!(reserve(&mut c, &waker).is_pending());
    assert!(b.abort_send());
    assert_eq!(reserve(&mut c, &waker), Poll::Ready(true));
    c.send_item(1).unwrap();
    assert!(reserve(&mut c, &waker).is_pending());
    assert_eq!(receiver.try_recv(), Ok(1));
}

#[test]
fn a_closed_poll_sender_may_use_its_room_and_then_lets_go_of_the_channel() {
    let (sender, receiver) = channel::bounded(1);
    let (waker, mut sender) = (CountingWaker::new(), PollSender::new(sender));
    assert_eq!(reserve(&mut sender, &waker), Poll::Ready(true));
    sender.close();
    assert!(sender.is_closed() && sender.clone().is_closed() && !receiver.is_closed());
    sender.send_item(1).unwrap();
    assert!(receiver.is_closed());
    assert_eq!(reserve(&mut sender, &waker), Poll::Ready(false));
    assert_eq!(sender.send_item(2).unwrap_err().into_inner(), Some(2));
    assert_eq!(receiver.try_recv(), Ok(1));
}

#[test]
fn closing_the_channel_fails_a_polled_wait_and_gives_a_value_back() {
    let (sender, receiver) = channel::bounded(1);
    let (waker, mut ready) = (CountingWaker::new(), PollSender::new(sender));
    let mut waiting = ready.clone();
    assert_eq!(reserve(&mut ready, &waker), Poll::Ready(true));
    assert!(reserve(&mut waiting, &waker).is_pending());
    drop(receiver);
    assert_eq!(
        (waker.wakes(), reserve(&mut waiting, &waker)),
        (1, Poll::Ready(false))
    );
    assert!(waiting.is_closed() && waiting.get_ref().is_none());
    assert_eq!(ready.send_item(1).unwrap_err().into_inner(), Some(1));
}

#[test]
fn sending_without_a_reservation_is_named() {
    let (sender, _receiver) = channel::bounded(1);
    let send = AssertUnwindSafe(|| PollSender::new(sender).send_item(1));
    crate::assert_panics_naming("before `poll_reserve`", send);
}

#[test]
fn polled_waits_allocate_only_at_first() {
    let (sender, mut receiver) = channel::bounded(1);
    let mut sender = PollSender::new(sender);
    let cx = &mut Context::from_waker(Waker::noop());
    let allocated = measure(|| {
        for value in 0..100 {
            assert!(sender.poll_reserve(cx).is_ready());
            sender.send_item(value).unwrap();
            assert!(sender.poll_reserve(cx).is_pending());
            assert_eq!(receiver.poll_recv(cx), Poll::Ready(Some(value)));
        }
    });
    assert!(allocated.count_total <= 3, "{allocated:?}");
}

#[test]
fn what_a_service_would_store_is_sync_even_if_the_values_are_not() {
    fn stored<T: Send + Sync>(_: &T) {}
    let (sender, receiver) = channel::bounded::<Cell<u8>>(2);
    stored(&(sender.reserve(), sender.closed(), receiver.recv()));
    stored(&(
        sender.clone().reserve_owned(),
        sender.clone().try_reserve_owned(),
    ));
    stored(&(PollSender::new(sender.clone()), receiver.clone()));
    stored(&channel::bounded(1).0.send(1));
}
