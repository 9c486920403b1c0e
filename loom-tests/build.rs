//! Builds the real source as `--cfg loom` and the `loom` feature would, for these packages alone.

fn main() {
    let variant = match std::env::var("CARGO_PKG_NAME").as_deref() {
        Ok("anysem-loom-masked") => "interrupt-safe",
        _ => "std",
    };
    println!("cargo::rerun-if-env-changed=CARGO_PKG_NAME");
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
    println!("cargo::rustc-cfg=loom");
    for feature in ["loom", "alloc", variant] {
        println!("cargo::rustc-cfg=feature=\"{feature}\"");
    }
}
