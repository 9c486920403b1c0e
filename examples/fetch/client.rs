//! A plain HTTP client, with no limit, retry or timeout of its own.

use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::client::conn::http2::{self, SendRequest};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use crate::BoxError;

pub(crate) struct Client {
    address: SocketAddr,
    connection: SendRequest<String>,
}

#[derive(Debug)]
pub(crate) enum FetchError {
    Status {
        status: StatusCode,
        retry_after: Option<Duration>,
    },
    Connection(hyper::Error),
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self, BoxError> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (connection, driver) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
        tokio::spawn(driver);
        Ok(Self {
            address,
            connection,
        })
    }

    pub(crate) async fn fetch(&self, page: u32) -> Result<String, FetchError> {
        let request = Request::get(format!("http://{}/{page}", self.address));
        let request = request
            .body(String::new())
            .expect("an address and a number make a URL");
        let (head, body) = self
            .connection
            .clone()
            .send_request(request)
            .await?
            .into_parts();
        let body = body.collect().await?.to_bytes();
        if head.status.is_success() {
            return Ok(String::from_utf8_lossy(&body).into_owned());
        }

        Err(FetchError::Status {
            status: head.status,
            retry_after: anysem::retry_after(&head.headers),
        })
    }
}

impl FetchError {
    pub(crate) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Status { status, .. } => Some(*status),
            Self::Connection(_) => None,
        }
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            Self::Connection(_) => None,
        }
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.status().is_none_or(|status| {
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
        })
    }
}

impl From<hyper::Error> for FetchError {
    fn from(error: hyper::Error) -> Self {
        Self::Connection(error)
    }
}

impl std::fmt::Display for FetchError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Status { status, .. } => status.fmt(f),
            Self::Connection(error) => error.fmt(f),
        }
    }
}
