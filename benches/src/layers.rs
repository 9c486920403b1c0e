//! The races of the tower layers.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::Duration;

use anysem::Limiter;
use anysem::tower::{ConcurrencyLimitLayer, LimiterLayer};
use anysem_tokio::Tokio;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::contender::yield_now;
use crate::executor::Executor;
use crate::race::{Entrant, Track, timed};
use crate::semaphore::TASKS;
use crate::table::{Table, ratio, time};

const LIMIT: usize = 4;
const TENANTS: usize = 8;
const PEER: &str = "tower's limit";

pub(crate) fn run(track: &mut Track) {
    let (one_thread, two_threads) = (Executor::tokio(1), Executor::tokio(2));
    race(track, "Layer, uncontended", &one_thread, 1);
    race(track, "Layer, 64 tasks, 1 thread", &one_thread, TASKS);
    race(track, "Layer, 64 tasks, 2 threads", &two_threads, TASKS);

    let outcomes = track.take_outcomes();
    let Some(first) = outcomes.first() else {
        return;
    };
    let header = ["Race"]
        .into_iter()
        .chain(first.figures.iter().map(|figure| figure.name));
    let mut table = Table::new("docs/benchmarks.md: Tower layers", header);
    for outcome in &outcomes {
        let peer = outcome.nanoseconds_of(PEER).expect("it is in every race");
        let cells = outcome.figures.iter().map(|figure| match figure.name {
            PEER => time(peer),
            _ => format!(
                "{} ({})",
                time(figure.nanoseconds),
                ratio(peer, figure.nanoseconds)
            ),
        });
        table.row(&outcome.title, cells);
    }
    table.print();
}

/// Each task sends its number through its own clone of `service`.
fn send_all<S>(executor: &Executor, tasks: usize, requests: usize, service: S) -> Duration
where
    S: Service<usize, Future: Send, Error: std::fmt::Debug> + Clone + Send + 'static,
{
    let task = |number| {
        let mut service = service.clone();
        async move {
            for _ in 0..requests / tasks {
                let ready = service.ready().await.unwrap();
                ready.call(number).await.unwrap();
            }
        }
    };
    timed(|| drop(executor.run_all((0..tasks).map(task))))
}

/// A limit of 4 around a service that answers at once, or after one yield.
fn race(track: &mut Track, title: &str, executor: &Executor, tasks: usize) {
    let inner = service_fn(move |request: usize| async move {
        if tasks > 1 {
            yield_now().await;
        }
        Ok::<_, Infallible>(black_box(request))
    });
    macro_rules! entrant {
        ($name:expr, $layer:expr) => {
            Entrant::new($name, |n| send_all(executor, tasks, n, $layer.layer(inner)))
        };
    }
    let limiter = || LimiterLayer::new(Limiter::builder(Tokio).limit(LIMIT).build());
    let entrants = vec![
        entrant!("ConcurrencyLimitLayer", ConcurrencyLimitLayer::new(LIMIT)),
        entrant!("LimiterLayer", limiter()),
        entrant!(
            "LimiterLayer, 8 keys",
            limiter().per_request(|task: &usize, options| options.key(task % TENANTS))
        ),
        entrant!(PEER, GlobalConcurrencyLimitLayer::new(LIMIT)),
    ];
    track.race(title, 64_000, entrants);
}
