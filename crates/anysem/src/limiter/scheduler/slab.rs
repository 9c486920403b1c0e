//! A slab that gives its memory back, whichever entries stay behind.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::num::NonZeroU32;
use core::ops::{Index, IndexMut};

use slab::Slab;

const PAGE_SIZE: usize = 256;

/// Room for so many stays allocated, so that a queue of ordinary size can fill and drain without
/// allocating.
pub(super) const KEPT: usize = 2048;

/// Names an entry until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(NonZeroU32);

impl Id {
    /// That of the first entry in a new slab.
    pub(crate) const FIRST: Self = Self(NonZeroU32::MIN);

    #[inline]
    pub(super) fn at(position: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(position as u32))
    }

    #[inline]
    pub(crate) fn position(self) -> usize {
        self.0.get() as usize - 1
    }

    fn page_and_index(self) -> (usize, usize) {
        let position = self.position() - KEPT;
        (position / PAGE_SIZE, position % PAGE_SIZE)
    }
}

pub(super) struct PagedSlab<T> {
    /// Filled first.
    kept: Slab<T>,
    overflow: Pages<T>,
}

impl<T> PagedSlab<T> {
    pub(super) fn with_capacity(entries: usize) -> Self {
        Self {
            kept: Slab::with_capacity(entries),
            overflow: Pages::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.kept.len() + self.overflow.len
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, value: T) -> Id {
        match self.kept.len() < KEPT {
            true => Id::at(self.kept.insert(value)),
            false => self.overflow.insert(value),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, id: Id) -> T {
        match id.position() < KEPT {
            true => self.kept.remove(id.position()),
            false => self.overflow.remove(id),
        }
    }
}

impl<T> Index<Id> for PagedSlab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        (self.kept.get(id.position())).unwrap_or_else(|| self.overflow.get(id))
    }
}

impl<T> IndexMut<Id> for PagedSlab<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        (self.kept.get_mut(id.position())).unwrap_or_else(|| self.overflow.get_mut(id))
    }
}

/// The entries beyond [`KEPT`], in pages that are freed as they empty.
pub(super) struct Pages<T> {
    pages: Vec<Slab<T>>,
    /// The lowest is filled first, so that high pages drain.
    with_room: BinaryHeap<Reverse<usize>>,
    /// The page that emptied last. It is freed only when the next one does, so that a size that
    /// hovers around a page's edge does not allocate each time.
    spare: Option<usize>,
    len: usize,
}

impl<T> Pages<T> {
    pub(super) fn new() -> Self {
        Self {
            pages: Vec::new(),
            with_room: BinaryHeap::new(),
            spare: None,
            len: 0,
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn get(&self, id: Id) -> &T {
        let (page, index) = id.page_and_index();
        &self.pages[page][index]
    }

    #[cold]
    #[inline(never)]
    pub(super) fn get_mut(&mut self, id: Id) -> &mut T {
        let (page, index) = id.page_and_index();
        &mut self.pages[page][index]
    }

    #[cold]
    pub(super) fn insert(&mut self, value: T) -> Id {
        let page = match self.with_room.peek() {
            Some(Reverse(page)) => *page,
            None => self.add_page(),
        };
        let index = self.pages[page].insert(value);
        if self.pages[page].len() == PAGE_SIZE {
            self.with_room.pop();
        }
        self.len += 1;
        Id::at(KEPT + page * PAGE_SIZE + index)
    }

    fn add_page(&mut self) -> usize {
        let page = self.pages.len();
        assert!(
            u32::try_from(KEPT + (page + 1) * PAGE_SIZE).is_ok(),
            "a limiter cannot hold 2^32 jobs"
        );
        self.pages.push(Slab::with_capacity(PAGE_SIZE));
        self.with_room.push(Reverse(page));
        page
    }

    #[cold]
    pub(super) fn remove(&mut self, id: Id) -> T {
        let (page, index) = id.page_and_index();
        if self.pages[page].len() == PAGE_SIZE {
            self.with_room.push(Reverse(page));
        }
        let value = self.pages[page].remove(index);
        self.len -= 1;
        if self.pages[page].is_empty() {
            self.free_pages(page);
        }
        value
    }

    fn free_pages(&mut self, emptied: usize) {
        let previous = self.spare.replace(emptied);
        if let Some(page) = previous.filter(|&page| page != emptied && self.pages[page].is_empty())
        {
            self.pages[page] = Slab::new();
        }
        if self.len == 0 && self.pages.len() > 1 {
            *self = Self::new();
        }
    }
}
