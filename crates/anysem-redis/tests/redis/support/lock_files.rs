//! A count of live holders that owes nothing to Redis: each holder locks one of a fixed number of
//! files, and the kernel unlocks it when the holder dies.

use std::fs::File;
use std::path::Path;

use rustix::fs::{FlockOperation, flock};

/// The number of a free file and the lock on it, or `None` if all of them are taken.
pub(crate) fn lock_free_file(folder: &Path, count: usize) -> Option<(usize, File)> {
    // During the search files can only be unlocked, so finding all taken means that they were.
    let search = File::create(folder.join("search")).unwrap();
    flock(&search, FlockOperation::LockExclusive).unwrap();
    (0..count).find_map(|number| {
        let file = File::create(folder.join(number.to_string())).unwrap();
        let locked = flock(&file, FlockOperation::NonBlockingLockExclusive);
        locked.is_ok().then_some((number, file))
    })
}

#[test]
fn no_file_is_left_when_all_are_taken() {
    let folder = tempfile::tempdir().unwrap();
    let taken = [
        lock_free_file(folder.path(), 2),
        lock_free_file(folder.path(), 2),
    ];
    assert!(matches!(taken, [Some((0, _)), Some((1, _))]));
    assert!(lock_free_file(folder.path(), 2).is_none());
}
