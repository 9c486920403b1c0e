//! The races of what is built on the semaphore: map and channel.

use std::hint::black_box;
use std::time::Duration;

use anysem::Pool;
use futures_buffered::BufferedStreamExt;
use futures_util::{StreamExt, stream};

use crate::contender::yield_now;
use crate::executor::{Executor, tokio_runtime};
use crate::race::{Entrant, Track, timed};

pub(crate) fn run(track: &mut Track) {
    map(track);
    let (one_thread, two_threads) = (Executor::tokio(1), Executor::tokio(2));
    channel(track, "Channel of 64: 1 sender, 1 thread", &one_thread, 1);
    channel(
        track,
        "Channel of 64: 4 senders, 2 threads",
        &two_threads,
        4,
    );
}

fn map(track: &mut Track) {
    const LIMIT: usize = 64;
    async fn job(item: usize) -> usize {
        yield_now().await;
        item
    }
    fn time(jobs: usize, map: impl Future<Output = Vec<usize>>) -> Duration {
        let (runtime, mut outputs) = (tokio_runtime(1), Vec::new());
        let time = timed(|| outputs = runtime.block_on(map));
        assert!(outputs.into_iter().eq(0..jobs));
        time
    }
    let jobs = |count| stream::iter(0..count).map(job);
    let entrants = vec![
        Entrant::new("anysem", |n| time(n, Pool::new(LIMIT).map(0..n, job))),
        Entrant::new("futures buffered", |n| {
            time(n, jobs(n).buffered(LIMIT).collect())
        }),
        Entrant::new("futures-buffered", |n| {
            time(n, jobs(n).buffered_ordered(LIMIT).collect())
        }),
    ];
    track.race("Pool::map, limit 64, results in order", 200_000, entrants);
}

fn channel(track: &mut Track, title: &str, executor: &Executor, senders: usize) {
    macro_rules! entrant {
        ($name:literal, $bounded:path, |$receiver:pat_param| $next:expr) => {
            Entrant::new($name, |values| {
                let (sender, $receiver) = $bounded(64);
                let send = |_| {
                    let sender = sender.clone();
                    smol::future::FutureExt::boxed(async move {
                        for value in 0..values / senders {
                            sender.send(value).await.unwrap();
                        }
                    })
                };
                let receive = smol::future::FutureExt::boxed(async move {
                    for _ in 0..values {
                        black_box($next.await.unwrap());
                    }
                });
                timed(|| drop(executor.run_all((0..senders).map(send).chain([receive]))))
            })
        };
    }
    let entrants = vec![
        entrant!("anysem", anysem::channel::bounded, |receiver| receiver
            .recv()),
        entrant!("tokio", tokio::sync::mpsc::channel, |mut receiver| receiver
            .recv()),
        entrant!("async-channel", async_channel::bounded, |receiver| receiver
            .recv())
        .fair(false),
    ];
    track.race(title, 200_000, entrants);
}
