//! A real control plane on loopback, for tests, the demo and benchmarks.
//!
//! A [`Cluster`] is etcd, kube-apiserver and kube-controller-manager, with a stand-in for the node. An [`Operator`]
//! runs beside it, fetches charts from a [`Repository`], and may reach the API server through a faulty [`Proxy`].
//! Everything is synchronous, listens only on 127.0.0.1, and ends with the process that started it.

mod api;
mod audit;
mod chart;
mod cluster;
mod corpus;
mod discovery;
mod download;
mod git;
mod http;
mod node;
mod operator;
mod port;
mod process;
mod programs;
mod proxy;
mod registry;
mod repository;
mod site;
mod tls;
pub mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use api::{Api, Reply};
pub use audit::Call;
pub use chart::Chart;
pub use cluster::{ADMIN, Cluster, ClusterOptions, OPERATOR};
pub use corpus::corpus;
pub use discovery::items;
pub use git::GitServer;
pub use http::Request;
pub use node::BEHAVIOUR;
pub use operator::Operator;
pub use port::Port;
pub use process::{Process, Sandbox, tail};
pub use programs::Programs;
pub use proxy::{Fault, Proxy};
pub use registry::{Registry, RegistryAuth};
pub use repository::Repository;
pub use site::{Answer, Site, basic_auth};

/// Locks a mutex even if a test panicked while holding it, so that one failure does not cause others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
