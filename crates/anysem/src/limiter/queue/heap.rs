//! A heap whose values can be changed and removed. A change that keeps the order costs O(1).

use alloc::vec::Vec;

use super::slab::{Id, PagedSlab};
use crate::shrink::is_sparse;

/// Four children keep a large heap shallow, which spares cache misses.
const CHILDREN: usize = 4;

/// Names one value, or none.
#[derive(Default)]
pub(super) struct Handle(Option<Id>);

impl Handle {
    pub(super) fn is_listed(&self) -> bool {
        self.0.is_some()
    }
}

pub(super) struct Heap<T> {
    values: Vec<(T, Id)>,
    positions: PagedSlab<usize>,
}

impl<T> Default for Heap<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            positions: PagedSlab::default(),
        }
    }
}

impl<T: Copy + Ord> Heap<T> {
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    /// The least.
    #[inline]
    pub(super) fn first(&self) -> Option<T> {
        self.values.first().map(|it| it.0)
    }

    /// Adds, changes or removes the value of `handle`.
    #[inline]
    pub(super) fn set(&mut self, handle: &mut Handle, value: Option<T>) {
        match (handle.0, value) {
            (None, None) => {}
            (Some(id), Some(value)) => self.place(self.positions[id], (value, id)),
            (None, Some(value)) => {
                let id = *handle.0.insert(self.positions.insert(self.values.len()));
                self.values.push((value, id));
                self.place(self.values.len() - 1, (value, id));
            }
            (Some(id), None) => {
                handle.0 = None;
                self.remove(id);
            }
        }
    }

    fn remove(&mut self, id: Id) {
        let position = self.positions.remove(id);
        if let Some(last) = self.values.pop().filter(|last| last.1 != id) {
            self.place(position, last);
        }
        if is_sparse(self.values.len(), self.values.capacity()) {
            self.values.shrink_to(self.values.capacity() / 2);
        }
    }

    /// Overwrites the entry at `hole`, and moves `new` up or down from there to where it belongs.
    fn place(&mut self, mut hole: usize, new: (T, Id)) {
        let start = hole;
        while hole > 0 && new.0 < self.values[(hole - 1) / CHILDREN].0 {
            let parent = (hole - 1) / CHILDREN;
            self.put(hole, self.values[parent]);
            hole = parent;
        }
        while hole >= start {
            let (mut child, mut least) = (hole, &new.0);
            let first = hole * CHILDREN + 1;
            for index in first..self.values.len().min(first + CHILDREN) {
                if self.values[index].0 < *least {
                    (child, least) = (index, &self.values[index].0);
                }
            }
            if child == hole {
                break;
            }
            self.put(hole, self.values[child]);
            hole = child;
        }
        self.put(hole, new);
    }

    #[inline]
    fn put(&mut self, position: usize, entry: (T, Id)) {
        self.values[position] = entry;
        self.positions[entry.1] = position;
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_first_is_the_least_after_any_changes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut heap = Heap::default();
        let mut model = Vec::from_iter((0..60).map(|_| (Handle::default(), None)));
        for _ in 0..20_000 {
            // Changing the least is what brings a misplaced value to light.
            let least = model.iter().position(|it| it.1 == heap.first());
            let index = least.filter(|_| rng.bool()).unwrap_or(rng.usize(..60));
            let (handle, value) = &mut model[index];
            *value = (rng.u8(..4) > 0).then(|| rng.u16(..));
            heap.set(handle, *value);
            let values = model.iter().filter_map(|it| it.1);
            assert_eq!(heap.len(), values.clone().count());
            assert_eq!(heap.first(), values.min());
        }
    }
}
