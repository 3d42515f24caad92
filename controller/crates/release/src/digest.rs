//! A digest of all that the operator acts on in a record.
//!
//! Whoever can write Secrets can write a record, so one is trusted only if its digest is known. The digest therefore
//! tells apart any two records that would be acted on differently. It also stays the same when Helm rewrites a record
//! without changing its meaning: `helm test` reorders hooks, spells out default delete policies and respells numbers.

use aws_lc_rs::digest::{Context, SHA256};
use data_encoding::HEXLOWER;
use serde_json::Value;

use crate::{DeletePolicy, Record};

impl Record {
    /// SHA-256, in hex, of the name, namespace, revision, manifest, hooks and values. Status,
    /// times, hook runs, labels and the chart play no part.
    pub fn digest(&self) -> String {
        let mut hash = Framed(Context::new(&SHA256));
        hash.text(&self.name);
        hash.text(&self.namespace);
        hash.number(self.version.into());
        hash.text(&self.manifest);
        hash.number(self.hooks.len() as u64);
        for hook in self.hook_order().into_iter().map(|index| &self.hooks[index]) {
            [&hook.name, &hook.kind, &hook.path, &hook.manifest]
                .into_iter()
                .for_each(|text| hash.text(text));
            hash.number(hook.weight.cast_unsigned());
            for words in [&hook.events, &hook.output_log_policies] {
                hash.number(words.len() as u64);
                words.iter().for_each(|word| hash.text(word));
            }
            for policy in
                [DeletePolicy::BeforeCreation, DeletePolicy::Succeeded, DeletePolicy::Failed]
            {
                hash.number(hook.deletes_on(policy).into());
            }
        }
        // Helm leaves out empty values.
        let no_values = self.config.as_object().is_some_and(|values| values.is_empty());
        hash.json(if no_values { &Value::Null } else { &self.config });
        HEXLOWER.encode(hash.0.finish().as_ref())
    }
}

/// Leads every part with its length or type, so that no two sequences of parts give the same bytes.
struct Framed(Context);

impl Framed {
    fn number(&mut self, number: u64) {
        self.0.update(&number.to_be_bytes());
    }

    fn text(&mut self, text: &str) {
        self.number(text.len() as u64);
        self.0.update(text.as_bytes());
    }

    fn json(&mut self, value: &Value) {
        match value {
            Value::Null => self.0.update(b"n"),
            Value::Bool(yes) => self.0.update(if *yes { b"t" } else { b"f" }),
            // Helm holds every number as a float64.
            Value::Number(number) => {
                self.0.update(b"#");
                self.number(number.as_f64().unwrap_or_default().to_bits());
            }
            Value::String(text) => {
                self.0.update(b"s");
                self.text(text);
            }
            Value::Array(items) => {
                self.0.update(b"[");
                self.number(items.len() as u64);
                items.iter().for_each(|item| self.json(item));
            }
            Value::Object(members) => {
                self.0.update(b"{");
                self.number(members.len() as u64);
                for (key, member) in members {
                    self.text(key);
                    self.json(member);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{Phase, Record, Status, record::tests::record};

    fn digest_after(change: fn(&mut Record)) -> String {
        let mut record = record();
        change(&mut record);
        record.digest()
    }

    #[test]
    fn whatever_is_acted_on_changes_the_digest() {
        let changes: [fn(&mut Record); 12] = [
            |_| (),
            |r| r.name.push('x'),
            |r| r.namespace.push('x'),
            |r| (r.name, r.namespace) = ("webteam".into(), "-a".into()),
            |r| r.version += 1,
            |r| r.manifest.push('x'),
            |r| r.hooks[0].manifest.push('x'),
            |r| r.hooks[0].weight = -1,
            |r| r.hooks[1].events.push("pre-delete".into()),
            |r| r.hooks[0].delete_policies.push("hook-failed".into()),
            |r| r.hooks.truncate(1),
            |r| r.config["replicas"] = json!("2"),
        ];
        let digests: std::collections::BTreeSet<_> = changes.map(digest_after).into();
        assert_eq!(digests.len(), changes.len());
    }

    #[test]
    fn progress_and_helms_respelling_do_not() {
        let changes: [fn(&mut Record); 6] = [
            |r| r.info.status = Status::Deployed,
            |r| r.hooks[0].last_run.phase = Phase::Succeeded,
            |r| r.hooks.reverse(),
            |r| r.hooks[1].delete_policies.push("before-hook-creation".into()),
            |r| r.config["replicas"] = json!(2),
            |r| r.apply_method = None,
        ];
        for (case, change) in changes.into_iter().enumerate() {
            assert_eq!(digest_after(change), record().digest(), "case {case}");
        }
        assert_eq!(
            digest_after(|r| r.config = json!({})),
            digest_after(|r| r.config = json!(null))
        );
    }
}
