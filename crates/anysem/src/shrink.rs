//! When a collection gives memory back, so that its size follows the present load and not the peak.

use alloc::collections::VecDeque;

/// Collections with room for no more than this are left alone, so a steady load never reallocates.
const ALWAYS_KEPT: usize = 1024;

/// Whether a collection should shrink. Waiting until it is a quarter full keeps the cost of that
/// constant for each element.
#[inline]
pub(crate) fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity > ALWAYS_KEPT && len < capacity / 4
}

/// Call it after each removal.
#[inline]
pub(crate) fn shrink_if_sparse<T>(queue: &mut VecDeque<T>) {
    if is_sparse(queue.len(), queue.capacity()) {
        halve(queue);
    }
}

#[cold]
#[inline(never)]
fn halve<T>(queue: &mut VecDeque<T>) {
    queue.shrink_to(queue.capacity() / 2);
}
