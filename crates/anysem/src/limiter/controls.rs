//! Changing a limiter while it runs, and stopping it.

use alloc::sync::Arc;
use core::hash::Hash;
use core::time::Duration;

use super::demand::QuotaId;
use super::handle::Limiter;
use crate::Rate;
use crate::pool::check_limit;

impl Limiter {
    /// Changes the limit. Raising it starts waiting jobs at once. Lowering it stops no job, and the
    /// queue keeps its order. Queued jobs that weigh more than the new limit end with
    /// [`Error::TooHeavy`](super::Error::TooHeavy).
    ///
    /// An adaptive limit goes on adapting from `limit`, or from the nearest end of its range.
    ///
    /// # Panics
    ///
    /// If `limit` is 0 or above [`Pool::MAX_LIMIT`](crate::Pool::MAX_LIMIT).
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        check_limit(limit);
        self.0.update(|scheduler| scheduler.set_limit(limit));
    }

    /// Sets or changes the rate. It is [`set_quota`](Self::set_quota) for the name `"rate"`.
    #[track_caller]
    pub fn set_rate(&self, rate: Rate) {
        self.set_quota(QuotaId::RATE_NAME, rate);
    }

    /// Changes the quota `name`. If it has several periods, the one that `rate` has is changed.
    ///
    /// Starts in the last period count against the new rate. Queued jobs that it can never allow end
    /// with [`Error::TooCostly`](super::Error::TooCostly).
    ///
    /// # Examples
    ///
    /// Follow a change of plan:
    ///
    /// ```
    /// use anysem::{Limiter, Rate};
    /// use anysem_tokio::Tokio;
    ///
    /// let api = Limiter::builder(Tokio).quota("tokens", Rate::per_minute(60_000)).build();
    /// api.set_quota("tokens", Rate::per_minute(200_000));
    /// ```
    ///
    /// # Panics
    ///
    /// If the limiter has no quota of that name, or if the quota has several periods and that of
    /// `rate` is none of them.
    #[track_caller]
    pub fn set_quota(&self, name: &str, rate: Rate) {
        let quota = self.0.quota_names.id_of(name);
        let is_set = self
            .0
            .update(|scheduler| scheduler.set_quota((name, quota), rate));
        assert!(
            is_set,
            "the quota {name:?} has several periods, and {:?} is none of them",
            rate.period()
        );
    }

    /// Starts no more attempts until [`resume`](Self::resume). Running attempts, back-offs and
    /// timeouts go on. Pauses do not nest.
    pub fn pause(&self) {
        self.0.resource.set_paused(true);
        self.0.update(|scheduler| scheduler.set_paused(true));
    }

    /// Ends a [`pause`](Self::pause). It does not end a [`pause_for`](Self::pause_for).
    pub fn resume(&self) {
        self.0.resource.set_paused(false);
        self.0.update(|scheduler| scheduler.set_paused(false));
    }

    /// Starts no attempt for `duration`. After several calls, the latest end wins.
    /// [`pause`](Self::pause) and [`resume`](Self::resume) neither shorten nor extend it.
    ///
    /// # Examples
    ///
    /// Hold back every key during maintenance:
    ///
    /// ```
    /// let api = anysem::Limiter::builder(anysem_tokio::Tokio).build();
    /// api.pause_for(std::time::Duration::from_secs(30));
    /// assert!(api.is_paused());
    /// ```
    pub fn pause_for(&self, duration: Duration) {
        self.0.update(|scheduler| scheduler.pause_for(duration));
    }

    /// Starts no attempt of one [key](super::Run::key) for `duration`. After several calls, the latest
    /// end wins.
    ///
    /// # Examples
    ///
    /// Leave one host alone, and drop the work that waits for it:
    ///
    /// ```
    /// use anysem::{Error, Limiter};
    /// use anysem_tokio::Tokio;
    /// use std::time::Duration;
    ///
    /// #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).build();
    ///     api.pause_key_for("a.example", Duration::from_secs(30));
    ///     let held_back = tokio::spawn(api.acquire().key("a.example"));
    ///     assert!(api.acquire().key("b.example").await.is_ok());
    ///
    ///     api.clear_key("a.example");
    ///     assert_eq!(held_back.await.unwrap().err(), Some(Error::Cleared));
    /// }
    /// ```
    pub fn pause_key_for(&self, key: impl Hash, duration: Duration) {
        let key = self.0.key(key);
        self.0
            .update(|scheduler| scheduler.pause_key_for(key, duration));
    }

    /// Ends a [`pause_for`](Self::pause_for) now. It does not end a [`pause`](Self::pause), or the
    /// pause of a key.
    ///
    /// # Examples
    ///
    /// Go on as soon as a ban is lifted:
    ///
    /// ```
    /// let api = anysem::Limiter::builder(anysem_tokio::Tokio).build();
    /// api.pause_for(std::time::Duration::from_secs(3600));
    /// api.cancel_pause_for();
    /// assert!(api.try_acquire().is_some());
    /// ```
    pub fn cancel_pause_for(&self) {
        self.0.update(|scheduler| scheduler.cancel_pause_for());
    }

    /// Ends every job submitted so far that is not running with
    /// [`Error::Cleared`](super::Error::Cleared), those backing off and the rest of each map
    /// included.
    ///
    /// Running attempts finish, but are not retried. Later jobs run as usual.
    pub fn clear(&self) {
        self.0.update(|scheduler| scheduler.clear());
    }

    /// Like [`clear`](Self::clear), for the jobs of one [key](super::Run::key). A map or stream that
    /// exists now refuses all its later items of that key, too. The key's pause and what it has spent
    /// stay. [`pause_key_for`](Self::pause_key_for) has an example.
    pub fn clear_key(&self, key: impl Hash) {
        let key = self.0.key(key);
        self.0.update(|scheduler| scheduler.clear_key(key));
    }

    /// Like [`clear`](Self::clear) with [`Error::Closed`](super::Error::Closed), and refuses all
    /// later jobs too. Follow it with [`wait_idle`](Self::wait_idle) to let running attempts finish.
    pub fn close(&self) {
        self.0.resource.close();
        self.0.update(|scheduler| scheduler.close());
    }

    /// Refuses all later jobs with [`Error::Closed`](super::Error::Closed), but finishes those
    /// submitted so far, with their retries and the rest of each map.
    ///
    /// # Examples
    ///
    /// Shut down without losing work:
    ///
    /// ```
    /// use anysem::{Error, Limiter};
    /// use anysem_tokio::Tokio;
    ///
    /// #[tokio::main(flavor = "current_thread")]
    /// async fn main() {
    ///     let api = Limiter::builder(Tokio).limit(1).build();
    ///     let earlier = tokio::spawn(api.run(|_| async { Ok::<_, String>("done") }));
    ///
    ///     api.drain();
    ///     assert_eq!(api.acquire().await.err(), Some(Error::Closed));
    ///     api.wait_idle().await;
    ///     assert_eq!(earlier.await.unwrap(), Ok("done"));
    /// }
    /// ```
    pub fn drain(&self) {
        self.0.with(|scheduler| scheduler.drain());
    }

    /// Waits for a moment when nothing is running, queued or backing off, and no map is
    /// unfinished. [`drain`](Self::drain) has an example.
    ///
    /// A job or map counts from the call that makes it until it completes or is dropped, so one
    /// that was spawned and has not been polled yet is waited for.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future affects nothing else.
    pub fn wait_idle(&self) -> impl Future<Output = ()> + Send + use<> {
        let shared = Arc::clone(&self.0);
        async move {
            if let Some(mark) = shared.with(|scheduler| scheduler.watch_for_idle()) {
                let was_idle = || shared.with(|it| it.was_idle_since(mark));
                shared.became_idle.wait_until(was_idle).await;
            }
        }
    }
}
