//! The Rust blocks of README.md and docs/, as doctests: `cargo test -p anysem-docs-tests`.
//!
//! A block with no language counts as Rust, so mark the others `sh`, `toml` or `text`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
