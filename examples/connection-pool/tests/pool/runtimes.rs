use crate::Server;
use anysem_core::{Spawn, Timer};
use connection_pool::{ConnectionPool, Error};
use std::sync::Arc;
use std::time::Duration;

const MOMENT: Duration = Duration::from_millis(1);

async fn many_tasks_share_three_connections<R>(runtime: R)
where
    R: Spawn + Timer<Sleep: Send> + Copy + Send + 'static,
{
    let pool = Arc::new(ConnectionPool::new(Server::accepting(3), 3));
    let spawn = |_| {
        let pool = Arc::clone(&pool);
        runtime.spawn(async move {
            let connection = pool.get().await?;
            runtime.sleep(MOMENT).await;
            Ok::<_, Error<_>>(*connection)
        })
    };
    for task in Vec::from_iter((0..50).map(spawn)) {
        assert!(matches!(task.await, Ok(0..3)));
    }
}

async fn failures_cost_no_room(timer: impl Timer<Sleep: Send> + Send + Sync + 'static) {
    let pool = ConnectionPool::new(Server::accepting(2), 1).time_limit(timer, MOMENT);
    let first = pool.get().await.unwrap();
    assert_eq!(pool.get().await.err(), Some(Error::TimedOut));

    first.discard();
    let second = pool.get().await.unwrap();
    assert_eq!(*second, 1);

    second.discard();
    for _ in 0..2 {
        assert_eq!(pool.get().await.err(), Some(Error::Connect("refused")));
    }
}

#[test]
fn on_tokio() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(many_tasks_share_three_connections(anysem_tokio::Tokio));
    runtime.block_on(failures_cost_no_room(anysem_tokio::Tokio));
}

#[test]
fn on_smol() {
    smol::block_on(many_tasks_share_three_connections(anysem_smol::Smol));
    smol::block_on(failures_cost_no_room(anysem_smol::Smol));
}

#[test]
fn on_async_std() {
    use anysem_async_std::AsyncStd;
    async_std::task::block_on(many_tasks_share_three_connections(AsyncStd));
    async_std::task::block_on(failures_cost_no_room(AsyncStd));
}
