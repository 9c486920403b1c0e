//! Which jobs a clear, a drain or a close applies to.

use crate::limiter::error::Error;

/// How often the limiter had been cleared or drained when a job was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Generation(u64);

#[derive(Default)]
pub(super) struct Generations {
    current: u64,
    cleared_before: u64,
    closed_from: Option<u64>,
}

impl Generations {
    #[inline]
    pub(super) fn current(&self) -> Generation {
        Generation(self.current)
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

    /// Fails if a job of that generation may start no more attempts.
    #[inline]
    pub(super) fn check_open(&self, Generation(generation): Generation) -> Result<(), Error> {
        if self.closed_from.is_some_and(|from| generation >= from) {
            Err(Error::Closed)
        } else if generation < self.cleared_before {
            Err(Error::Cleared)
        } else {
            Ok(())
        }
    }
}
