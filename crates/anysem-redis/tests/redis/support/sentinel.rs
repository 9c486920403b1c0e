//! Sentinels at their default settings. One of them decides, so that no vote can be split.

use super::server::APP_PASSWORD;
use super::{Server, until};

pub(crate) const SERVICE: &str = "Main_1";

pub(crate) fn primary_url() -> String {
    format!("redis://app:{APP_PASSWORD}@{SERVICE}/2")
}

/// Starts `sentinel` afresh, believing that `primary` won the failover of `epoch`.
pub(crate) fn set_up(sentinel: &mut Server, primary: &Server, epoch: u32) {
    let port = primary.port.number();
    let options = format!(
        "--sentinel monitor {SERVICE} 127.0.0.1 {port} 1 --sentinel config-epoch {SERVICE} {epoch}"
    );
    sentinel.launch(&options.split(' ').collect::<Vec<_>>());
}

pub(crate) fn watch(primary: &Server, epoch: u32) -> Server {
    let mut sentinel = Server::with_options(&["--sentinel"]);
    set_up(&mut sentinel, primary, epoch);
    sentinel
}

pub(crate) async fn until_it_knows_the_replica(sentinel: &Server) {
    until(async || sentinel.says(&format!("SENTINEL REPLICAS {SERVICE}"), "\"ok\"")).await;
}

pub(crate) async fn order_failover(sentinel: &Server) {
    let mut admin = redis::Client::open(&*sentinel.admin_url).unwrap();
    let mut command = redis::cmd("SENTINEL");
    command.arg("FAILOVER").arg(SERVICE);
    // It is refused until the Sentinel has heard from the replica lately.
    until(async || command.exec(&mut admin).is_ok()).await;
}

pub(crate) async fn until_it_names(sentinel: &Server, primary: &Server) {
    let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE];
    until(async || sentinel.query::<(String, u16)>(&question).1 == primary.port.number()).await;
}
