use std::sync::Arc;
use std::thread;

use anysem::Semaphore;
use anysem_async_std::AsyncStd;
use anysem_smol::Smol;
use anysem_tokio::Tokio;
use futures_util::future::join_all;
use smol::future::yield_now;

use crate::{Crowd, Runtime};

const TASKS: usize = 4;
const VISITS: usize = 100;

struct Shared {
    semaphore: Semaphore,
    crowd: Crowd,
}

fn visit_from(runtime: impl Runtime, shared: &Arc<Shared>) {
    runtime.block_on(async {
        let tasks = [(); TASKS].map(|()| {
            let shared = shared.clone();
            runtime.spawn(async move {
                for _ in 0..VISITS {
                    let _permit = shared.semaphore.acquire().await.unwrap();
                    shared.crowd.visit(yield_now()).await;
                }
            })
        });
        join_all(tasks).await;
    });
}

#[test]
fn three_runtimes_and_a_blocking_thread_share_one_semaphore() {
    let shared = Arc::new(Shared {
        semaphore: Semaphore::new(0),
        crowd: Crowd::default(),
    });
    thread::scope(|scope| {
        scope.spawn(|| visit_from(Tokio, &shared));
        scope.spawn(|| visit_from(Smol, &shared));
        scope.spawn(|| visit_from(AsyncStd, &shared));
        scope.spawn(|| {
            for _ in 0..VISITS {
                let _permit = shared.semaphore.request(1).blocking_acquire().unwrap();
                smol::block_on(shared.crowd.visit(async { thread::yield_now() }));
            }
        });
        // Nobody starts until all of them stand in the one line.
        while shared.semaphore.queued() < 3 * TASKS + 1 {
            thread::yield_now();
        }
        shared.semaphore.add_permits(2);
    });
    shared.crowd.assert_kept_to(2, (3 * TASKS + 1) * VISITS);
    assert_eq!(shared.semaphore.available_permits(), 2);
}
