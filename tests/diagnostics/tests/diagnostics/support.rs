//! What the tests of reports share.

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use anysem_testkit::CountingWaker;

/// A report covers the whole process, so the tests take turns.
pub(crate) fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The report, with everything old enough to be a cause.
pub(crate) fn report() -> String {
    let report = anysem::diagnostics::report().stuck_after(Duration::ZERO);
    report.to_string()
}

/// `text` without its ages and the padding of its columns.
pub(crate) fn plain(text: &str) -> String {
    let is_age = |word: &&str| {
        let number = word.trim_end_matches('.').strip_suffix('s');
        number.is_some_and(|number| number.parse::<f64>().is_ok())
    };
    let line = |line: &str| {
        let words: Vec<_> = line.split_whitespace().filter(|it| !is_age(it)).collect();
        words.join(" ") + "\n"
    };
    text.lines().map(line).collect()
}

/// Checks the title of each cause, in order.
#[track_caller]
pub(crate) fn assert_causes(expected: &[&str]) {
    let report = report();
    let titles = report.lines().filter_map(|line| {
        (line.strip_prefix("Likely cause: ")).or_else(|| line.strip_prefix("Also: "))
    });
    assert_eq!(titles.collect::<Vec<_>>(), expected, "\n{report}");
}

#[track_caller]
pub(crate) fn assert_shows(expected: &str) {
    let report = plain(&report());
    assert!(report.contains(expected), "no {expected:?} in:\n{report}");
}

/// A future with a waker of its own, which the report takes for a task.
pub(crate) struct Task<'a> {
    future: Pin<Box<dyn Future<Output = ()> + 'a>>,
    waker: CountingWaker,
}

impl<'a> Task<'a> {
    /// Polls `future` once, which must leave it waiting.
    #[track_caller]
    pub(crate) fn start(future: impl Future + 'a) -> Self {
        let mut task = Self {
            future: Box::pin(async { drop(future.await) }),
            waker: CountingWaker::new(),
        };
        task.resume();
        task
    }

    #[track_caller]
    pub(crate) fn resume(&mut self) {
        assert!(self.waker.poll(self.future.as_mut()).is_pending());
    }
}

/// Returns `Pending` once, until the test resumes the task.
pub(crate) async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut has_paused, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

/// A job that never ends.
pub(crate) async fn endless() -> Result<(), ()> {
    std::future::pending().await
}
