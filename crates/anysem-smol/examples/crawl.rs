//! A polite crawler: two connections at most and ten requests a second, on a site on loopback.
//!
//! `cargo run -p anysem-smol --example crawl`

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use anysem::{Pool, Rate, RateLimiter};
use anysem_smol::Smol;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::net::{TcpListener, TcpStream};

static CONNECTIONS: Pool = Pool::new(2);
static REQUESTS: RateLimiter<Smol> = RateLimiter::new(Smol, Rate::per_second(10));

fn main() -> io::Result<()> {
    smol::block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let site = listener.local_addr()?;
        let _server = smol::spawn(serve(listener));

        let began = Instant::now();
        let mut seen = HashSet::from([0]);
        let mut frontier = vec![0];
        while !frontier.is_empty() {
            let visits = CONNECTIONS.try_map(frontier, |page| async move {
                // The slot first, then the rate: slots that free together cannot cause a burst.
                REQUESTS.acquire().await;
                let links = links_of(page, site).await?;
                println!(
                    "{:>4} ms: page {page} links to {links:?}",
                    began.elapsed().as_millis()
                );
                io::Result::Ok(links)
            });
            frontier = visits.await?.concat();
            frontier.retain(|link| seen.insert(*link));
        }
        Ok(())
    })
}

/// The site's protocol: send a page's number, get the numbers of the pages it links to.
async fn links_of(page: u8, site: SocketAddr) -> io::Result<Vec<u8>> {
    let mut socket = TcpStream::connect(site).await?;
    socket.write_all(&[page]).await?;
    let mut links = Vec::new();
    socket.read_to_end(&mut links).await?;
    Ok(links)
}

async fn serve(listener: TcpListener) -> io::Result<()> {
    const PAGES: u8 = 12;
    loop {
        let (mut socket, _) = listener.accept().await?;
        let mut page = [0];
        socket.read_exact(&mut page).await?;
        let links = [1, 2].map(|step| (page[0] % PAGES * 2 + step) % PAGES);
        socket.write_all(&links).await?;
    }
}
