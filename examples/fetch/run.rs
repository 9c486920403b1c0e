//! One run against a fresh server: its progress bar, its counts and its summary.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use hyper::StatusCode;
use indicatif::ProgressBar;

use crate::BoxError;
use crate::client::{Client, FetchError};
use crate::server::{self, Mood, Server};

pub(crate) struct Run {
    pub(crate) server: Arc<Server>,
    client: Client,
    progress: ProgressBar,
    began: Instant,
    error_replies: Mutex<BTreeMap<StatusCode, usize>>,
}

pub(crate) struct Summary {
    /// Pages whose own text came back in their own place.
    pub(crate) successes: usize,
    pub(crate) too_many_requests: usize,
    pub(crate) not_found: usize,
    pub(crate) peak: usize,
}

impl Run {
    pub(crate) async fn start(title: &str, mood: Mood, pages: u32) -> Result<Self, BoxError> {
        println!("\n{title}");
        let server = Server::start(mood).await?;
        Ok(Self {
            client: Client::connect(server.address).await?,
            server,
            progress: ProgressBar::new(pages.into()),
            began: Instant::now(),
            error_replies: Mutex::default(),
        })
    }

    /// Fetches a page and counts the reply.
    pub(crate) async fn fetch(&self, page: u32) -> Result<String, FetchError> {
        let reply = self.client.fetch(page).await;
        let error = reply.as_ref().err();
        if let Some(status) = error.and_then(FetchError::status) {
            *self
                .error_replies
                .lock()
                .unwrap()
                .entry(status)
                .or_default() += 1;
        }
        if !error.is_some_and(FetchError::is_transient) {
            self.progress.inc(1);
        }
        reply
    }

    /// Prints how it went, given each page's result in order.
    pub(crate) fn finish<E>(&self, results: &[Result<String, E>]) -> Summary {
        let took = self.began.elapsed();
        self.progress.finish_and_clear();
        let replies = self.error_replies.lock().unwrap();
        let count = |status| replies.get(&status).copied().unwrap_or(0);
        let is_right = |(page, result): &(u32, &Result<String, E>)| {
            result
                .as_ref()
                .is_ok_and(|text| *text == server::text_of(*page))
        };
        let summary = Summary {
            successes: (0..).zip(results).filter(is_right).count(),
            too_many_requests: count(StatusCode::TOO_MANY_REQUESTS),
            not_found: count(StatusCode::NOT_FOUND),
            peak: self.server.peak(),
        };
        println!(
            "  {} succeeded, {} got 429, peak of {} in flight at the server, {took:.2?}",
            summary.successes, summary.too_many_requests, summary.peak
        );
        summary
    }
}
