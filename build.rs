//! `scenarios/` is embedded in the library, so a file added there must rebuild it.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
