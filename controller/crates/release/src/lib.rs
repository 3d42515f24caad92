//! Helm's release records.
