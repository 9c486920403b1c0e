//! The hooks of an ordinary build, which do nothing. `enabled/` documents them.
#![allow(missing_docs)]

use core::ops::Deref;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::Kind;

#[derive(Debug)]
pub struct Resource;

impl Resource {
    #[inline(always)]
    pub const fn new(_kind: Kind, _total: usize) -> Self {
        Self
    }
    #[inline(always)]
    pub const fn set_kind(&mut self, _kind: Kind) {}
    #[inline(always)]
    pub fn fork(&self) -> Self {
        Self
    }
    #[inline(always)]
    pub fn add(&self, _permits: usize) {}
    #[inline(always)]
    pub fn remove(&self, _permits: usize) {}
    #[inline(always)]
    pub fn set_total(&self, _total: usize) {}
    #[inline(always)]
    pub fn set_paused(&self, _paused: bool) {}
    #[inline(always)]
    pub fn close(&self) {}
}

#[derive(Debug)]
pub struct Trace;

impl Trace {
    #[inline(always)]
    pub fn here() -> Self {
        Self
    }
    #[inline(always)]
    pub fn fork(&self) -> Self {
        Self
    }
    #[inline(always)]
    pub fn waiting<'w>(
        &mut self,
        _resource: &Resource,
        _weight: usize,
        _priority: i8,
        waker: &'w Waker,
    ) -> impl Deref<Target = Waker> + use<'w> {
        waker
    }
    #[inline(always)]
    pub fn blocking(&mut self, _resource: &Resource, _weight: usize, _priority: i8) {}
    #[inline(always)]
    pub fn holding(&mut self, _resource: &Resource, _weight: usize, _waker: Option<&Waker>) {}
    #[inline(always)]
    pub fn run_job<R>(&self, _waker: &Waker, poll: impl FnOnce() -> R) -> R {
        poll()
    }
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        Self
    }
    #[inline(always)]
    pub fn clear(&mut self) {}
    #[inline(always)]
    pub fn forget(&mut self) {}
    #[inline(always)]
    pub fn split(&mut self, _weight: usize) -> Self {
        Self
    }
    #[inline(always)]
    pub fn merge(&mut self, _other: Self) {}
}

#[derive(Debug)]
pub struct MapTrace;

impl MapTrace {
    #[inline(always)]
    pub fn here() -> Self {
        Self
    }
    #[inline(always)]
    pub fn fork(&self) -> Trace {
        Trace
    }
    #[inline(always)]
    pub fn poll_job<Fut: Future>(
        &mut self,
        _resource: &Resource,
        job: Pin<&mut Fut>,
        cx: &mut Context<'_>,
    ) -> Poll<Fut::Output> {
        job.poll(cx)
    }
}

// They are fields of every semaphore, future and guard.
const _: () = assert!(size_of::<(Resource, Trace, MapTrace)>() == 0);
const _: () = assert!(!core::mem::needs_drop::<(Resource, Trace, MapTrace)>());
