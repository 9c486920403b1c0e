//! A tonic client and server on loopback. The health service stands in for any other.

use std::time::Duration;

use anysem::limiter::Builder;
use anysem::tower::LimiterLayer;
use anysem::{Limiter, Rate};
use anysem_testkit::{ms, secs};
use anysem_tokio::Tokio;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::loopback::until;

/// Ends each call with the code that it names. With no name it never answers.
struct Obliging;

async fn outcome_of(request: Request<HealthCheckRequest>) -> Result<HealthCheckResponse, Status> {
    match request.into_inner().service.parse().map(Code::from_i32) {
        Ok(Code::Ok) => Ok(HealthCheckResponse::default()),
        Ok(code) => Err(Status::new(code, "as asked")),
        Err(_) => std::future::pending().await,
    }
}

#[tonic::async_trait]
impl Health for Obliging {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        outcome_of(request).await.map(Response::new)
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let replies = [
            Ok(HealthCheckResponse::default()),
            outcome_of(request).await,
        ];
        Ok(Response::new(stream::iter(replies).boxed()))
    }
}

async fn serve(builder: Builder, is_grpc: bool) -> (Limiter, HealthClient<Channel>) {
    let limiter = builder.build();
    let layer = LimiterLayer::new(limiter.clone()).per_request(
        |request: &axum::http::Request<_>, options| {
            options.weight(1 + request.headers().get_all("heavy").iter().count())
        },
    );
    let layer = if is_grpc { layer.grpc() } else { layer.http() };
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap())
        .unwrap()
        .with_nodelay(Some(true));
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let router = Server::builder()
        .layer(layer)
        .add_service(HealthServer::new(Obliging));
    tokio::spawn(router.serve_with_incoming(incoming));
    let channel = Endpoint::new(url).unwrap().connect().await.unwrap();
    (limiter, HealthClient::new(channel))
}

fn ending_with(code: Code) -> Request<HealthCheckRequest> {
    let service = (code as i32).to_string();
    Request::new(HealthCheckRequest { service })
}

/// The code, and the milliseconds of push-back.
async fn refusal(
    client: &mut HealthClient<Channel>,
    request: Request<HealthCheckRequest>,
) -> (Code, Option<i32>) {
    let status = client.check(request).await.unwrap_err();
    assert!(status.message().starts_with("the "), "{status:?}");
    let pushback = status.metadata().get("grpc-retry-pushback-ms");
    (
        status.code(),
        pushback.map(|it| it.to_str().unwrap().parse().unwrap()),
    )
}

#[tokio::test]
async fn refusals_carry_a_status_and_a_push_back() {
    let builder = || Limiter::builder(Tokio).limit(1).max_queue(0);
    let ok = || ending_with(Code::Ok);
    let (_, mut client) = serve(builder().rate(Rate::per(1, secs(3600))), true).await;
    client.check(ok()).await.unwrap();
    let (code, pushback) = refusal(&mut client, ok()).await;
    assert!(
        code == Code::ResourceExhausted && (3_000_000..=3_600_000).contains(&pushback.unwrap())
    );

    let (limiter, mut client) = serve(builder().attempt_timeout(ms(50)), true).await;
    let hangs = Request::new(HealthCheckRequest::default());
    assert_eq!(
        refusal(&mut client, hangs).await,
        (Code::DeadlineExceeded, None)
    );
    let mut heavy = ok();
    heavy.metadata_mut().insert("heavy", 1.into());
    assert_eq!(
        refusal(&mut client, heavy).await,
        (Code::ResourceExhausted, Some(-1))
    );
    let _only_slot = limiter.try_acquire().unwrap();
    assert_eq!(
        refusal(&mut client, ok()).await,
        (Code::Unavailable, Some(1000))
    );
    limiter.pause_for(Duration::from_secs(u32::MAX.into()));
    assert_eq!(
        refusal(&mut client, ok()).await,
        (Code::Unavailable, Some(i32::MAX))
    );
    limiter.close();
    assert_eq!(refusal(&mut client, ok()).await, (Code::Unavailable, None));
}

#[tokio::test]
async fn a_status_in_the_head_or_the_trailers_decides_failure_and_overload() {
    let verdicts = [
        (Code::Ok, false, false),
        (Code::NotFound, false, false),
        (Code::Internal, true, false),
        (Code::Unavailable, true, true),
        (Code::ResourceExhausted, true, true),
    ];
    for (is_grpc, in_trailers) in [(true, false), (true, true), (false, false), (false, true)] {
        for (code, is_failure, is_overload) in verdicts {
            let (limiter, client) =
                serve(Limiter::builder(Tokio).adaptive_limit(1..=64), is_grpc).await;
            limiter.set_limit(64);
            let call = async |mut client: HealthClient<Channel>| match in_trailers {
                true => {
                    client
                        .watch(ending_with(code))
                        .await?
                        .into_inner()
                        .try_for_each(async |_| Ok(()))
                        .await
                }
                false => client.check(ending_with(code)).await.map(drop),
            };
            let ended = call(client.clone()).await;
            assert_eq!(ended.err().map_or(Code::Ok, |it| it.code()), code);
            until(|| limiter.running() == 0).await;
            let seen = (limiter.stats().totals.failed == 1, limiter.limit() < 64);
            assert_eq!(seen, (is_failure, is_overload), "{code:?}");
        }
    }
}
