//! What the parts promise. The simulated servers in tests/limiter check the whole.

use super::estimate::Estimate;
use super::latency::Latency;
use super::strays::Strays;
use super::suspects::Suspects;
use super::{End, Sample};
use crate::limiter::demand::Key;
use crate::rate::time::{Nanos, SECOND};

const MS: Nanos = SECOND / 1000;

fn success(number: u64, latency: Nanos, load: f64) -> Sample {
    Sample {
        end: End::Success,
        number,
        next_number: number + 1,
        latency,
        weight: 1.0,
        load,
        load_at_end: load,
        now: 0,
        gap: MS,
    }
}

fn alike(count: usize, each: Nanos) -> Latency {
    let mut latency = Latency::default();
    (0..count).for_each(|_| latency.add(each));
    latency
}

#[test]
fn earlier_latencies_weigh_no_more_than_the_memory() {
    let joined = alike(1000, MS).followed_by(alike(40, 9 * MS), 40.0);
    assert_eq!((joined.count, joined.typical()), (80.0, 4.0 * MS as f64));
    let few = alike(10, MS).followed_by(alike(10, 9 * MS), 40.0);
    assert_eq!((few.count, few.typical()), (20.0, 4.0 * MS as f64));
}

#[test]
fn a_fall_is_a_change_as_a_rise_is() {
    let is_change = |latency| alike(50, latency).compare(alike(50, 100 * MS)).is_change();
    let found = [50, 99, 101, 200].map(|ms| is_change(ms * MS));
    assert_eq!(found, [true, false, false, true]);
}

#[test]
fn a_trial_excuses_a_cluster_of_overloads_but_not_an_outage() {
    let mut strays = Strays::default();
    strays.begin_trial();
    assert!((0..12).all(|_| strays.include(4.0)));
    assert!((0..5).any(|_| !strays.include(4.0)));
    assert!(!strays.add_to_trial(4.0, 1.0));
}

#[test]
fn a_key_whose_overloads_have_ended_can_vouch_for_the_server_again() {
    let (mut suspects, sample) = (Suspects::new(), success(0, MS, 1.0));
    let [recovered, suspect] = [1, 2].map(Key::from);
    suspects.accuse(recovered, &sample);
    suspects.accuse(suspect, &sample);
    suspects.note_success(recovered, &sample);
    assert!(!suspects.excuses(suspect, &sample));
    (0..10).for_each(|_| suspects.note_success(recovered, &sample));
    assert!(suspects.excuses(suspect, &sample));
}

#[test]
fn a_steady_server_is_probed_again_and_again_and_earlier_attempts_do_not_count_against_a_probe() {
    const WORKERS: f64 = 20.0;
    let (mut estimate, mut late_probes) = (Estimate::new(1.0, 1000.0), 0);
    for number in 0..40_000 {
        let level = estimate.level();
        let latency = (level / WORKERS).max(1.0) * (10 * MS) as f64;
        let sample = success(number, latency as Nanos, level);
        estimate.note_demand(level);
        estimate.learn(&sample, level);
        if number > 20_000 && estimate.level() < 0.7 * level {
            late_probes += 1;
            assert!(estimate.began_before_probe(&sample));
            assert!(!estimate.began_before_probe(&success(number + 1, MS, level)));
        }
    }
    assert!((2..20).contains(&late_probes), "{late_probes}");
}
