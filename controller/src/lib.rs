//! A Kubernetes operator that turns a HelmRenderedRelease into a Helm release.

pub mod commands;
pub mod operator;
