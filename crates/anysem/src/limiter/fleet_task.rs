//! The task that carries a scheduler's messages to its store.

use alloc::sync::{Arc, Weak};
use alloc::vec;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::pin::pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::builder::Builder;
use super::fleet::{Message, Note, Store};
use super::handle::Limiter;
use super::scheduler::{Farewell, Scheduler};
use super::shared::Shared;
use super::sleep::Sleep;
use crate::{AnyTimer, Timer};

const RETRY_DELAY: Duration = Duration::from_millis(100);

impl Builder {
    /// Makes a limiter that shares its limits with every other that uses the same [`Store`]. It comes
    /// with a task, which you must spawn.
    ///
    /// The task ends when the limiter and all its jobs have been dropped. If the task is dropped
    /// first, the limiter closes.
    ///
    /// # Examples
    ///
    /// The smallest store is that of a fleet of one, whose own limiter already keeps every limit:
    ///
    /// ```
    /// use anysem::Limiter;
    /// use anysem::limiter::fleet::{Answer, Message, Reply, Store, Verdict, WakeUp};
    /// use anysem_tokio::Tokio;
    /// use std::{convert::Infallible, time::Duration};
    ///
    /// struct Alone;
    ///
    /// impl Store for Alone {
    ///     type Error = Infallible;
    ///
    ///     async fn exchange(&self, message: &Message) -> Result<Reply, Infallible> {
    ///         let grant = Answer { verdict: Verdict::Granted, left: Vec::new() };
    ///         let mut reply = Reply { lease: Duration::from_secs(10), ..Reply::default() };
    ///         (reply.limits.limit, reply.answers) = (Some(5), vec![grant; message.asks.len()]);
    ///         Ok(reply)
    ///     }
    ///
    ///     async fn wake_up(&self) -> WakeUp {
    ///         std::future::pending().await
    ///     }
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let Ok((api, task)) = Limiter::builder(Tokio).limit(5).build_shared(Alone).await;
    ///     tokio::spawn(task);
    ///     assert_eq!(api.run(async |_| Ok::<_, String>(7)).await, Ok(7));
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the store fails the first message, as it may when the fleet has other limits.
    pub async fn build_shared<S: Store>(
        mut self,
        store: S,
    ) -> Result<(Limiter, impl Future<Output = ()> + use<S>), S::Error> {
        let join = Message {
            number: 0,
            notes: vec![Note::Join(
                self.config.limits.shared_over(&Default::default()),
            )],
            asks: Vec::new(),
        };
        let farewell = Farewell::default();
        self.config.farewell = Some(farewell.clone());
        let limiter = self.build();
        let link = Link {
            shared: Arc::downgrade(&limiter.0),
            timer: limiter.0.timer.clone(),
            farewell,
        };
        link.exchange(&store, &join).await?;
        Ok((limiter, link.run(store)))
    }
}

struct Link {
    shared: Weak<Shared>,
    timer: AnyTimer,
    farewell: Farewell,
}

impl Link {
    fn update<R>(&self, change: impl FnOnce(&mut Scheduler) -> R) -> Option<R> {
        Some(self.shared.upgrade()?.update(change))
    }

    async fn run(self, store: impl Store) {
        let mut listen = pin!(async {
            loop {
                let wake_up = store.wake_up().await;
                self.update(|scheduler| scheduler.hear(wake_up));
            }
        });
        let mut talk = pin!(self.talk(&store));
        poll_fn(|cx| {
            let _: Poll<()> = listen.as_mut().poll(cx);
            talk.as_mut().poll(cx)
        })
        .await;
    }

    async fn talk(&self, store: &impl Store) {
        let mut sleep = Sleep::default();
        for number in 1.. {
            let message = poll_fn(|cx| self.poll_message(number, &mut sleep, cx)).await;
            let is_last = message.notes.last() == Some(&Note::Leave);
            while self.exchange(store, &message).await.is_err() {
                // The lease will run out by itself.
                if self.update(Scheduler::lose_contact) != Some(true) {
                    return;
                }
                self.timer.sleep(RETRY_DELAY).await;
            }
            if is_last {
                return;
            }
        }
    }

    async fn exchange<S: Store>(&self, store: &S, message: &Message) -> Result<(), S::Error> {
        let sent_at = self.update(Scheduler::now).unwrap_or(0);
        let reply = store.exchange(message).await?;
        self.update(|scheduler| scheduler.receive(reply, sent_at));
        Ok(())
    }

    fn poll_message(&self, number: u64, sleep: &mut Sleep, cx: &mut Context<'_>) -> Poll<Message> {
        let next = self.update(|it| (it.compose(number, cx.waker()), it.now()));
        match next {
            Some((Ok(message), _)) => return Poll::Ready(message),
            Some((Err(until), now)) => {
                sleep.end_by(until, now, &self.timer);
                if sleep.poll(cx).is_pending() {
                    return Poll::Pending;
                }
            }
            // The scheduler leaves its last notes in a moment, as it is dropped.
            None => {
                if let Some(notes) = self.farewell.take() {
                    let asks = Vec::new();
                    return Poll::Ready(Message {
                        number,
                        notes,
                        asks,
                    });
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.upgrade() {
            shared.update(Scheduler::leave_fleet);
        }
    }
}
