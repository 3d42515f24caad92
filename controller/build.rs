//! Shortens the binary's start on Linux, which is a third of a small `hrr template`.
//!
//! It is linked at a fixed address, as Go links Helm, and so needs no relocating. The operator starts once and reads
//! tenants' input, so its image sets `HRR_PIE` to keep the address random.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=HRR_PIE");
    let is = |variable, value| env::var(variable).is_ok_and(|actual| actual == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        // With its own copy of the unwinder, it has one shared library less to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
        if env::var_os("HRR_PIE").is_none() {
            println!("cargo::rustc-link-arg-bins=-no-pie");
        }
    }
}
