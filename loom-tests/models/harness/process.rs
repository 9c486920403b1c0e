//! A process for each test.
//!
//! loom maps and unmaps its stacks for every execution, which makes two tests in one process slower
//! than one after the other. And a failed model often aborts, which would end the other tests.

use std::cell::Cell;
use std::process::Command;

const IS_CHILD: &str = "ANYSEM_MODEL_PROCESS";

/// Runs the current test in a child process, unless it has this one to itself.
pub(super) fn passed_in_a_child() -> bool {
    thread_local!(static STARTED: Cell<bool> = const { Cell::new(false) });

    if std::env::var_os(IS_CHILD).is_some() {
        return false;
    }
    if !STARTED.replace(true) {
        let thread = std::thread::current();
        let test = thread.name().expect("a test's thread bears its name");
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "--nocapture", test])
            .env(IS_CHILD, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&child.stdout);
        print!("{report}{}", String::from_utf8_lossy(&child.stderr));
        assert!(
            child.status.success() && report.contains(" 1 passed"),
            "the model failed"
        );
    }
    true
}
