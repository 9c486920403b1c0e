//! A channel gives each value to one receiver, and keeps no permit for a value that has gone.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;

use futures_core::Stream;

use crate::anysem::channel::{self, Receiver, StaticChannel, TryRecvError, UnboundedSender};
use crate::harness::*;

/// A receive that owns its receiver, so that it can move to another thread.
fn receive(receiver: &Receiver<u8>) -> impl Future<Output = Option<u8>> + use<> {
    let receiver = receiver.clone();
    async move { receiver.recv().await }
}

/// A permit too many would end the wait early, and one too few would never end it.
fn assert_empty_and_working(sender: &UnboundedSender<u8>, receiver: &Receiver<u8>) {
    let mut next = Parked::new(receiver.recv());
    sender.send(9).unwrap();
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    assert_eq!(next.outcome(), Some(Some(9)));
}

#[test]
fn a_receive_that_races_a_send_gets_the_value() {
    bounded(3, || {
        let (sender, receiver) = channel::unbounded();
        let (other, next) = (sender.clone(), receive(&receiver));
        race![other.send(1).unwrap(), assert_eq!(block_on(next), Some(1))];
        assert_empty_and_working(&sender, &receiver);
    });
}

#[test]
fn a_receive_dropped_during_a_send_leaves_the_value() {
    bounded(3, || {
        let (sender, receiver) = channel::unbounded();
        let (other, dropped) = (sender.clone(), Parked::new(receive(&receiver)));
        race![other.send(1).unwrap(), drop(dropped)];
        assert_eq!(receiver.try_recv(), Ok(1));
        assert_empty_and_working(&sender, &receiver);
    });
}

#[test]
fn a_stream_dropped_during_a_send_passes_the_value_on() {
    bounded(3, || {
        let (sender, receiver) = channel::unbounded();
        let (other, mut stream) = (sender.clone(), receiver.clone());
        let dropped = Parked::new(poll_fn(move |cx| Pin::new(&mut stream).poll_next(cx)));
        let mut behind = Parked::new(receiver.recv());
        race![other.send(1).unwrap(), drop(dropped)];
        assert_eq!(behind.outcome(), Some(Some(1)));
        assert_empty_and_working(&sender, &receiver);
    });
}

#[test]
fn a_newcomer_and_a_dropped_receive_make_one_value_go_once() {
    bounded(3, || {
        let (sender, receiver) = channel::unbounded();
        let dropped = Parked::new(receive(&receiver));
        sender.send(1).unwrap();
        let (first, second) = (receive(&receiver), receive(&receiver));
        let (other, last) = (sender.clone(), Rc::new(Cell::new(None)));
        let keep = last.clone();
        race![drop(dropped), {
            assert_eq!(block_on(first), Some(1));
            keep.set(Some(Parked::new(second)));
            other.send(2).unwrap();
        }];
        assert_eq!(last.take().unwrap().outcome(), Some(Some(2)));
        assert_empty_and_working(&sender, &receiver);
    });
}

#[test]
fn a_value_sent_during_a_close_is_received_or_given_back() {
    bounded(3, || {
        let (sender, receiver) = channel::unbounded();
        let (other, mut waiting) = (sender.clone(), Parked::new(receiver.recv()));
        let was_sent = Rc::new(Cell::new(false));
        let report = was_sent.clone();
        race![report.set(other.send(1).is_ok()), sender.close()];
        sometimes(was_sent.get());
        sometimes(!was_sent.get());
        assert_eq!(waiting.outcome(), Some(was_sent.get().then_some(1)));
    });
}

