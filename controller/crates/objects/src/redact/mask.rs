//! A Secret's data in a diff.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    id::is_secret,
    json::{self, LAST_APPLIED, members},
};

/// Masks the data of a Secret on both sides of a diff, leaving only which keys were added, removed or changed. Other
/// kinds stay as they are.
pub fn mask_secrets(before: Option<&mut Value>, after: Option<&mut Value>) {
    let mut sides = [before, after].map(|side| side.filter(|object| is_secret(object)));
    for field in ["data", "stringData"] {
        let changed: BTreeSet<String> = match &sides {
            [Some(before), Some(after)] => members(&before[field])
                .filter(|(key, old)| after[field].get(key).is_some_and(|new| new != *old))
                .map(|(key, _)| key.clone())
                .collect(),
            _ => BTreeSet::new(),
        };
        for (side, mask) in sides.iter_mut().zip(["*** (before)", "*** (after)"]) {
            match side.as_mut().and_then(|secret| secret.get_mut(field)) {
                Some(Value::Object(data)) => {
                    for (key, value) in data {
                        *value = if changed.contains(key) { mask } else { "***" }.into();
                    }
                }
                Some(Value::Null) | None => {}
                Some(malformed) => *malformed = "***".into(),
            }
        }
    }
    for secret in sides.into_iter().flatten() {
        if json::annotation(secret, LAST_APPLIED).is_some() {
            json::annotate(secret, LAST_APPLIED, "***");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::redact::tests::secret;

    #[test]
    fn a_masked_diff_shows_only_which_keys_changed() {
        let mut before = secret(json!({"same": "YQ==", "changed": "Yg==", "gone": "Yw=="}));
        let mut after = secret(json!({"same": "YQ==", "changed": "ZA==", "new": "ZQ=="}));
        json::annotate(&mut before, LAST_APPLIED, "{\"data\": \"YQ==\"}");
        mask_secrets(Some(&mut before), Some(&mut after));
        assert_eq!(
            before["data"],
            json!({"same": "***", "changed": "*** (before)", "gone": "***"})
        );
        assert_eq!(after["data"], json!({"same": "***", "changed": "*** (after)", "new": "***"}));
        assert_eq!(json::annotation(&before, LAST_APPLIED), Some("***"));

        let mut malformed = secret(json!("YQ=="));
        mask_secrets(None, Some(&mut malformed));
        assert_eq!(malformed["data"], "***");
    }
}
