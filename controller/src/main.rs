//! The `hrr` binary.

fn main() {}
