//! The API's one call over HTTP, with no limit or retry of its own.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;

use crate::BoxError;

pub(crate) struct Api {
    client: Client<HttpConnector, String>,
    address: SocketAddr,
}

#[derive(Debug)]
pub(crate) enum ApiError {
    /// A 429, with its Retry-After.
    Banned(Duration),
    Other(BoxError),
}

impl Api {
    pub(crate) fn new(address: SocketAddr) -> Self {
        let client = Client::builder(TokioExecutor::new()).build_http();
        Self { client, address }
    }

    /// Gives the tokens that the reply cost.
    pub(crate) async fn complete(&self, prompt: u32) -> Result<u32, ApiError> {
        let url: Uri = format!("http://{}/{prompt}", self.address).parse()?;
        let response = self.client.get(url).await?;
        if let Some(wait) = anysem::retry_after(response.headers()) {
            return Err(ApiError::Banned(wait));
        }
        let failed = || ApiError::Other(response.status().to_string().into());
        let tokens = response.headers().get("tokens-used").ok_or_else(failed)?;
        Ok(tokens.to_str()?.parse()?)
    }
}

impl ApiError {
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Banned(wait) => Some(*wait),
            Self::Other(_) => None,
        }
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Banned(wait) => write!(f, "banned for {wait:?}"),
            Self::Other(error) => error.fmt(f),
        }
    }
}
