use crate::Server;
use connection_pool::{ConnectionPool, Error};
use loom::future::block_on;
use loom::thread::{self, JoinHandle};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

type Outcome = Result<u32, Error<&'static str>>;

/// A pool of one on a server that refuses a second connection, and a thread that borrows from it.
fn pool_and_rival() -> (Arc<ConnectionPool<Server>>, JoinHandle<Outcome>) {
    let pool = Arc::new(ConnectionPool::new(Server::accepting(1), 1));
    let shared = Arc::clone(&pool);
    (pool, thread::spawn(move || borrow(&shared)))
}

fn borrow(pool: &ConnectionPool<Server>) -> Outcome {
    block_on(pool.get()).map(|connection| *connection)
}

#[test]
fn the_next_in_line_finds_the_connection_idle() {
    loom::model(|| {
        let (pool, rival) = pool_and_rival();
        assert_eq!(borrow(&pool), Ok(0));
        assert_eq!(rival.join().unwrap(), Ok(0));
    });
}

#[test]
fn a_cancelled_get_loses_nothing() {
    loom::model(|| {
        let (pool, rival) = pool_and_rival();
        drop(pin!(pool.get()).poll(&mut Context::from_waker(Waker::noop())));
        assert_eq!(rival.join().unwrap(), Ok(0));
        assert_eq!(borrow(&pool), Ok(0));
    });
}

#[test]
fn closing_strands_nobody() {
    loom::model(|| {
        let (pool, rival) = pool_and_rival();
        let _held = block_on(pool.get()).unwrap();
        pool.close();
        assert!(matches!(rival.join().unwrap(), Ok(0) | Err(Error::Closed)));
    });
}

/// Without anysem's `loom` feature, the models above would see nothing inside the semaphore.
#[test]
#[should_panic(expected = "outside a Loom model")]
fn anysem_is_built_on_loom() {
    anysem_core::Semaphore::new(1);
}
