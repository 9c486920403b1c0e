//! A network between a client and a test's server, which the test can break.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

use super::server::app_url;
use super::{Server, soon};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    /// Nothing gets through, and no connection is closed. A connection that has lost anything says
    /// nothing ever again.
    Silence,
    /// Each new connection is silent for this long.
    SlowStart(Duration),
    /// Every call takes this much longer.
    Latency(Duration),
    /// The next call is kept for `deliver_delayed_call`, and its connection goes silent.
    DelayCall,
    /// The next reply is lost, and its connection is closed.
    CloseAtReply,
    /// The next reply is lost, and its connection says nothing ever again.
    StallAtReply,
    /// The next pub/sub message is lost.
    LoseWakeUp,
    /// The next script's reply is replaced with this error.
    Answer(&'static str),
    /// Every script's reply is.
    AnswerAll(&'static str),
}

struct State {
    /// A fault that strikes once goes back to `None` when it has.
    fault: Fault,
    port: u16,
    connections: usize,
    delayed_call: Option<(Vec<u8>, TcpStream)>,
}

impl State {
    fn new(fault: Fault, port: u16) -> Self {
        Self {
            fault,
            port,
            connections: 0,
            delayed_call: None,
        }
    }
}

/// It lives as long as the test's runtime.
pub(crate) struct Proxy {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub(crate) async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = app_url(listener.local_addr().unwrap().port());
        let state = Arc::new(Mutex::new(State::new(Fault::None, server.port.number())));
        let own = state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, own.clone()));
            }
        });
        Self { url, state }
    }

    pub(crate) fn set(&self, fault: Fault) {
        self.state.lock().fault = fault;
    }

    pub(crate) fn fault(&self) -> Fault {
        self.state.lock().fault
    }

    /// How many connections have sent anything.
    pub(crate) fn connections(&self) -> usize {
        self.state.lock().connections
    }

    /// Sends new connections to `server`. The open ones stay where they are.
    pub(crate) fn switch_to(&self, server: &Server) {
        self.state.lock().port = server.port.number();
    }

    /// Gives the server's reply.
    pub(crate) async fn deliver_delayed_call(&self) -> String {
        let (call, mut server) = self.state.lock().delayed_call.take().unwrap();
        server.write_all(&call).await.unwrap();
        let mut lines = BufReader::new(server).lines();
        // Wake-ups may come first.
        loop {
            let line = soon(lines.next_line()).await.unwrap().unwrap();
            if line.starts_with('-') || line.contains('|') {
                return line;
            }
        }
    }
}

/// A port that leads to `server`, for a replica whose acknowledgements take `delay` to arrive.
pub(crate) async fn distant(server: &Server, delay: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, target) = (listener.local_addr().unwrap().port(), server.port.number());
    let state = Mutex::new(State::new(Fault::Latency(delay), target));
    tokio::spawn(async move {
        while let Ok((mut replica, _)) = listener.accept().await {
            let mut primary = TcpStream::connect(("127.0.0.1", target)).await.unwrap();
            let ((from_replica, mut to_replica), (mut from_primary, to_primary)) =
                (replica.split(), primary.split());
            tokio::select! {
                _ = relay_calls(from_replica, to_primary, &state) => {}
                _ = io::copy(&mut from_primary, &mut to_replica) => {}
            }
        }
    });
    port
}

async fn relay(mut client: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    client.set_nodelay(true)?;
    client.peek(&mut [0]).await?;
    let (fault, port) = {
        let mut state = state.lock();
        state.connections += 1;
        (state.fault, state.port)
    };
    match fault {
        Fault::Silence => pending().await,
        Fault::SlowStart(delay) => tokio::time::sleep(delay).await,
        _ => {}
    }
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let call = tokio::select! {
        delayed = relay_calls(from_client, to_server, &state) => delayed?,
        end = relay_replies(from_server, to_client, &state) => return end,
    };
    state.lock().delayed_call = Some((call, server));
    pending().await
}

/// Ends with a call that is to be delayed, or with an error.
async fn relay_calls(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    state: &Mutex<State>,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 16);
    while from.read_buf(&mut bytes).await? > 0 {
        let fault = state.lock().fault;
        match fault {
            Fault::Silence => pending().await,
            Fault::DelayCall => {
                state.lock().fault = Fault::None;
                return Ok(bytes);
            }
            Fault::Latency(delay) => tokio::time::sleep(delay).await,
            _ => {}
        }
        to.write_all(&bytes).await?;
        bytes.clear();
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

async fn relay_replies(
    from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    state: &Mutex<State>,
) -> io::Result<()> {
    // A Limiter's receipts are not text.
    let mut lines = BufReader::new(from).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        let fault = state.lock().fault;
        match fault {
            Fault::Silence => pending().await,
            Fault::CloseAtReply => {
                state.lock().fault = Fault::None;
                return Ok(());
            }
            Fault::StallAtReply => {
                state.lock().fault = Fault::None;
                return pending().await;
            }
            // A push of three strings, two lines each.
            Fault::LoseWakeUp if line == b">3\r" => {
                state.lock().fault = Fault::None;
                for _ in 0..6 {
                    lines.next_segment().await?;
                }
            }
            // A string, with its length on the line before.
            Fault::Answer(error) | Fault::AnswerAll(error) if line.starts_with(b"$") => {
                if fault == Fault::Answer(error) {
                    state.lock().fault = Fault::None;
                }
                lines.next_segment().await?;
                to.write_all(format!("-{error}\r\n").as_bytes()).await?;
            }
            _ => to.write_all(&[&line[..], b"\n"].concat()).await?,
        }
    }
    Ok(())
}
