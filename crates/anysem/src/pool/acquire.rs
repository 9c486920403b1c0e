//! Waiting for a slot without an allocator, in a task or on a thread.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use anysem_core::diagnostics::Trace;
use pin_project_lite::pin_project;

use super::registration::{HEAD_OF_QUEUE, Registration};
use super::slot::PoolRef;
use super::{Pool, Slot};

impl Pool {
    /// Waits for a slot, which counts as a running job until it is dropped.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, and loses no slot.
    ///
    /// # Hold a slot over several steps
    ///
    /// ```
    /// use anysem::Pool;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let connections = Pool::new(4);
    ///     let slot = connections.acquire().await;
    ///     assert_eq!(connections.running(), 1); // connect, write and read here
    ///     drop(slot);
    ///     assert_eq!(connections.running(), 0);
    /// }
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn acquire(&self) -> Acquire<'_> {
        let start = Start::new(Registration::new(self, Trace::here()));
        Acquire { start }
    }

    /// Takes a slot if one is free, nobody is queued and the pool is not paused.
    ///
    /// A slot that another thread is dropping is free once that `drop` has returned.
    ///
    /// # Skip a refresh while one is under way
    ///
    /// ```
    /// let refreshes = anysem::Pool::new(1);
    /// let _under_way = refreshes.try_acquire().unwrap();
    /// assert!(refreshes.try_acquire().is_none());
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn try_acquire(&self) -> Option<Slot<'_>> {
        Slot::try_new(PoolRef::Borrowed(self), Trace::here(), None)
    }
}

pin_project! {
    /// The future of [`Pool::acquire`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Acquire<'a> {
        #[pin]
        pub(super) start: Start<'a>,
    }
}

opaque_debug!(Acquire<'a>);

impl<'a> Future for Acquire<'a> {
    type Output = Slot<'a>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Slot<'a>> {
        let mut running = ready!(self.project().start.poll(cx));
        let pool = PoolRef::Borrowed(running.pool());
        Poll::Ready(Slot::new(running.transfer(pool)))
    }
}

pin_project! {
    /// Waits until a registration may run, and returns it. That is cheaper to hold than a [`Slot`].
    pub(super) struct Start<'a> {
        #[pin]
        permit: Option<anysem_core::Acquire<'a>>,
        registration: Registration<&'a Pool>,
    }
}

impl<'a> Start<'a> {
    #[inline]
    pub(super) fn new(registration: Registration<&'a Pool>) -> Self {
        Self {
            permit: None,
            registration,
        }
    }
}

impl<'a> Future for Start<'a> {
    type Output = Registration<&'a Pool>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut permit, registration) = (this.permit, this.registration);
        let pool = *registration.pool();
        loop {
            let priority = if let Some(permit) = permit.as_mut().as_pin_mut() {
                let waker = registration.trace.waiting(&pool.resource, 1, 0, cx.waker());
                let grant = ready!(permit.poll(&mut Context::from_waker(&waker)));
                if registration.start_with(grant) {
                    break;
                }
                HEAD_OF_QUEUE
            } else {
                if registration.try_start() {
                    break;
                }
                registration.join_queue();
                0
            };
            permit.set(Some(pool.slots.request(1).priority(priority).acquire()));
        }
        permit.set(None);
        registration.trace_holding(Some(cx.waker()));
        Poll::Ready(registration.transfer(pool))
    }
}

#[cfg(feature = "std")]
impl Pool {
    /// Like [`acquire`](Self::acquire), for a thread that is not async. Threads and tasks wait in
    /// one queue. It parks the thread, so do not call it in a task.
    ///
    /// # Run at most two threads' work at a time
    ///
    /// ```
    /// let pool = anysem::Pool::new(2);
    /// std::thread::scope(|scope| {
    ///     for _ in 0..8 {
    ///         scope.spawn(|| {
    ///             let _slot = pool.blocking_acquire();
    ///             assert!(pool.running() <= 2);
    ///         });
    ///     }
    /// });
    /// ```
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire(&self) -> Slot<'_> {
        let mut registration = Registration::new(PoolRef::Borrowed(self), Trace::here());
        if !registration.try_start() {
            registration.join_queue();
            registration.trace.blocking(&self.resource, 1, 0);
            let mut request = self.slots.request(1);
            while !registration.start_with(request.blocking_acquire()) {
                request = request.priority(HEAD_OF_QUEUE);
            }
        }
        registration.trace_holding(None);
        Slot::new(registration)
    }
}
