//! A cluster passes from the released operator to the binary under test, and no release notices.
//!
//! The released binary writes every stored format: digests, ledgers, memos and records. If the binary under test reads
//! or computes one of them differently, an upgrade of the operator would upgrade its users' releases.

mod charts;
mod optin;
mod resting;
mod snapshot;
mod unfinished;
