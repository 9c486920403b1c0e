//! Which jobs a clear, a drain or a close applies to.

use alloc::collections::BTreeMap;

use super::demand::Key;
use super::error::Error;

/// How often the limiter, or any key, had been cleared or drained when a job was made.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Generation(u64);

#[derive(Default)]
pub(crate) struct Generations {
    current: u64,
    cleared_before: u64,
    closed_from: Option<u64>,
    /// Jobs and maps that have been made and have not ended.
    unfinished: usize,
    /// An entry matters while any job from before it is unfinished.
    keys_cleared_before: BTreeMap<Key, u64>,
    /// A generation, and how many from before it are unfinished. At 0, the entries up to it go.
    countdown: (u64, usize),
}

impl Generations {
    /// The item of a map passes the map's generation.
    #[inline]
    pub(super) fn enter(&mut self, of_map: Option<Generation>) -> Generation {
        let generation = of_map.unwrap_or(Generation(self.current));
        self.unfinished += 1;
        self.countdown.1 += usize::from(generation.0 < self.countdown.0);
        generation
    }

    #[inline]
    pub(super) fn leave(&mut self, generation: Generation) {
        self.unfinished -= 1;
        if generation.0 < self.countdown.0 {
            self.countdown.1 -= 1;
            self.forget_cleared_keys();
        }
    }

    fn forget_cleared_keys(&mut self) {
        while let (passed, 0) = self.countdown {
            self.keys_cleared_before.retain(|_, it| *it > passed);
            if self.keys_cleared_before.is_empty() {
                return self.countdown = (0, 0);
            }
            self.countdown = (self.current, self.unfinished);
        }
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    pub(super) fn clear(&mut self) {
        self.current += 1;
        self.cleared_before = self.current;
    }

    pub(super) fn clear_key(&mut self, key: Key) {
        self.current += 1;
        self.keys_cleared_before.insert(key, self.current);
        self.forget_cleared_keys();
    }

    pub(super) fn drain(&mut self) {
        self.current += 1;
        self.closed_from.get_or_insert(self.current);
    }

    pub(super) fn close(&mut self) {
        self.closed_from = Some(0);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed_from.is_some()
    }

    /// Fails if a job of that generation and key may start no more attempts.
    #[inline]
    pub(super) fn check_open(
        &self,
        Generation(generation): Generation,
        key: Key,
    ) -> Result<(), Error> {
        let key_is_cleared = || self.keys_cleared_before.get(&key) > Some(&generation);
        if self.closed_from.is_some_and(|from| generation >= from) {
            Err(Error::Closed)
        } else if generation < self.cleared_before
            || (generation < self.current && key_is_cleared())
        {
            Err(Error::Cleared)
        } else {
            Ok(())
        }
    }
}
