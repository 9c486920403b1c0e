//! The executors that the races run on.

use tokio::runtime::{Builder, Runtime};

pub(crate) enum Executor {
    Tokio(Runtime),
    /// Runs on the calling thread alone.
    Smol(smol::Executor<'static>),
}

pub(crate) fn tokio_runtime(threads: usize) -> Runtime {
    let mut builder = match threads {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder
        .worker_threads(threads)
        .enable_time()
        .build()
        .unwrap()
}

impl Executor {
    pub(crate) fn tokio(threads: usize) -> Self {
        Self::Tokio(tokio_runtime(threads))
    }

    pub(crate) fn smol() -> Self {
        Self::Smol(smol::Executor::new())
    }

    /// Spawns every task, then waits for them all.
    pub(crate) fn run_all<T: Send + 'static>(
        &self,
        tasks: impl Iterator<Item: Future<Output = T> + Send + 'static>,
    ) -> Vec<T> {
        match self {
            Self::Tokio(runtime) => {
                let handles = tasks.map(|task| runtime.spawn(task)).collect();
                let outputs = runtime.block_on(join(handles));
                outputs.into_iter().map(Result::unwrap).collect()
            }
            Self::Smol(executor) => {
                let handles = tasks.map(|task| executor.spawn(task)).collect();
                smol::block_on(executor.run(join(handles)))
            }
        }
    }
}

async fn join<F: Future>(handles: Vec<F>) -> Vec<F::Output> {
    let mut outputs = Vec::new();
    for handle in handles {
        outputs.push(handle.await);
    }
    outputs
}
