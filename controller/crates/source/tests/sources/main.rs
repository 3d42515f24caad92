//! Fetches from real servers on loopback, and compares with the real Helm.

#![cfg(test)]

mod caching;
mod confinement;
mod credentials;
mod git;
mod oci;
mod repository;
mod support;
