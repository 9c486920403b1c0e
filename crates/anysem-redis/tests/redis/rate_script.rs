//! The rate script on a clock that the test turns, against the local `RateLimiter` and against the
//! rules of `Rate` themselves.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anysem::{Rate, RateLimiter, Timer};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::support::Server;

/// The shipped script, on a server whose clock is the last argument.
const SCRIPT: &str = concat!(
    include_str!("../../src/scripts/prelude.lua"),
    "now = tonumber(table.remove(ARGV))\n",
    include_str!("../../src/scripts/rate.lua"),
    include_str!("../../src/scripts/leases.lua"),
    include_str!("../../src/scripts/recovery.lua"),
    include_str!("../../src/scripts/queue.lua"),
    include_str!("../../src/scripts/reply.lua"),
);
/// In the year 2096, so that the real clock expires no key.
const EPOCH: u64 = 4_000_000_000_000_000;

struct Shared {
    connection: redis::Connection,
    script: redis::Script,
    rate: Rate,
    requests: u32,
}

impl Shared {
    fn new(server: &Server, rate: Rate) -> Self {
        server.query::<()>(&["FLUSHALL"]);
        let client = redis::Client::open(&*server.admin_url).unwrap();
        Self {
            connection: client.get_connection().unwrap(),
            script: redis::Script::new(SCRIPT),
            rate,
            requests: 0,
        }
    }

    /// Gives the number of waiters and the statuses.
    fn call(&mut self, micros: u64, operation: &str, operands: &[String]) -> (u32, Vec<i64>) {
        let rate = self.rate;
        let burst = if rate.is_unpaced() {
            "unpaced".to_owned()
        } else {
            rate.burst_size().to_string()
        };
        let setting = format!("{} {} {burst}", rate.tokens(), rate.period().as_nanos());
        let mut call = self.script.key(&["state", "leases", "queue", "log"]);
        call.arg((operation, setting, 86_400_000, "seen:test", 0));
        call.arg(("a run id", "0 0 0 0", 0, "0 0"));
        call.arg((operands, EPOCH + micros));
        let reply: String = call.invoke(&mut self.connection).unwrap();
        let numbers = reply.rsplit_once('|').unwrap().1.split(' ');
        let numbers: Vec<i64> = numbers.map(|word| word.parse().unwrap()).collect();
        (numbers[2] as u32, numbers[4..].to_vec())
    }

    fn enter(&mut self, micros: u64, operation: &str, cost: u32) -> bool {
        self.requests += 1;
        let operands = [format!("test:{}", self.requests), cost.to_string()];
        self.call(micros, operation, &operands).1[0] > 0
    }
}

struct ManualClock<'a>(&'a AtomicU64);

impl Timer for ManualClock<'_> {
    type Sleep = std::future::Pending<()>;

    fn now(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }

    fn sleep(&self, _: Duration) -> Self::Sleep {
        std::future::pending()
    }
}

#[test]
#[ignore = "needs redis-server: run .ci/redis"]
fn it_decides_as_the_local_limiter_does() {
    let server = Server::start();
    let mut random = SmallRng::seed_from_u64(1);
    for round in 0..30 {
        let rate = Rate::per_second([1, 2, 4, 5][random.random_range(0..4)]);
        let rate = match round % 3 {
            0 => rate.unpaced(),
            _ => rate.burst(random.random_range(1..5)),
        };
        let micros = AtomicU64::new(0);
        let (mut shared, local) = (
            Shared::new(&server, rate),
            RateLimiter::new(ManualClock(&micros), rate),
        );
        for _ in 0..100 {
            // Steps longer than a slice of either log, so that neither has to round.
            micros.fetch_add(125_000 * random.random_range(1..6), Relaxed);
            let (now, cost) = (
                micros.load(Relaxed),
                random.random_range(1..=rate.window_limit() as u32),
            );
            let expected = local.try_acquire_many(cost).unwrap();
            assert_eq!(
                shared.enter(now, "try", cost),
                expected,
                "{rate:?}: {cost} at {now}"
            );
        }
    }
}

#[test]
#[ignore = "needs redis-server: run .ci/redis"]
fn no_window_holds_too_much_however_late_the_waiters_come() {
    let server = Server::start();
    let mut random = SmallRng::seed_from_u64(2);
    let paced = Rate::per(60, Duration::from_millis(300));
    for rate in [paced, paced, paced.burst(7), paced.unpaced()] {
        let mut shared = Shared::new(&server, rate);
        let costs: Vec<u32> = (0..250)
            .map(|_| [1, 1, 1, 9][random.random_range(0..4)])
            .collect();
        for &cost in &costs {
            shared.enter(0, "acquire", cost);
        }
        let (mut now, mut starts) = (0, Vec::new());
        while starts.len() < costs.len() {
            let (waiters, _) = shared.call(now, "check", &[]);
            starts.resize(costs.len() - waiters as usize, now);
            now += random.random_range(1..[200, 20_000, 150_000][starts.len() % 3]);
        }
        for (first, &from) in starts.iter().enumerate() {
            let inside = (first..costs.len()).take_while(|&index| starts[index] < from + 300_000);
            let spent: u32 = inside.map(|index| costs[index]).sum();
            assert!(
                u64::from(spent) <= rate.window_limit(),
                "{spent} from {from}"
            );
        }
    }
}

#[test]
#[ignore = "needs redis-server: run .ci/redis"]
fn a_coarse_timer_does_not_drag_a_high_rate_down_and_the_log_stays_short() {
    let server = Server::start();
    let mut shared = Shared::new(&server, Rate::per_second(2000));
    for _ in 0..3000 {
        shared.enter(0, "acquire", 1);
    }
    let (waiters, _) = (1..=120)
        .map(|tick| shared.call(tick * 10_000, "check", &[]))
        .last()
        .unwrap();
    assert!((2380..=2401).contains(&(3000 - waiters)), "{waiters} wait");

    let mut shared = Shared::new(&server, Rate::per_second(2000));
    assert!((0..1500).all(|index| shared.enter(index * 600, "try", 1)));
    assert!(server.query::<u32>(&["LLEN", "log"]) <= 1025);
}
