//! A real control plane on loopback, for tests, the demo and benchmarks.

mod download;
mod programs;
mod tls;

pub use programs::Programs;
