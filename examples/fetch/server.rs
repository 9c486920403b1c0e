//! An HTTP server on loopback that refuses crowds, or queues them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anysem::Pool;
use fastrand::Rng;
use hyper::header::RETRY_AFTER;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

/// A request that arrives while this many are in flight gets a 429.
pub(crate) const CAPACITY: usize = 8;

/// A page fails at most this often, so that enough retries always get through.
const MOST_FAULTS_PER_PAGE: u32 = 2;

/// How many workers the changing server has, and for how many pages.
pub(crate) const STAGES: [(usize, u32); 3] = [(16, 1400), (4, 350), (32, 3600)];

const SERVICE_TIME: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mood {
    Steady,
    /// Has lost some pages, and fails, stalls or asks for a pause at random.
    Unreliable,
    /// Queues requests for its workers, whose number changes as [`STAGES`] says.
    Changing,
}

/// Whether the unreliable server answers 404 for this page.
pub(crate) fn is_missing(page: u32) -> bool {
    page % 50 == 49
}

fn workers_at(mut page: u32) -> usize {
    for (workers, pages) in STAGES {
        match page.checked_sub(pages) {
            Some(rest) => page = rest,
            None => return workers,
        }
    }
    STAGES[0].0
}

pub(crate) fn text_of(page: u32) -> String {
    format!("This is page {page}.")
}

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    pub(crate) workers: Pool,
    mood: Mood,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
    requests_by_page: Mutex<HashMap<u32, u32>>,
}

impl Server {
    /// Serves `/<page>` to one client. HTTP/2 carries all its requests on one connection, so a
    /// thousand at once need no more than the usual limit on open files.
    pub(crate) async fn start(mood: Mood) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let server = Arc::new(Self {
            address: listener.local_addr()?,
            workers: Pool::new(workers_at(0)),
            mood,
            in_flight: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            requests_by_page: Mutex::default(),
        });
        tokio::spawn(Arc::clone(&server).serve(listener));
        Ok(server)
    }

    /// The most requests that were ever in flight at once.
    pub(crate) fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let service = service_fn(|request: hyper::Request<_>| {
            let page = request.uri().path().trim_start_matches('/').parse();
            let server = Arc::clone(&self);
            async move {
                Ok::<_, Infallible>(match page {
                    Ok(page) => server.answer(page).await,
                    Err(_) => empty(StatusCode::NOT_FOUND),
                })
            }
        });
        http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(None)
            .serve_connection(TokioIo::new(socket), service)
            .await
            .map_err(io::Error::other)
    }

    async fn answer(&self, page: u32) -> Response<String> {
        let in_flight = self.in_flight.fetch_add(1, SeqCst) + 1;
        let _leave = Leave(&self.in_flight);
        self.peak.fetch_max(in_flight, SeqCst);

        if self.mood == Mood::Changing {
            self.workers.set_limit(workers_at(page));
            let work = async { tokio::time::sleep(SERVICE_TIME).await };
            self.workers.run(work).await;
            return Response::new(text_of(page));
        }

        // Seeded by page and visit, so every run meets the same faults.
        let visit = self.count_request(page);
        let mut rng = Rng::with_seed(u64::from(page) << 32 | u64::from(visit));
        tokio::time::sleep(Duration::from_millis(rng.u64(1..10))).await;

        if in_flight > CAPACITY {
            return empty(StatusCode::TOO_MANY_REQUESTS);
        }
        if self.mood == Mood::Unreliable {
            if is_missing(page) {
                return empty(StatusCode::NOT_FOUND);
            }
            match rng.u8(..100) {
                _ if visit > MOST_FAULTS_PER_PAGE => {}
                0..8 => return empty(StatusCode::INTERNAL_SERVER_ERROR),
                8..10 => return pending().await,
                10..12 => return come_back_in_a_second(),
                _ => {}
            }
        }
        Response::new(text_of(page))
    }

    fn count_request(&self, page: u32) -> u32 {
        let mut requests = self.requests_by_page.lock().unwrap();
        *requests.entry(page).and_modify(|n| *n += 1).or_insert(1)
    }
}

/// Counts a request out, also when the client hangs up on it.
struct Leave<'a>(&'a AtomicUsize);

impl Drop for Leave<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

fn empty(status: StatusCode) -> Response<String> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn come_back_in_a_second() -> Response<String> {
    let mut response = empty(StatusCode::SERVICE_UNAVAILABLE);
    response.headers_mut().insert(RETRY_AFTER, 1.into());
    response
}
