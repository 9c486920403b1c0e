//! Calls for a thread that is not async.

use core::future::ready;

use super::{Acquire, Error, Limiter, Run};
use crate::Slot;
use crate::block_on::block_on;

impl Limiter {
    /// Like [`run`](Self::run), for a job that blocks, on a thread that is not async. It parks the
    /// thread, so do not call it in a task. No timeout can interrupt a running attempt.
    ///
    /// The limiter's timer must work on this thread. `anysem_smol::Smol` does on any, with no runtime.
    ///
    /// # Examples
    ///
    /// Call an API from four threads, two at a time, and retry what fails:
    ///
    /// ```
    /// use anysem::{Limiter, Retry};
    /// use anysem_smol::Smol;
    /// use std::time::Duration;
    ///
    /// let retry = Retry::new().first_delay(Duration::from_millis(1));
    /// let api = Limiter::builder(Smol).limit(2).retry(retry).build();
    /// let call = |attempt| if attempt == 0 { Err(503) } else { Ok("hello") };
    /// std::thread::scope(|threads| {
    ///     for _ in 0..4 {
    ///         threads.spawn(|| assert_eq!(api.blocking_run(call), Ok("hello")));
    ///     }
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// The last attempt's error, or a refusal: see [`Error`].
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_run<T, E>(
        &self,
        mut attempt: impl FnMut(u32) -> Result<T, E>,
    ) -> Result<T, Error<E>> {
        self.run(|number| ready(attempt(number))).blocking_wait()
    }

    /// Like [`acquire`](Self::acquire), for a thread that is not async, as
    /// [`blocking_run`](Self::blocking_run) is.
    ///
    /// # Errors
    ///
    /// A refusal: see [`Error`].
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub fn blocking_acquire(&self) -> Result<Slot<'static>, Error> {
        self.acquire().blocking_wait()
    }
}

impl Acquire {
    /// Takes the place of `.await`: [`Limiter::blocking_acquire`] with options.
    ///
    /// # Examples
    ///
    /// Hold one of a tenant's slots on a plain thread:
    ///
    /// ```
    /// let api = anysem::Limiter::builder(anysem_smol::Smol).limit_per_key(2).build();
    /// let _slot = api.acquire().key("tenant").priority(5).blocking_wait().unwrap();
    /// assert_eq!(api.running(), 1);
    /// ```
    ///
    /// # Errors
    ///
    /// A refusal: see [`Error`].
    pub fn blocking_wait(self) -> Result<Slot<'static>, Error> {
        block_on(self)
    }
}

impl<F, Fut, E, If, After, On, Fb> Run<F, Fut, E, If, After, On, Fb> {
    /// Takes the place of `.await`: [`Limiter::blocking_run`] with options.
    ///
    /// # Examples
    ///
    /// Retry a blocking call only on a server's error:
    ///
    /// ```
    /// use anysem::{Error, Limiter, Retry};
    /// use std::future::ready;
    ///
    /// let api = Limiter::builder(anysem_smol::Smol).retry(Retry::new()).build();
    /// let reply = api
    ///     .run(|_| ready(Err::<(), _>(404)))
    ///     .retry_if(|error| error.job().is_some_and(|status| *status >= 500))
    ///     .blocking_wait();
    /// assert_eq!(reply, Err(Error::Job(404)));
    /// ```
    ///
    /// # Errors
    ///
    /// The last attempt's error or timeout, or a refusal: see [`Error`].
    pub fn blocking_wait<T>(self) -> Result<T, Error<E>>
    where
        Self: Future<Output = Result<T, Error<E>>>,
    {
        block_on(self)
    }
}
