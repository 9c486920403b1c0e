//! Counts the lines of many files in parallel, with one file open for each core.
//!
//! `cargo run -p anysem-async-std --example count_lines -- <file>...`

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use anysem::{Pool, SharedPool};
use anysem_async_std::AsyncStd;

fn main() -> io::Result<()> {
    let files = Vec::from_iter(std::env::args_os().skip(1));
    let pool = Arc::new(Pool::new(std::thread::available_parallelism()?.get()));
    let counts = async_std::task::block_on(pool.spawn_map(AsyncStd, files.clone(), count_lines));
    for (file, count) in files.iter().zip(counts) {
        match count {
            Ok(lines) => println!("{lines:>8} {}", file.to_string_lossy()),
            Err(error) => eprintln!("{}: {error}", file.to_string_lossy()),
        }
    }
    Ok(())
}

async fn count_lines(file: OsString) -> io::Result<usize> {
    let bytes = async_std::fs::read(file).await?;
    Ok(bytes.iter().filter(|byte| **byte == b'\n').count())
}
