//! One [`Limiter`] for a fleet: a [`Store`](anysem::limiter::fleet::Store) on Redis.

mod answers;
mod steps;
mod store;

use anysem::Limiter;
use anysem::limiter::Builder;

use self::store::{Opening, RedisStore};
use crate::client::Client;
use crate::error::Error;

impl Client {
    /// Builds a [`Limiter`] whose limit, quotas and timed pauses hold for all the processes that open
    /// `name`. A name may be any text, and has nothing to do with a semaphore of the same name.
    ///
    /// Open a name once and clone the result: each opening has a background task of its own.
    ///
    /// # Errors
    ///
    /// - [`Mismatch`](crate::ErrorKind::Mismatch) if the name is in use with another limit or other
    ///   quotas.
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput) if the name is empty.
    /// - Those of [every call](crate::Semaphore#errors).
    ///
    /// # Examples
    ///
    /// ## Share 20 slots and 100 calls a second
    ///
    /// ```no_run
    /// use anysem::{Limiter, Rate};
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn open(client: &Client) -> Result<Limiter, Error> {
    ///     let settings = Limiter::builder(Tokio).limit(20).rate(Rate::per_second(100));
    ///     client.limiter("upstream", settings).await
    /// }
    /// ```
    pub async fn limiter(&self, name: &str, builder: Builder) -> Result<Limiter, Error> {
        self.open_limiter(name, builder, Opening::Refuse).await
    }

    /// Like [`limiter`](Self::limiter), but if the name is in use it takes the limit and the quotas as
    /// it finds them. For names that are changed with [`Limiter::set_limit`] or [`Limiter::set_quota`].
    ///
    /// # Errors
    ///
    /// As for [`limiter`](Self::limiter), but never [`Mismatch`](crate::ErrorKind::Mismatch).
    ///
    /// # Examples
    ///
    /// ## Keep a limit that an operator has changed
    ///
    /// ```no_run
    /// use anysem::Limiter;
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn open(client: &Client) -> Result<Limiter, Error> {
    ///     client.adopt_limiter("upstream", Limiter::builder(Tokio).limit(20)).await
    /// }
    /// ```
    pub async fn adopt_limiter(&self, name: &str, builder: Builder) -> Result<Limiter, Error> {
        self.open_limiter(name, builder, Opening::Adopt).await
    }

    /// Like [`limiter`](Self::limiter), but if the name is in use, its limit and quotas become those of
    /// `builder` in every process. What has been spent still counts.
    ///
    /// # Errors
    ///
    /// As for [`limiter`](Self::limiter), but never [`Mismatch`](crate::ErrorKind::Mismatch).
    ///
    /// # Examples
    ///
    /// ## Let the newest deployment's settings win
    ///
    /// ```no_run
    /// use anysem::Limiter;
    /// use anysem_redis::{Client, Error};
    /// use anysem_tokio::Tokio;
    ///
    /// async fn open(client: &Client, configured: usize) -> Result<Limiter, Error> {
    ///     client.replace_limiter("upstream", Limiter::builder(Tokio).limit(configured)).await
    /// }
    /// ```
    pub async fn replace_limiter(&self, name: &str, builder: Builder) -> Result<Limiter, Error> {
        self.open_limiter(name, builder, Opening::Replace).await
    }

    async fn open_limiter(
        &self,
        name: &str,
        builder: Builder,
        opening: Opening,
    ) -> Result<Limiter, Error> {
        let store = RedisStore::new(self.connection.clone(), name, opening);
        let (limiter, task) = builder.build_shared(store).await?;
        self.connection.runtime().spawn_detached(Box::pin(task));
        Ok(limiter)
    }
}
