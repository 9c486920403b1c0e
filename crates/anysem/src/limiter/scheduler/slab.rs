//! A slab that gives its memory back, whichever entries stay behind.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::{Index, IndexMut};

use slab::Slab;

const PAGE_SIZE: usize = 256;

/// These pages stay allocated when empty, so that a queue of ordinary size can fill and drain
/// without allocating.
const KEPT_PAGES: usize = 8;

/// Names an entry until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(u32);

impl Id {
    /// That of the first entry in a new slab.
    pub(super) const FIRST: Self = Self(0);

    #[inline]
    fn page_and_index(self) -> (usize, usize) {
        (self.0 as usize / PAGE_SIZE, self.0 as usize % PAGE_SIZE)
    }
}

pub(super) struct PagedSlab<T> {
    pages: Vec<Slab<T>>,
    /// The lowest is filled first, so that high pages drain.
    pages_with_room: BinaryHeap<Reverse<usize>>,
    /// The page that emptied last. It is freed only when the next one does, so that a size that
    /// hovers around a page's edge does not allocate each time.
    spare_page: Option<usize>,
    len: usize,
}

impl<T> PagedSlab<T> {
    pub(super) fn with_capacity(entries: usize) -> Self {
        Self {
            pages: Vec::from([Slab::with_capacity(entries)]),
            pages_with_room: BinaryHeap::from([Reverse(0)]),
            spare_page: None,
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn insert(&mut self, value: T) -> Id {
        let page = match self.pages_with_room.peek() {
            Some(Reverse(page)) => *page,
            None => self.add_page(),
        };
        let index = self.pages[page].insert(value);
        if self.pages[page].len() == PAGE_SIZE {
            self.pages_with_room.pop();
        }
        self.len += 1;
        Id((page * PAGE_SIZE + index) as u32)
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        let page = self.pages.len();
        assert!(
            u32::try_from(page * PAGE_SIZE).is_ok(),
            "a limiter cannot hold more than 2^32 jobs"
        );
        self.pages.push(Slab::with_capacity(PAGE_SIZE));
        self.pages_with_room.push(Reverse(page));
        page
    }

    #[inline]
    pub(super) fn remove(&mut self, id: Id) -> T {
        let (page, index) = id.page_and_index();
        if self.pages[page].len() == PAGE_SIZE {
            self.pages_with_room.push(Reverse(page));
        }
        let value = self.pages[page].remove(index);
        self.len -= 1;
        if page >= KEPT_PAGES && self.pages[page].is_empty() {
            self.free_pages(page);
        }
        value
    }

    #[cold]
    fn free_pages(&mut self, emptied: usize) {
        let previous = self.spare_page.replace(emptied);
        if let Some(page) = previous.filter(|&page| page != emptied && self.pages[page].is_empty())
        {
            self.pages[page] = Slab::new();
        }
        let in_kept_pages: usize = self.pages[..KEPT_PAGES].iter().map(Slab::len).sum();
        if in_kept_pages == self.len && self.pages.len() > KEPT_PAGES + 1 {
            self.pages.truncate(KEPT_PAGES);
            self.pages.shrink_to_fit();
            self.pages_with_room.retain(|page| page.0 < KEPT_PAGES);
            self.pages_with_room.shrink_to_fit();
            self.spare_page = None;
        }
    }
}

impl<T> Index<Id> for PagedSlab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        let (page, index) = id.page_and_index();
        &self.pages[page][index]
    }
}

impl<T> IndexMut<Id> for PagedSlab<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        let (page, index) = id.page_and_index();
        &mut self.pages[page][index]
    }
}
