//! A count of live holders that owes nothing to Redis: each holder locks one of a fixed number of
//! files, and the kernel unlocks it when the holder dies.

use std::fs::File;
use std::path::Path;

use rustix::fs::{FlockOperation, flock};

/// The number of a free seat and the lock on it, or `None` if all of them are taken.
pub(crate) fn take_seat(folder: &Path, seats: usize) -> Option<(usize, File)> {
    // While the door is locked seats can only be left, so finding all taken means that they were.
    let door = File::create(folder.join("door")).unwrap();
    flock(&door, FlockOperation::LockExclusive).unwrap();
    (0..seats).find_map(|number| {
        let seat = File::create(folder.join(number.to_string())).unwrap();
        let locked = flock(&seat, FlockOperation::NonBlockingLockExclusive);
        locked.is_ok().then_some((number, seat))
    })
}

#[test]
fn no_seat_is_left_when_all_are_taken() {
    let folder = tempfile::tempdir().unwrap();
    let taken = [take_seat(folder.path(), 2), take_seat(folder.path(), 2)];
    assert!(matches!(taken, [Some((0, _)), Some((1, _))]));
    assert!(take_seat(folder.path(), 2).is_none());
}
