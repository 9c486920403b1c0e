//! Uploads the files of a folder, three at a time, to a receiver on loopback.
//!
//! `cargo run -p anysem-tokio --example upload -- <folder>`

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anysem::{Pool, Retry, retry, timeout};
use anysem_tokio::Tokio;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let folder = std::env::args_os().nth(1).unwrap_or(".".into());
    let paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = paths.collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| path.is_file());

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let receiver = listener.local_addr()?;
    tokio::spawn(receive(listener));

    let pool = Pool::new(3);
    let uploads = pool.map(&files, |file| {
        retry(Tokio, Retry::new(), move |_| async move {
            timeout(Tokio, Duration::from_secs(30), upload(file, receiver)).await?
        })
        .retry_if(|error| error.kind() != io::ErrorKind::PermissionDenied)
    });
    for (file, outcome) in files.iter().zip(uploads.await) {
        match outcome {
            Ok(bytes) => println!("{}: {bytes} bytes received", file.display()),
            Err(error) => println!("{}: {error}", file.display()),
        }
    }
    Ok(())
}

/// Returns how many bytes the receiver says it got.
async fn upload(file: &Path, receiver: SocketAddr) -> io::Result<u64> {
    let mut file = tokio::fs::File::open(file).await?;
    let mut socket = TcpStream::connect(receiver).await?;
    tokio::io::copy(&mut file, &mut socket).await?;
    socket.shutdown().await?;
    socket.read_u64().await
}

async fn receive(listener: TcpListener) -> io::Result<()> {
    loop {
        let (mut socket, _) = listener.accept().await?;
        tokio::spawn(async move {
            let bytes = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
            socket.write_u64(bytes).await
        });
    }
}
