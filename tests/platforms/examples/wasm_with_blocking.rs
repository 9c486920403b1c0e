//! Links parking on purpose, to show that `.ci/targets` can find it in a wasm build.

fn main() {
    assert!(anysem::Semaphore::new(1).blocking_acquire().is_ok());
}
