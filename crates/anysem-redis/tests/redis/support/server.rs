//! A real server on a loopback port. The benchmark uses it too.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use redis::FromRedisValue;
use tempfile::TempDir;
use tokio::net::TcpSocket;

/// How long to wait for what must happen, on the busiest machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A loopback port that refuses connections until a server listens on it. Nobody else is given it
/// meanwhile, even while that server restarts.
pub(crate) struct Port(TcpSocket);

impl Port {
    pub(crate) fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub(crate) fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.number())
    }
}

/// A child process that is killed on drop.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Server {
    /// Taking it kills the server.
    pub(crate) process: Option<Process>,
    pub(crate) port: Port,
    pub(crate) url: String,
    folder: TempDir,
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::with_options(&[])
    }

    pub(crate) fn with_options(options: &[&str]) -> Self {
        let port = Port::reserve();
        let mut server = Self {
            process: None,
            url: port.url(),
            port,
            folder: TempDir::new().unwrap(),
        };
        server.launch(options);
        server
    }

    /// Starts the server afresh, with none of its data.
    pub(crate) fn launch(&mut self, options: &[&str]) {
        self.process = None;
        let program = env::var("ANYSEM_REDIS_SERVER").unwrap_or("redis-server".into());
        let log = self.folder.path().join("log");
        let child = Command::new(&program)
            .args([
                "--bind",
                "127.0.0.1",
                "--port",
                &self.port.number().to_string(),
            ])
            .args(["--save", ""])
            .args(options)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stdout(fs::File::create(&log).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
        wait_until_ready(&mut self.process.insert(Process(child)).0, &log);
    }

    pub(crate) fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = redis::Client::open(&*self.url).unwrap();
        let mut connection = client.get_connection().unwrap();
        let reply = redis::cmd(words[0]).arg(&words[1..]).query(&mut connection);
        reply.unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    /// How often the server has run `command`, from scripts too.
    pub(crate) fn calls(&self, command: &str) -> u64 {
        let stats: String = self.query(&["INFO", "commandstats"]);
        let count = stats.split_once(&format!("cmdstat_{command}:calls="));
        count.map_or(0, |(_, rest)| {
            rest.split(',').next().unwrap().parse().unwrap()
        })
    }
}

fn wait_until_ready(server: &mut Child, log: &Path) {
    let start = Instant::now();
    loop {
        let text = fs::read_to_string(log).unwrap();
        if text.contains("Ready to accept connections") {
            return;
        }
        let running = server.try_wait().unwrap().is_none();
        assert!(
            running && start.elapsed() < PATIENCE,
            "the server did not start:\n{text}"
        );
        thread::sleep(Duration::from_millis(5));
    }
}
