//! `bind WASM FOLDER` writes a module for node. It builds much faster than all of wasm-bindgen-cli.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, wasm, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: bind WASM FOLDER".into());
    };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    Ok(bindgen.input_path(wasm).nodejs(true)?.generate(folder)?)
}
