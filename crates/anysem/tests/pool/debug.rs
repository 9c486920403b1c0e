//! `Debug` tells the reasons for a wait apart.

use anysem::{KeyedPool, Pool, channel};

use crate::support::waiting;

#[test]
fn a_pool_shows_why_its_jobs_wait() {
    let pool = Pool::new(2);
    let assert_shows =
        |fields: &str| assert_eq!(format!("{pool:?}"), format!("Pool {{ {fields} }}"));
    let running = [pool.try_acquire(), pool.try_acquire()];
    let queued = waiting(pool.acquire());
    assert_shows("limit: 2, running: 2, queued: 1, paused: false");

    pool.set_limit(1);
    assert_shows("limit: 1, running: 2, queued: 1, paused: false, over_limit: 1");

    pool.pause();
    drop(running);
    assert_shows("limit: 1, running: 0, queued: 1, paused: true");

    pool.resume();
    assert_shows("limit: 1, running: 0, queued: 1, paused: false, granted_unpolled: 1");

    drop(queued);
    let _never_polled = pool.run(async {});
    assert_shows("limit: 1, running: 0, queued: 0, paused: false, unfinished: 1");
}

#[test]
fn a_keyed_pool_shows_whether_jobs_wait_for_their_key_or_for_the_overall_limit() {
    let pool = KeyedPool::new(1).overall_limit(2);
    let _running = ["a", "b"].map(|key| pool.try_acquire(key));
    let _for_overall = waiting(pool.acquire("c"));
    assert_eq!(
        format!("{pool:?}"),
        "KeyedPool { limit_per_key: 1, active_keys: 3, \
         overall: Pool { limit: 2, running: 2, queued: 1, paused: false, unfinished: 3 } }"
    );

    let _for_keys = ["a", "b", "b"].map(|key| waiting(pool.acquire(key)));
    assert_eq!(
        format!("{pool:?}"),
        "KeyedPool { limit_per_key: 1, active_keys: 3, keys_with_queue: 2, queued_for_keys: 3, \
         busiest_key: Pool { limit: 1, running: 1, queued: 2, paused: false }, \
         overall: Pool { limit: 2, running: 2, queued: 1, paused: false, unfinished: 6 } }"
    );
}

#[test]
fn a_channel_shows_which_side_waits() {
    let (sender, receiver) = channel::bounded::<()>(1);
    let _room = sender.try_reserve();
    let _waits = (waiting(sender.send(())), waiting(receiver.recv()));
    assert_eq!(
        format!("{sender:?}"),
        "Sender { len: 0, capacity: Some(1), waiting_senders: 1, waiting_receivers: 1, \
         is_closed: false }"
    );
}