#[test]
fn a_close_waits_for_room_that_is_being_filled_or_given_back() {
    for value in [Some(1), None] {
        bounded(3, move || {
            let (sender, receiver) = channel::bounded(1);
            // In an `Rc`, so that no drop of a sender ends the channel.
            let (sender, sent) = (Rc::new(sender), Rc::new(Cell::new(None)));
            let (closer, other, report) = (sender.clone(), sender.clone(), sent.clone());
            let mut waiting = Parked::new(receiver.recv());
            race![closer.close(), {
                let room = other.try_reserve();
                sometimes(room.is_ok());
                if let (Ok(room), Some(value)) = (room, value) {
                    room.send(value).unwrap();
                    report.set(Some(value));
                }
            }];
            assert_eq!(waiting.outcome(), Some(sent.get()));
            assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
        });
    }
}

#[test]
fn a_close_during_a_receive_ends_the_channel() {
    bounded(3, || {
        let (sender, receiver) = channel::bounded(1);
        sender.try_send(1).unwrap();
        let receiver = Rc::new(receiver);
        let (closer, taker) = (receiver.clone(), receiver.clone());
        race![closer.close(), assert_eq!(taker.try_recv(), Ok(1))];
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
    });
}

#[test]
fn values_pass_through_a_full_channel_in_order() {
    bounded(1, || {
        let (sender, receiver) = channel::bounded(1);
        sender.try_send(1).unwrap();
        race![block_on(sender.send(2)).unwrap(), {
            let received = [(); 3].map(|()| block_on(receiver.recv()));
            assert_eq!(received, [Some(1), Some(2), None]);
        }];
    });
}

mod static_channel {
    use super::*;

    type Channel = Rc<StaticChannel<u8, 1>>;

    fn receive(channel: &Channel) -> impl Future<Output = Option<u8>> + use<> {
        let channel = channel.clone();
        async move { channel.recv().await }
    }

    #[test]
    fn a_receive_dropped_during_a_send_passes_the_value_on() {
        bounded(3, || {
            let channel = Channel::default();
            let (sender, dropped) = (channel.clone(), Parked::new(receive(&channel)));
            let mut behind = Parked::new(receive(&channel));
            race![sender.try_send(1).unwrap(), drop(dropped)];
            assert_eq!(behind.outcome(), Some(Some(1)));
            assert_eq!(channel.try_recv(), Err(TryRecvError::Empty));
        });
    }

    /// The buffer would overflow if room were freed before its value has gone.
    #[test]
    fn a_sender_gets_room_only_once_the_value_has_left() {
        bounded(2, || {
            let channel = Channel::default();
            channel.try_send(1).unwrap();
            let (sender, receiver) = (channel.clone(), channel.clone());
            race![
                block_on(sender.send(2)).unwrap(),
                assert_eq!(receiver.try_recv(), Ok(1))
            ];
            assert_eq!(channel.try_recv(), Ok(2));
        });
    }

    /// No endpoint is dropped later, which would end a heap channel anyway.
    #[test]
    fn a_close_during_a_send_ends_the_channel_after_that_value() {
        bounded(3, || {
            let (channel, was_sent) = (Channel::default(), Rc::new(Cell::new(false)));
            let (sender, closer, report) = (channel.clone(), channel.clone(), was_sent.clone());
            let mut waiting = Parked::new(receive(&channel));
            race![report.set(sender.try_send(1).is_ok()), closer.close()];
            sometimes(was_sent.get());
            sometimes(!was_sent.get());
            assert_eq!(waiting.outcome(), Some(was_sent.get().then_some(1)));
            assert_eq!(channel.try_recv(), Err(TryRecvError::Closed));
        });
    }
}

mod three_threads {
    use super::*;

    #[test]
    fn a_newcomer_takes_over_from_a_receive_that_is_dropped_during_a_send() {
        bounded(1, || {
            let (sender, receiver) = channel::unbounded();
            let (other, dropped) = (sender.clone(), Parked::new(receive(&receiver)));
            let newcomer = receive(&receiver);
            race![
                other.send(1).unwrap(),
                drop(dropped),
                assert_eq!(block_on(newcomer), Some(1))
            ];
            assert_empty_and_working(&sender, &receiver);
        });
    }
}
