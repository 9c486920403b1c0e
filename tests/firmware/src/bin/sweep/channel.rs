//! The sweep's scenes and checks for a `StaticChannel`.

use core::pin::{Pin, pin};
use core::task::Poll;

use anysem::channel::{StaticChannel, TryRecvError};
use anysem_firmware::waker::CountingWaker;

use crate::preempt::preempt;
use crate::{INTERRUPT, TASK};

const CAPACITY: usize = 2;

/// Each value is a bit of its own, so a sum of values tells which they were.
type Channel = StaticChannel<u32, CAPACITY>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    TrySend,
    TryRecv,
    /// These two start a wait. If there is one, they poll that.
    Send,
    Recv,
    Cancel,
    Close,
}

use Call::*;

pub const CALLS: [Call; 6] = [TrySend, TryRecv, Send, Recv, Cancel, Close];

/// The calls that come first, and who makes them.
type Scene = &'static [(usize, Call)];

pub const SCENES: [Scene; 8] = [
    &[],
    &[(TASK, TrySend)],
    &[(TASK, Recv)],
    &[(INTERRUPT, Recv)],
    &[(TASK, Recv), (INTERRUPT, Recv), (TASK, TrySend)],
    &[(TASK, TrySend), (TASK, TrySend), (TASK, Send)],
    &[(TASK, TrySend), (TASK, TrySend), (INTERRUPT, Send)],
    &[
        (TASK, TrySend),
        (TASK, TrySend),
        (TASK, Send),
        (INTERRUPT, Send),
        (TASK, TryRecv),
    ],
];

/// The values that were sent and received.
type Moved = (u32, u32);

async fn wait(channel: &Channel, call: Call, value: u32) -> Moved {
    if call == Send {
        (channel.send(value).await.map_or(0, |()| value), 0)
    } else {
        (0, channel.recv().await.unwrap_or(0))
    }
}

struct Party<'a, 'pin, F> {
    channel: &'a Channel,
    start: fn(&'a Channel, Call, u32) -> F,
    wait: Pin<&'pin mut Option<F>>,
    waits_in: Option<Call>,
    waker: &'static CountingWaker,
    value: u32,
    sent: u32,
    received: u32,
}

impl<F: Future<Output = Moved>> Party<'_, '_, F> {
    fn make(&mut self, call: Call) {
        self.value <<= 1;
        match call {
            TrySend => self.sent += self.channel.try_send(self.value).map_or(0, |()| self.value),
            TryRecv => self.received += self.channel.try_recv().unwrap_or(0),
            Send | Recv => {
                if self.waits_in.is_none() {
                    self.waits_in = Some(call);
                    self.wait
                        .set(Some((self.start)(self.channel, call, self.value)));
                }
                self.poll();
            }
            Cancel => self.end_wait(),
            Close => self.channel.close(),
        }
    }

    fn poll(&mut self) {
        let polled = self
            .wait
            .as_mut()
            .as_pin_mut()
            .map(|wait| self.waker.poll(wait));
        if let Some(Poll::Ready((sent, received))) = polled {
            self.sent += sent;
            self.received += received;
            self.end_wait();
        }
    }

    fn end_wait(&mut self) {
        self.waits_in = None;
        self.wait.set(None);
    }
}

/// Returns whether the interrupt came too late to overlap.
pub fn play(scene: Scene, calls: [Call; 2], cycles: u32) -> bool {
    static WAKERS: [CountingWaker; 2] = [const { CountingWaker::new() }; 2];
    let channel = Channel::new();
    let mut parties = [(TASK, pin!(None)), (INTERRUPT, pin!(None))];
    let mut parties = parties.each_mut().map(|(index, slot)| Party {
        channel: &channel,
        start: wait,
        wait: slot.as_mut(),
        waits_in: None,
        waker: &WAKERS[*index],
        value: 1 << (*index * 16),
        sent: 0,
        received: 0,
    });
    for &(party, call) in scene {
        parties[party].make(call);
    }

    let [task, interrupt] = &mut parties;
    let too_late = preempt(cycles, || task.make(calls[TASK]), &mut || {
        interrupt.make(calls[INTERRUPT])
    });

    let check = |holds: bool, fault: &str| {
        assert!(
            holds,
            "{fault}: {calls:?} in {scene:?} after {cycles} cycles"
        );
    };
    // As an executor would, poll only those who are woken.
    while let Some(woken) = parties.iter_mut().find(|it| it.waker.take_wakes() > 0) {
        woken.poll();
    }
    for call in parties.iter().filter_map(|party| party.waits_in) {
        let len = if call == Send { CAPACITY } else { 0 };
        check(
            channel.len() == len && !channel.is_closed(),
            "a waiter is stranded",
        );
    }

    parties.iter_mut().for_each(Party::end_wait);
    _ = WAKERS.each_ref().map(CountingWaker::take_wakes);
    let left: u32 = core::iter::from_fn(|| channel.try_recv().ok()).sum();
    let [task, interrupt] = &parties;
    let received = task.received + interrupt.received + left;
    check(
        task.sent + interrupt.sent == received,
        "a value is lost or doubled",
    );
    if channel.is_closed() {
        check(
            channel.try_recv() == Err(TryRecvError::Closed),
            "it never ends",
        );
    } else {
        let room = (0..=CAPACITY).filter(|_| channel.try_send(0).is_ok());
        check(room.count() == CAPACITY, "the room is wrong");
    }
    too_late
}
