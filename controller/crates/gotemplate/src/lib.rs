//! Go's values, fmt and text/template.
