//! The HelmRenderedRelease API.
