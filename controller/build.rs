//! Links the binary at a fixed address on Linux, as Go links Helm.
//!
//! Relocating a position-independent binary of this size takes a third of a small `hrr template`. The operator starts
//! once and reads tenants' input, so its image sets `HRR_PIE` to keep the address random.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=HRR_PIE");
    let is = |variable, value| env::var(variable).is_ok_and(|actual| actual == value);
    if is("CARGO_CFG_TARGET_OS", "linux")
        && is("CARGO_CFG_TARGET_ENV", "gnu")
        && env::var_os("HRR_PIE").is_none()
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
