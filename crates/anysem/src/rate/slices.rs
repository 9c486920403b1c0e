//! Where a window keeps its slices: inline for `RateLimiter`, on the heap for `Limiter`.

use core::ops::{Index, IndexMut};

use super::time::Nanos;

/// One start, or several that were close together.
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub(super) last_start: Nanos,
    /// The tokens of this slice and of all before it. It wraps.
    pub(super) running_total: u64,
    /// When this slice's tokens would be paid off at one a `gap`, had each start waited for the one
    /// before to be. Counting back from here dates evenly spaced starts exactly, where `last_start`
    /// alone would make them leave the window in a clump.
    pub(super) paid_off_at: Nanos,
    /// In units of 2^-16 ns. Making it smaller is always safe, since that dates tokens later.
    pub(super) gap: u64,
}

/// A queue of at most `CAPACITY` slices, oldest first.
pub(crate) trait Slices: IndexMut<usize, Output = Slice> {
    const EMPTY: Self;
    const CAPACITY: usize;
    /// Into how many slices a busy period is cut. A power of two.
    const PER_PERIOD: usize;

    /// Allocates now all that it will need.
    fn reserve(&mut self) {}

    fn len(&self) -> usize;
    fn push(&mut self, newest: Slice);
    fn remove_oldest(&mut self, count: usize);
}

/// A ring buffer that needs no allocator.
#[derive(Clone, Copy)]
pub(super) struct InlineSlices {
    ring: [Slice; Self::CAPACITY],
    oldest: usize,
    len: usize,
}

impl InlineSlices {
    #[inline]
    fn position(&self, index: usize) -> usize {
        let position = self.oldest + index;
        position.checked_sub(Self::CAPACITY).unwrap_or(position)
    }
}

impl Slices for InlineSlices {
    const EMPTY: Self = Self {
        ring: [Slice {
            last_start: 0,
            running_total: 0,
            paid_off_at: 0,
            gap: 0,
        }; Self::CAPACITY],
        oldest: 0,
        len: 0,
    };
    const CAPACITY: usize = 21;
    const PER_PERIOD: usize = 8;

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn push(&mut self, newest: Slice) {
        self.ring[self.position(self.len)] = newest;
        self.len += 1;
    }

    #[inline]
    fn remove_oldest(&mut self, count: usize) {
        self.oldest = self.position(count);
        self.len -= count;
    }
}

impl Index<usize> for InlineSlices {
    type Output = Slice;

    fn index(&self, index: usize) -> &Slice {
        &self.ring[self.position(index)]
    }
}

impl IndexMut<usize> for InlineSlices {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut Slice {
        &mut self.ring[self.position(index)]
    }
}

cfg_arc! {
    impl Slices for alloc::collections::VecDeque<Slice> {
        const EMPTY: Self = Self::new();
        const CAPACITY: usize = 128;
        const PER_PERIOD: usize = 64;

        fn reserve(&mut self) {
            self.reserve_exact(Self::CAPACITY);
        }

        #[inline]
        fn len(&self) -> usize {
            self.len()
        }

        fn push(&mut self, newest: Slice) {
            // Most keys have one start in their history, and there may be millions of them.
            if self.capacity() == 0 {
                self.reserve_exact(1);
            }
            self.push_back(newest);
        }

        fn remove_oldest(&mut self, count: usize) {
            self.drain(..count);
        }
    }
}
