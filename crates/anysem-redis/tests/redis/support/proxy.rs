//! A network between a client and a test's server, which the test can break.

use std::future::pending;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};

use super::Server;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    /// Nothing gets through, and no connection is closed.
    Silence,
    /// The next reply is lost, and its connection is closed.
    CloseAtReply,
    /// The next reply is lost, and its connection says nothing ever again.
    StallAtReply,
    /// The next pub/sub message is lost.
    LoseNotice,
}

/// It lives as long as the test's runtime.
pub(crate) struct Proxy {
    pub(crate) url: String,
    /// A fault that strikes once goes back to `None` when it has.
    pub(crate) fault: Arc<Mutex<Fault>>,
}

impl Proxy {
    pub(crate) async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            url: format!("redis://{}", listener.local_addr().unwrap()),
            fault: Arc::new(Mutex::new(Fault::None)),
        };
        let (port, fault) = (server.port.number(), proxy.fault.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, port, fault.clone()));
            }
        });
        proxy
    }

    pub(crate) fn set(&self, fault: Fault) {
        *self.fault.lock() = fault;
    }
}

async fn relay(client: TcpStream, port: u16, fault: Arc<Mutex<Fault>>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
    tokio::select! {
        end = relay_calls(from_client, to_server, &fault) => end,
        end = relay_replies(from_server, to_client, &fault) => end,
    }
}

async fn relay_calls(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    fault: &Mutex<Fault>,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    while from.read_buf(&mut bytes).await? > 0 {
        if *fault.lock() != Fault::Silence {
            to.write_all(&bytes).await?;
        }
        bytes.clear();
    }
    Ok(())
}

async fn relay_replies(
    from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    fault: &Mutex<Fault>,
) -> io::Result<()> {
    let mut lines = BufReader::new(from).lines();
    while let Some(line) = lines.next_line().await? {
        let current = *fault.lock();
        match current {
            Fault::Silence => pending().await,
            Fault::CloseAtReply => {
                *fault.lock() = Fault::None;
                return Ok(());
            }
            Fault::StallAtReply => {
                *fault.lock() = Fault::None;
                return pending().await;
            }
            // A push of three strings, two lines each.
            Fault::LoseNotice if line == ">3" => {
                *fault.lock() = Fault::None;
                for _ in 0..6 {
                    lines.next_line().await?;
                }
            }
            _ => to.write_all(format!("{line}\r\n").as_bytes()).await?,
        }
    }
    Ok(())
}
