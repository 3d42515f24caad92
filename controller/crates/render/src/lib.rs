//! Renders a Helm chart into manifests.
