//! Which jobs a clear, a drain or a close applies to.

use crate::limiter::Error;

/// How often the limiter had been cleared or drained when a job was made. It wraps, so that it
/// fits an atomic of any target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Generation(pub(crate) usize);

#[derive(Default)]
pub(super) struct Generations {
    current: u64,
    cleared_before: u64,
    closed_from: Option<u64>,
}

impl Generations {
    pub(super) fn current(&self) -> Generation {
        Generation(self.current as usize)
    }

    pub(super) fn clear(&mut self) {
        self.current += 1;
        self.cleared_before = self.current;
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

    #[inline]
    pub(super) fn check_open(&self, generation: Generation) -> Result<(), Error> {
        let age = self.current().0.wrapping_sub(generation.0);
        let generation = self.current - age as u64;
        if self.closed_from.is_some_and(|from| generation >= from) {
            Err(Error::Closed)
        } else if generation < self.cleared_before {
            Err(Error::Cleared)
        } else {
            Ok(())
        }
    }
}
