//! Processes and their store on one virtual clock, with a network that delays, repeats and loses.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use anysem::channel::{self, Receiver, UnboundedSender};
use anysem::limiter::Builder;
use anysem::limiter::fleet::{Message, Reply, Store, WakeUp};
use anysem::{Limiter, Timer, timeout};
use anysem_testkit::{Clock, Executor, ms, secs};
use fastrand::Rng;

use super::server::Server;
use crate::support::Jobs;

/// After this long without a reply, a message has failed.
pub(super) const TIMEOUT: Duration = secs(1);

#[derive(Clone, Copy, Debug)]
pub(super) struct Weather {
    /// Each way. It varies by half.
    pub(super) delay: Duration,
    /// The parts of all messages, replies and wake-ups.
    pub(super) lost: f64,
    pub(super) repeated: f64,
}

pub(super) const CALM: Weather = Weather {
    delay: ms(1),
    lost: 0.0,
    repeated: 0.0,
};

pub(super) struct Process {
    pub(super) is_cut_off: Cell<bool>,
    /// None of its tasks is polled before then.
    pub(super) stopped_until: Cell<Duration>,
    pub(super) wake_ups: UnboundedSender<WakeUp>,
}

pub(super) struct Fleet {
    pub(super) executor: Executor,
    pub(super) jobs: Jobs,
    pub(super) server: RefCell<Server>,
    pub(super) weather: Cell<Weather>,
    pub(super) messages: Cell<usize>,
    processes: RefCell<Vec<Rc<Process>>>,
    rng: RefCell<Rng>,
}

impl Fleet {
    pub(super) fn new(seed: u64, weather: Weather) -> Rc<Self> {
        let (executor, jobs) = Jobs::new();
        Rc::new(Self {
            executor,
            jobs,
            server: RefCell::default(),
            weather: Cell::new(weather),
            messages: Cell::new(0),
            processes: RefCell::default(),
            rng: RefCell::new(Rng::with_seed(seed)),
        })
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.jobs.clock
    }

    pub(super) fn process(&self, index: usize) -> Rc<Process> {
        Rc::clone(&self.processes.borrow()[index])
    }

    pub(super) fn run_for(&self, time: Duration) {
        self.executor.block_on(self.clock().sleep(time));
    }

    /// Starts so many processes in calm weather.
    pub(super) fn start<const N: usize>(
        self: &Rc<Self>,
        policies: impl Fn(Builder) -> Builder,
    ) -> [Limiter; N] {
        let weather = self.weather.replace(CALM);
        let limiters = [(); N].map(|()| {
            let ((wake_ups, heard), member) = (channel::unbounded(), self.processes.borrow().len());
            let (is_cut_off, stopped_until) = Default::default();
            self.processes.borrow_mut().push(Rc::new(Process {
                is_cut_off,
                stopped_until,
                wake_ups,
            }));
            let store = Connection {
                fleet: Rc::clone(self),
                member,
                heard,
            };
            let joining = policies(self.jobs.limiter()).build_shared(store);
            let (limiter, task) = self.executor.block_on(joining).unwrap();
            self.spawn_in(member, task);
            limiter
        });
        self.weather.set(weather);
        limiters
    }

    /// Spawns a task that stops when its process does.
    pub(super) fn spawn_in(&self, process: usize, task: impl Future + 'static) {
        let (process, clock) = (self.process(process), self.clock().clone());
        let stoppable = async move {
            let (mut task, mut stop) = (pin!(task), None);
            poll_fn(|cx| {
                let rest = process.stopped_until.get().saturating_sub(clock.now());
                if !rest.is_zero()
                    && stop
                        .insert(Box::pin(clock.sleep(rest)))
                        .as_mut()
                        .poll(cx)
                        .is_pending()
                {
                    return Poll::Pending;
                }
                task.as_mut().poll(cx).map(drop)
            })
            .await;
        };
        self.executor.spawn_local(stoppable).detach();
    }

    /// Calls `arrive` after a delay: once, or never, or again much later.
    fn carry(self: &Rc<Self>, member: usize, arrive: impl Fn(&Rc<Self>) + Clone + 'static) {
        let (weather, mut rng) = (self.weather.get(), self.rng.borrow_mut());
        let is_lost = self.process(member).is_cut_off.get() || rng.f64() < weather.lost;
        let first = (!is_lost).then(|| weather.delay.mul_f64(0.5 + rng.f64()));
        let again =
            (!is_lost && rng.f64() < weather.repeated).then(|| secs(15).mul_f64(rng.f64().powi(4)));
        for delay in first.into_iter().chain(again) {
            let (fleet, arrive) = (Rc::clone(self), arrive.clone());
            let journey = async move {
                fleet.clock().sleep(delay).await;
                arrive(&fleet);
            };
            self.executor.spawn_local(journey).detach();
        }
    }

    fn deliver(
        self: &Rc<Self>,
        member: usize,
        message: &Message,
        reply_to: &UnboundedSender<Reply>,
    ) {
        let reply = self
            .server
            .borrow_mut()
            .handle(member, message, self.clock().now());
        if let Some((reply, reply_to)) = reply.zip(Some(reply_to.clone())) {
            self.carry(member, move |_| drop(reply_to.send(reply.clone())));
        }
        let wake_ups = std::mem::take(&mut self.server.borrow_mut().wake_ups);
        for (member, scope) in wake_ups {
            self.carry(member, move |fleet| {
                let _ = fleet.process(member).wake_ups.send(WakeUp::AskAgain(scope));
            });
        }
    }
}

struct Connection {
    fleet: Rc<Fleet>,
    member: usize,
    heard: Receiver<WakeUp>,
}

impl Store for Connection {
    type Error = anysem::TimedOut;

    async fn exchange(&self, message: &Message) -> Result<Reply, Self::Error> {
        let ((reply_to, replies), member) = (channel::unbounded(), self.member);
        let (message, _keeps_it_open) = (message.clone(), reply_to.clone());
        self.fleet.messages.set(self.fleet.messages.get() + 1);
        self.fleet.carry(member, move |fleet| {
            fleet.deliver(member, &message, &reply_to)
        });
        timeout(self.fleet.clock(), TIMEOUT, replies.recv())
            .await
            .map(Option::unwrap)
    }

    async fn wake_up(&self) -> WakeUp {
        self.heard.recv().await.unwrap()
    }
}
