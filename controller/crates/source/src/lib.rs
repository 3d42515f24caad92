//! Fetches and caches charts.
