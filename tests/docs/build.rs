//! Writes one module for README.md and for each page in docs/, with the page as its documentation.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    println!("cargo::rerun-if-changed=../../README.md");
    println!("cargo::rerun-if-changed=../../docs");

    let entries = fs::read_dir(&root)?.chain(fs::read_dir(root.join("docs"))?);
    let mut pages = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    // anysem-redis runs its own pages, because nothing else may depend on that crate.
    pages.retain(|path| !path.ends_with("fleet.md") && !path.ends_with("redis-deployment.md"));

    let modules = pages.iter().map(|path| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("#[doc = include_str!({path:?})]\nmod page_{name} {{}}\n")
    });
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out_dir.join("pages.rs"), modules.collect::<String>())
}
