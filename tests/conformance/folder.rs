//! `cargo conformance PATH...`: compares `hrr template` with Helm on every chart at or below each path.

mod compare;
mod discover;
mod unstable;

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

fn main() -> Result<()> {
    // Cargo starts a test in its package's folder, and leaves the shell's in PWD.
    let here = PathBuf::from(env::var_os("PWD").unwrap_or_default());
    let mut cases = Vec::new();
    for path in env::args_os().skip(1) {
        let found = here
            .join(&path)
            .canonicalize()
            .with_context(|| format!("cannot find {}", path.display()))?;
        cases.extend(discover::cases(&found)?);
    }
    ensure!(!cases.is_empty(), "no charts found; usage: cargo conformance PATH...");
    compare::Report::of(&cases).verdict().map(drop)
}
