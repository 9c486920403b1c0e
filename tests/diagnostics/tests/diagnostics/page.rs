//! The hangs of docs/hangs.md and more-hangs.md, on tokio's virtual clock.

use std::pin::Pin;
use std::time::Duration;

type Program = fn() -> Pin<Box<dyn Future<Output = ()>>>;

#[cfg_attr(
    not(anysem_diagnostics),
    expect(dead_code, reason = "there is no report")
)]
struct Case {
    hang: Program,
    file: &'static str,
    report: &'static str,
    cure: Program,
}

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

/// Runs `program` for a virtual day, calls `inspect`, and returns whether it finished.
fn finishes(program: Program, inspect: impl FnOnce()) -> bool {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut program = program();
        // Biased, so that the program is not polled once more at the end.
        let finished = tokio::select! {
            biased;
            () = tokio::time::sleep(Duration::from_secs(86_400)) => false,
            () = &mut program => true,
        };
        inspect();
        finished
    })
}

#[test]
fn each_program_hangs_as_the_page_says_and_its_cure_ends_that() {
    #[cfg(anysem_diagnostics)]
    let _alone = crate::support::alone();
    assert_eq!(CASES.len(), 5);
    for case in CASES {
        let check_report = || {
            #[cfg(anysem_diagnostics)]
            {
                use crate::support::{plain, report};
                let shown = report().replace(case.file, "src/main.rs");
                assert!(plain(&shown) == plain(case.report), "it prints:\n{shown}");
            }
        };
        assert!(!finishes(case.hang, check_report));
        assert!(finishes(case.cure, || ()));
    }
}
