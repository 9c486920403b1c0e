//! The programs of docs/hangs.md hang and are cured in any build. `.ci/diagnostics` also checks
//! the reports.

#[cfg(anysem_diagnostics)]
mod causes;
mod page;
#[cfg(anysem_diagnostics)]
mod rows;
#[cfg(anysem_diagnostics)]
mod support;
