//! A borrowed mutex guard that was narrowed to a part of the value.

use crate::engine::Engine;
use crate::guard::{MappedGuard, guard_traits};

/// Access to a part of a [`Mutex`](crate::Mutex)'s value, from
/// [`MutexGuard::map`](crate::MutexGuard::map). Dropping this unlocks the mutex.
///
/// # Example: lend out one field
///
/// ```
/// # use anysem_core as anysem;
/// # futures_executor::block_on(async {
/// use anysem::{MappedMutexGuard, Mutex, MutexGuard};
///
/// struct Account { name: String, secret: u64 }
///
/// async fn name(account: &Mutex<Account>) -> MappedMutexGuard<'_, String> {
///     MutexGuard::map(account.lock().await, |account| &mut account.name)
/// }
///
/// let account = Mutex::new(Account { name: "ops".into(), secret: 7 });
/// name(&account).await.push_str("-eu");
/// assert_eq!(*name(&account).await, "ops-eu");
/// # });
/// ```
#[must_use = "dropping the guard unlocks the mutex at once"]
#[clippy::has_significant_drop]
pub struct MappedMutexGuard<'a, T: ?Sized + 'a>(pub(super) MappedGuard<&'a Engine, T>);

guard_traits!([T] MappedMutexGuard<'_, T> => mut T);

impl<'a, T: ?Sized> MappedMutexGuard<'a, T> {
    /// Narrows the guard further.
    ///
    /// Call it as `MappedMutexGuard::map(guard, f)`.
    #[inline]
    pub fn map<U: ?Sized, F>(this: Self, f: F) -> MappedMutexGuard<'a, U>
    where
        F: FnOnce(&mut T) -> &mut U,
    {
        MappedMutexGuard(this.0.map(f))
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Returns the guard, still locked, if `f` returns `None`.
    #[inline]
    pub fn try_map<U: ?Sized, F>(this: Self, f: F) -> Result<MappedMutexGuard<'a, U>, Self>
    where
        F: FnOnce(&mut T) -> Option<&mut U>,
    {
        this.0.try_map(f).map(MappedMutexGuard).map_err(Self)
    }
}
