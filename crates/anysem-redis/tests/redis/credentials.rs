//! TLS, and credentials that change.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use anysem_redis::{Builder, Client};
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, BasicAuth, ClientTlsConfig, RedisResult, StreamingCredentialsProvider,
    TlsCertificates,
};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::support::server::{APP_PASSWORD, Port, app_url};
use crate::support::*;

/// A server that asks for a certificate from its private CA.
struct TlsServer {
    server: Server,
    url: String,
    /// The CA, and one certificate that serves both sides.
    certificates: TlsCertificates,
    _kept: (TempDir, Port, Port),
}

impl TlsServer {
    fn start(options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        for certificate in [
            "-keyout ca.key -out ca.pem -subj /CN=ca -addext basicConstraints=critical,CA:TRUE",
            "-keyout own.key -out own.pem -subj /CN=own -addext subjectAltName=IP:127.0.0.1 -CA ca.pem -CAkey ca.key",
        ] {
            let common =
                "req -x509 -config /dev/null -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let mut openssl = Command::new("openssl");
            openssl.args(common.split(' ')).args(certificate.split(' '));
            let output = openssl.current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let path = |name| folder.path().join(name).display().to_string();
        let (ca, cert, key) = (path("ca.pem"), path("own.pem"), path("own.key"));
        let (port, bus) = Port::reserve_with_bus();
        let number = port.number().to_string();
        let tls = [
            ["--tls-port", &number],
            ["--tls-ca-cert-file", &ca],
            ["--tls-cert-file", &cert],
            ["--tls-key-file", &key],
        ];
        Self {
            server: Server::with_options(&[tls.as_flattened(), options].concat()),
            url: app_url(port.number()).replace("redis:", "rediss:"),
            certificates: TlsCertificates {
                root_cert: Some(fs::read(ca).unwrap()),
                client_tls: Some(ClientTlsConfig {
                    client_cert: fs::read(cert).unwrap(),
                    client_key: fs::read(key).unwrap(),
                }),
            },
            _kept: (folder, port, bus),
        }
    }
}

fn builder_with(certificates: TlsCertificates) -> Builder {
    builder(ENDLESS).connection_info(move |server| {
        let client = redis::Client::build_with_tls(server, certificates.clone())?;
        Ok(client.get_connection_info().clone())
    })
}

/// Holds a permit across `change`, and then hands it over.
async fn permit_survives(client: Client, change: impl AsyncFnOnce()) {
    let semaphore = client.semaphore("s", 1).await.unwrap();
    let permit = semaphore.acquire().await.unwrap();
    change().await;
    hand_over(&semaphore, permit).await;
}

#[tokio::test]
#[ignore = "needs redis-server and openssl: run .ci/redis"]
async fn tls_works_with_a_private_ca_and_a_client_certificate_and_not_without() {
    let tls = TlsServer::start(&[]);
    let client = builder_with(tls.certificates.clone())
        .connect(&tls.url)
        .await;
    permit_survives(client.unwrap(), async || {
        tls.server.run("CLIENT KILL USER app")
    })
    .await;

    let (mut without_ca, mut without_own) = (tls.certificates.clone(), tls.certificates.clone());
    (without_ca.root_cert, without_own.client_tls) = (None, None);
    let connect = |certificates| {
        builder_with(certificates)
            .timeout(2 * SHORT)
            .connect(&tls.url)
    };
    let (without_ca, without_own) = tokio::join!(connect(without_ca), connect(without_own));
    let error = without_ca.unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
    without_own.unwrap_err();
}

#[tokio::test]
#[ignore = "needs redis-server and openssl: run .ci/redis"]
async fn tls_works_on_a_cluster() {
    let tls = TlsServer::start(&["--cluster-enabled", "yes", "--tls-cluster", "yes"]);
    let slots: String = (0..16384).map(|slot| format!(" {slot}")).collect();
    tls.server.run(&format!("CLUSTER ADDSLOTS{slots}"));
    until(async || tls.server.says("CLUSTER INFO", "cluster_state:ok")).await;
    let client = builder_with(tls.certificates.clone())
        .connect_cluster(&[&tls.url])
        .await;
    permit_survives(client.unwrap(), async || {
        tls.server.run("CLIENT KILL USER app")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn a_password_is_read_again_for_each_connection() {
    let server = Server::start();
    let password = Arc::new(Mutex::new(APP_PASSWORD));
    let current = password.clone();
    let builder = builder(ENDLESS).connection_info(move |server| {
        let settings = server
            .redis_settings()
            .clone()
            .set_password(*current.lock());
        Ok(server.set_redis_settings(settings))
    });
    let rotate = async || {
        server.run("ACL SETUSER app resetpass >second");
        server.run("CLIENT KILL USER app");
        // The client hears of the new password only after the old one was refused.
        until(async || server.says("ACL LOG", "\"auth\"")).await;
        *password.lock() = "second";
        until(async || has_listener(&server)).await;
    };
    permit_survives(builder.connect(&server.url).await.unwrap(), rotate).await;
}

/// Logs in as the user whose name was sent last.
struct Logins(watch::Receiver<&'static str>);

impl StreamingCredentialsProvider for Logins {
    fn subscribe(&self) -> BoxStream<'static, RedisResult<BasicAuth>> {
        let mut users = self.0.clone();
        users.mark_changed();
        Box::pin(stream::unfold(users, async |mut users| {
            users.changed().await.ok()?;
            let login = BasicAuth::new(users.borrow().to_string(), APP_PASSWORD.into());
            Some((Ok(login), users))
        }))
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run .ci/redis"]
async fn an_open_connection_logs_in_again_with_new_credentials() {
    let server = Server::start();
    let (user, users) = watch::channel("app");
    let config = AsyncConnectionConfig::new().set_credentials_provider(Logins(users));
    let builder = builder(ENDLESS).connection_config(config);
    let rotate = async || {
        assert!(server.says("CLIENT LIST", "user=app"));
        server.run(&format!("ACL SETUSER next on >{APP_PASSWORD} ~* &* +@all"));
        user.send("next").unwrap();
        until(async || server.says("CLIENT LIST", "user=next")).await;
        server.run("ACL DELUSER app");
    };
    permit_survives(builder.connect(&server.admin_url).await.unwrap(), rotate).await;
}
