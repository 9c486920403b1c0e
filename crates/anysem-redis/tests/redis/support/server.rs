//! A real server on a loopback port. The benchmark uses it too.

use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use redis::{FromRedisValue, RedisResult};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;
use tokio::net::TcpSocket;

/// How long to wait for what must happen, on the busiest machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) const APP_PASSWORD: &str = "swordfish";

/// A loopback port that refuses connections unless its server listens on it.
///
/// Nobody else is given it until this process ends. A client may outlive its server and go on
/// dialling, and another server that heard from it would pause the name, as after a restart.
pub(crate) struct Port(ManuallyDrop<TcpSocket>);

impl Port {
    pub(crate) fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(ManuallyDrop::new(socket))
    }

    /// A port for a Cluster node, and the one on which it talks to the other nodes.
    pub(crate) fn reserve_with_bus() -> (Self, Self) {
        loop {
            let (port, bus) = (Self::reserve(), TcpSocket::new_v4().unwrap());
            let bind = |number| bus.bind(([127, 0, 0, 1], number).into()).is_ok();
            if port.number().checked_add(10_000).is_some_and(bind) {
                // Only now, or the bind would have passed on a port that another test has reserved.
                bus.set_reuseaddr(true).unwrap();
                return (port, Self(ManuallyDrop::new(bus)));
            }
        }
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

impl Process {
    /// Returns once every thread has stopped, which on a busy machine is well after the signal.
    pub(crate) fn stop(&self) {
        let pid = Pid::from_child(&self.0);
        kill_process(pid, Signal::STOP).unwrap();
        waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
    }

    pub(crate) fn resume(&self) {
        kill_process(Pid::from_child(&self.0), Signal::CONT).unwrap();
    }
}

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
    /// For the user "app", who has only the permissions that the manual lists.
    pub(crate) url: String,
    /// For the default user, who may do anything.
    pub(crate) admin_url: String,
    folder: TempDir,
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::with_options(&[])
    }

    pub(crate) fn with_options(options: &[&str]) -> Self {
        Self::on(Port::reserve(), options)
    }

    pub(crate) fn on(port: Port, options: &[&str]) -> Self {
        let mut server = Self {
            process: None,
            url: app_url(port.number()),
            admin_url: port.url(),
            port,
            folder: TempDir::new().unwrap(),
        };
        server.launch(options);
        server
    }

    /// Starts the server afresh, with none of its data but a snapshot, if it has saved one.
    pub(crate) fn launch(&mut self, options: &[&str]) {
        self.process = None;
        let program = env::var("ANYSEM_REDIS_SERVER").unwrap_or("redis-server".into());
        let log = self.folder.path().join("log");
        let config = self.folder.path().join("server.conf");
        let (port, rules) = (self.port.number(), documented_rules(options));
        let mut settings =
            format!("bind 127.0.0.1\nport {port}\nuser app on >{APP_PASSWORD} {rules}\n");
        if !options.contains(&"--sentinel") {
            settings += "save \"\"\nrepl-diskless-sync-delay 0\n";
        }
        fs::write(&config, settings).unwrap();
        let child = Command::new(&program)
            .arg(config)
            .args(options)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stdout(fs::File::create(&log).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
        wait_until_ready(&mut self.process.insert(Process(child)).0, &log);
    }

    fn try_query<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let mut connection = redis::Client::open(&*self.admin_url)?.get_connection()?;
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection)
    }

    pub(crate) fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let reply = self.try_query(words);
        reply.unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    /// Runs a command whose words are separated by spaces.
    pub(crate) fn run(&self, command: &str) {
        self.query(&command.split(' ').collect::<Vec<_>>())
    }

    /// Whether the reply to `command` contains `text`.
    pub(crate) fn says(&self, command: &str, text: &str) -> bool {
        let words: Vec<_> = command.split(' ').collect();
        // A Sentinel that changes the server's role closes its connections, once.
        let reply: redis::Value = self
            .try_query(&words)
            .unwrap_or_else(|_| self.query(&words));
        format!("{reply:?}").contains(text)
    }

    /// Makes the server silent, without closing its connections.
    pub(crate) fn freeze(&self) {
        self.process.as_ref().unwrap().stop();
    }

    pub(crate) fn thaw(&self) {
        self.process.as_ref().unwrap().resume();
    }

    /// Makes a snapshot fail, after which the server answers every write with `MISCONF`.
    pub(crate) fn refuse_writes(&self) {
        fs::create_dir(self.folder.path().join("dump.rdb")).unwrap();
        self.query::<()>(&["CONFIG", "SET", "save", "3600 1"]);
        self.run("BGSAVE");
        let start = Instant::now();
        while !self.says("INFO persistence", "rdb_last_bgsave_status:err") {
            assert!(start.elapsed() < PATIENCE, "the snapshot did not fail");
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub(crate) fn accept_writes(&self) {
        self.run("CONFIG SET stop-writes-on-bgsave-error no");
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

pub(crate) fn app_url(port: u16) -> String {
    format!("redis://app:{APP_PASSWORD}@127.0.0.1:{port}")
}

/// The manual's ACL rules for a server that is started with `options`.
fn documented_rules(options: &[&str]) -> String {
    let row = |title: &str| {
        let manual = include_str!("../../../DEPLOYMENT.md");
        let (_, rest) = manual.split_once(&format!("| {title} | `")).expect(title);
        rest.split_once('`').unwrap().0.replace("\\|", "|")
    };
    if options.contains(&"--sentinel") {
        row("A Sentinel")
    } else if options.contains(&"--cluster-enabled") {
        row("Any that holds data") + " " + &row("A Cluster node, in addition")
    } else {
        row("Any that holds data")
    }
}

fn wait_until_ready(server: &mut Child, log: &Path) {
    let start = Instant::now();
    loop {
        let text = fs::read_to_string(log).unwrap();
        if text.contains("Ready to accept connections") || text.contains("Sentinel ID is") {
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
