//! What a render may ask of the world outside the chart.

/// Answers a render's questions about the cluster and the network. The time that it takes does not count against the
/// budget.
pub trait Host: Sync {
    /// The object, or with an empty name the list, that `lookup` asks for. `None` if there is none.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<serde_json::Value>, String>;

    /// The document at an `http` or `https` address that a values schema refers to.
    fn schema(&self, url: &str) -> Result<Vec<u8>, String>;
}

/// No cluster and no network, as in `helm template`.
pub struct Offline;

impl Host for Offline {
    fn lookup(
        &self,
        _: &str,
        _: &str,
        _: &str,
        _: &str,
    ) -> Result<Option<serde_json::Value>, String> {
        Ok(None)
    }

    fn schema(&self, _: &str) -> Result<Vec<u8>, String> {
        Err("the network is not used here; --skip-schema-validation goes on without it".into())
    }
}
