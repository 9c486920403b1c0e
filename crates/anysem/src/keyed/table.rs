//! The keys in use. An entry lives as long as some job holds it, and then removes itself.
//!
//! The map is ordered by hash, not by key, so that a key's own `Hash`, `Eq` and `Drop` never run
//! under the lock, and so that the map shrinks as it empties.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::hash::{BuildHasher, Hash};
use std::hash::RandomState;

use anysem_core::diagnostics::{Kind, Resource};

use crate::Pool;
use crate::lock::Lock;

/// A key's hash, then a serial number for keys whose hashes collide.
type Address = (u64, u64);

pub(super) struct KeyTable<K> {
    pub(super) limit_per_key: usize,
    hasher: RandomState,
    entries: Lock<Entries<K>>,
    /// Copied for each key.
    resource: Resource,
}

struct Entries<K> {
    by_address: BTreeMap<Address, Weak<KeyState<K>>>,
    next_serial: u64,
}

pub(super) struct KeyState<K> {
    pub(super) key: K,
    pub(super) pool: Arc<Pool>,
    address: Address,
    table: Arc<KeyTable<K>>,
}

enum Lookup<K> {
    Inserted(Arc<KeyState<K>>),
    /// The key comes back, with a live entry to compare it to.
    SameHash(K, Arc<KeyState<K>>),
}

impl<K> KeyTable<K> {
    #[cfg_attr(anysem_diagnostics, track_caller)]
    pub(super) fn new(limit_per_key: usize) -> Self {
        Self {
            limit_per_key,
            hasher: RandomState::new(),
            resource: Resource::new(Kind::Key, limit_per_key),
            entries: Lock::new(Entries {
                by_address: BTreeMap::new(),
                next_serial: 0,
            }),
        }
    }

    /// The pool of each key.
    pub(super) fn pools(&self) -> impl Iterator<Item = Arc<Pool>> {
        // Upgraded outside the lock, which dropping the last reference to a key takes.
        let keys: Vec<_> = self
            .entries
            .with(|entries| entries.by_address.values().cloned().collect());
        keys.into_iter()
            .filter_map(|key| Some(Arc::clone(&key.upgrade()?.pool)))
    }

    pub(super) fn len(&self) -> usize {
        self.entries.with(|entries| entries.by_address.len())
    }
}

impl<K: Hash + Eq> KeyTable<K> {
    /// The entry for `key`, made if there is none.
    pub(super) fn get_or_insert(self: &Arc<Self>, mut key: K) -> Arc<KeyState<K>> {
        let hash = self.hasher.hash_one(&key);
        // Serials only rise, so whatever is added during a comparison is still ahead.
        let mut unchecked = 0;
        loop {
            match self.insert_unless_found(key, (hash, unchecked)) {
                Lookup::Inserted(entry) => return entry,
                Lookup::SameHash(wanted, found) if found.key == wanted => return found,
                Lookup::SameHash(wanted, other) => (key, unchecked) = (wanted, other.address.1 + 1),
            }
        }
    }

    /// Looks only at the entries from `start` on.
    fn insert_unless_found(self: &Arc<Self>, key: K, start @ (hash, _): Address) -> Lookup<K> {
        self.entries.with(|entries| {
            let mut same_hash = entries.by_address.range(start..=(hash, u64::MAX));
            if let Some(found) = same_hash.find_map(|(_, entry)| entry.upgrade()) {
                return Lookup::SameHash(key, found);
            }
            let address = (hash, entries.next_serial);
            entries.next_serial += 1;
            let mut pool = Pool::new(self.limit_per_key);
            pool.resource = self.resource.fork();
            let entry = Arc::new(KeyState {
                key,
                pool: Arc::new(pool),
                address,
                table: Arc::clone(self),
            });
            entries.by_address.insert(address, Arc::downgrade(&entry));
            Lookup::Inserted(entry)
        })
    }
}

impl<K> Drop for KeyState<K> {
    fn drop(&mut self) {
        let entries = &self.table.entries;
        entries.with(|entries| entries.by_address.remove(&self.address));
    }
}
