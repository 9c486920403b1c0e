//! The loop of attempts and back-offs for one call.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use pin_project_lite::pin_project;

use super::{Hooks, NoHint, NoHook, Retry, RetryAll};
use crate::Timer;

/// Runs a job until it succeeds or `policy` gives up. `make_attempt` is called at the start of each
/// attempt, with its number from 0.
///
/// # Examples
///
/// Retry a request while the server is busy:
///
/// ```
/// use anysem::{Retry, retry};
/// use anysem_tokio::Tokio;
///
/// async fn fetch(attempt: u32) -> Result<&'static str, u16> {
///     if attempt < 2 { Err(503) } else { Ok("hello") }
/// }
///
/// #[tokio::main(flavor = "current_thread", start_paused = true)]
/// async fn main() {
///     let reply = retry(Tokio, Retry::new(), fetch)
///         .retry_if(|status| *status >= 500)
///         .on_retry(|status, attempt, delay| println!("attempt {attempt}: {status}, waiting {delay:?}"))
///         .await;
///     assert_eq!(reply, Ok("hello"));
/// }
/// ```
///
/// # Errors
///
/// The error of the last attempt.
///
/// # Cancel safety
///
/// Dropping it drops the running attempt, and starts no other.
pub const fn retry<T, F, Fut, R, E>(
    timer: T,
    policy: Retry,
    make_attempt: F,
) -> Retrying<T, F, Fut, RetryAll<E>, NoHint<E>, NoHook<E>>
where
    T: Timer,
    F: FnMut(u32) -> Fut,
    Fut: Future<Output = Result<R, E>>,
{
    Retrying {
        step: Step::Due,
        attempt: 0,
        timer,
        policy,
        make_attempt,
        hooks: Hooks::new(),
    }
}

pin_project! {
    /// The future of [`retry`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Retrying<T: Timer, F, Fut, If, After, On> {
        #[pin]
        step: Step<Fut, T::Sleep>,
        attempt: u32,
        timer: T,
        policy: Retry,
        make_attempt: F,
        hooks: Hooks<If, After, On>,
    }
}

pin_project! {
    #[project = StepProjection]
    enum Step<Fut, Sleep> {
        Due,
        Running { #[pin] attempt: Fut },
        BackingOff { #[pin] sleep: Sleep, has_yielded: bool },
        Finished,
    }
}

impl<T, F, Fut, R, E, If, After, On> Retrying<T, F, Fut, If, After, On>
where
    T: Timer,
    Fut: Future<Output = Result<R, E>>,
{
    /// Retries only the errors for which `is_transient` is true. By default all are retried.
    /// [`retry`] has an example.
    pub fn retry_if<New>(self, is_transient: New) -> Retrying<T, F, Fut, New, After, On>
    where
        New: FnMut(&E) -> bool,
    {
        self.map_hooks(|hooks| hooks.retry_if(is_transient))
    }

    /// Reads from an error how long the server asked to be left alone.
    ///
    /// The wait is then the longer of that and the policy's own. If the server asks for more than
    /// [`Retry::max_retry_after`], its error is returned at once.
    ///
    /// # Examples
    ///
    /// Obey a `Retry-After` header:
    ///
    /// ```
    /// use anysem::{Retry, retry};
    /// use anysem_tokio::Tokio;
    /// use std::time::Duration;
    ///
    /// struct Busy {
    ///     retry_after: Option<Duration>,
    /// }
    ///
    /// async fn fetch(attempt: u32) -> Result<(), Busy> {
    ///     let retry_after = Some(Duration::from_secs(20));
    ///     if attempt == 0 { Err(Busy { retry_after }) } else { Ok(()) }
    /// }
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let began = tokio::time::Instant::now();
    ///     let reply = retry(Tokio, Retry::new(), fetch).retry_after(|busy| busy.retry_after).await;
    ///     assert!(reply.is_ok());
    ///     assert_eq!(began.elapsed().as_secs(), 20);
    /// }
    /// ```
    pub fn retry_after<New>(self, hint: New) -> Retrying<T, F, Fut, If, New, On>
    where
        New: FnMut(&E) -> Option<Duration>,
    {
        self.map_hooks(|hooks| hooks.retry_after(hint))
    }

    /// Calls `notify` before each wait, with the error, the number of the attempt that failed and
    /// the length of the wait. [`retry`] has an example.
    pub fn on_retry<New>(self, notify: New) -> Retrying<T, F, Fut, If, After, New>
    where
        New: FnMut(&E, u32, Duration),
    {
        self.map_hooks(|hooks| hooks.on_retry(notify))
    }

    fn map_hooks<NewIf, NewAfter, NewOn>(
        self,
        change: impl FnOnce(Hooks<If, After, On>) -> Hooks<NewIf, NewAfter, NewOn>,
    ) -> Retrying<T, F, Fut, NewIf, NewAfter, NewOn> {
        Retrying {
            step: self.step,
            attempt: self.attempt,
            timer: self.timer,
            policy: self.policy,
            make_attempt: self.make_attempt,
            hooks: change(self.hooks),
        }
    }
}

impl<T, F, Fut, R, E, If, After, On> Future for Retrying<T, F, Fut, If, After, On>
where
    T: Timer,
    F: FnMut(u32) -> Fut,
    Fut: Future<Output = Result<R, E>>,
    If: FnMut(&E) -> bool,
    After: FnMut(&E) -> Option<Duration>,
    On: FnMut(&E, u32, Duration),
{
    type Output = Result<R, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            match this.step.as_mut().project() {
                StepProjection::Due => this.step.set(Step::Running {
                    attempt: (this.make_attempt)(*this.attempt),
                }),
                StepProjection::Running { attempt } => {
                    let outcome = ready!(attempt.poll(cx));
                    this.step.set(Step::Finished);
                    let delay = outcome.as_ref().err().and_then(|error| {
                        let now = || this.timer.now();
                        this.hooks.decide(this.policy, error, *this.attempt, now)
                    });
                    let Some(delay) = delay else {
                        return Poll::Ready(outcome);
                    };
                    *this.attempt += 1;
                    this.step.set(Step::BackingOff {
                        sleep: this.timer.sleep(delay),
                        has_yielded: false,
                    });
                }
                StepProjection::BackingOff { sleep, has_yielded } => {
                    let had_yielded = core::mem::replace(has_yielded, true);
                    ready!(sleep.poll(cx));
                    this.step.set(Step::Due);
                    // Or a job that fails at once, with no delay, would hog the executor.
                    if !had_yielded {
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                }
                StepProjection::Finished => panic!("`Retrying` polled after it finished"),
            }
        }
    }
}

impl<T: Timer, F, Fut, If, After, On> fmt::Debug for Retrying<T, F, Fut, If, After, On> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retrying")
            .field("attempt", &self.attempt)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
