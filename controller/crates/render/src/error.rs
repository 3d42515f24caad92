//! Why a chart could not be loaded or rendered.
//!
//! Values often come from Secrets, so no message written here quotes one. Keys and lines are named.

use crate::{Limit, yaml};

/// A failure to load a chart, read values or render.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The archive is damaged, unsafe or too large.
    #[error("chart archive: {0}")]
    Archive(String),
    /// The chart's files do not make a chart that can be installed.
    #[error("{0}")]
    Chart(String),
    /// A text is not YAML, or has the wrong shape.
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    /// Values cannot be set or combined.
    #[error("{0}")]
    Values(String),
    /// The values break a chart's schema, or the schema itself is faulty.
    #[error("{0}")]
    Schema(String),
    /// The text is not a Kubernetes version.
    #[error("{0:?} is not a Kubernetes version such as 1.34.3")]
    InvalidKubeVersion(String),
    /// The chart's `kubeVersion` excludes the cluster.
    #[error("the chart requires Kubernetes {required}, not {found}")]
    UnsupportedKubeVersion {
        /// The chart's range.
        required: String,
        /// The cluster's version.
        found: String,
    },
    /// Helm would refuse this release name.
    #[error(
        "release name {0:?} must be at most 53 characters of a-z, 0-9, '-' and '.', in the form of a DNS name"
    )]
    ReleaseName(String),
    /// A template failed. The message has the file, line and chain of includes.
    #[error("{0}")]
    Template(String),
    /// The render ran out of this part of its budget. The message says where.
    #[error("{1}")]
    OverBudget(Limit, String),
    /// The system refused the render a thread or its stack. The chart is not at fault, and a later try may succeed.
    #[error("cannot start a thread for the render: {0}")]
    NoThread(String),
    /// Another error, with the file or subchart that it arose in.
    #[error("{path}: {cause}")]
    In {
        /// The file or subchart.
        path: String,
        /// What is wrong with it.
        cause: Box<Error>,
    },
}

impl Error {
    /// For work that ran under the budget. `kind` makes the error if that did not run out.
    pub(crate) fn metered(cause: &gotemplate::Error, kind: fn(String) -> Error) -> Error {
        match cause.limit() {
            Some(limit) => Error::OverBudget(limit, cause.to_string()),
            None => kind(cause.to_string()),
        }
    }

    pub(crate) fn values(cause: gotemplate::Error) -> Error {
        Error::metered(&cause, Error::Values)
    }

    pub(crate) fn template(cause: gotemplate::Error) -> Error {
        Error::metered(&cause, Error::Template)
    }

    pub(crate) fn within(path: impl Into<String>, cause: impl Into<Error>) -> Error {
        Error::In { path: path.into(), cause: Box::new(cause.into()) }
    }
}
