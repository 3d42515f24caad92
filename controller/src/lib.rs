//! A Kubernetes operator that turns a HelmRenderedRelease into a Helm release.

mod cluster;
pub mod commands;
mod error;
mod helm;
pub mod operator;
mod plan;
mod reconcile;
mod task;
