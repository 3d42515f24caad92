//! Renders a Helm chart into manifests.

pub mod semver;
