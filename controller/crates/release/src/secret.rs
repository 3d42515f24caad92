//! A record as a Secret: base64 of gzipped JSON, under the name and labels by which Helm finds it.
//!
//! Whatever is written can be read back, and a record that fitted while pending still fits when it is completed.

use std::io::{Read, Write};

use data_encoding::BASE64;
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use jiff::Timestamp;
use k8s_openapi::{
    ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::Value;

use crate::{
    Error, Record,
    stored::{self, DESCRIPTION_BYTES, Detail},
};

/// The `type` of a Secret that holds a record.
pub const SECRET_TYPE: &str = "helm.sh/release.v1";

const NAME_PREFIX: &str = "sh.helm.release.v1.";
const DATA_KEY: &str = "release";
const STORAGE_LABELS: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];

/// The API server's limit on a Secret's data.
const SECRET_BYTES: usize = 1 << 20;
/// The most JSON that a record may expand to.
const JSON_BYTES: usize = 64 << 20;
/// How deep values may nest. The JSON reader stops at 128 levels.
const NESTING: usize = 120;

/// What to try, in turn, until the record fits. Nearly all fit at once, so that attempt is tuned for speed.
const ATTEMPTS: [(Detail, u32); 3] =
    [(Detail::Whole, 2), (Detail::WithoutFiles, 2), (Detail::WithoutFiles, 9)];

/// The name of the Secret that holds a revision.
pub fn secret_name(name: &str, version: u32) -> String {
    format!("{NAME_PREFIX}{name}.v{version}")
}

/// The release and revision that a Secret's name stands for: the inverse of [`secret_name`].
pub fn parse_secret_name(secret: &str) -> Option<(&str, u32)> {
    let (name, digits) = secret.strip_prefix(NAME_PREFIX)?.rsplit_once(".v")?;
    let version: u32 = digits.parse().ok()?;
    (!name.is_empty() && version.to_string() == digits).then_some((name, version))
}

impl Record {
    /// The Secret that holds this record. If it would be too large, the chart's templates, files and schema are left
    /// out, as none of Helm's commands reads them.
    pub fn to_secret(&self, now: Timestamp) -> Result<Secret, Error> {
        let time_label = if self.info.status.is_pending() { "createdAt" } else { "modifiedAt" };
        let mut labels = self.labels.clone();
        labels.extend([
            ("owner".into(), "helm".into()),
            ("name".into(), self.name.clone()),
            ("status".into(), self.info.status.to_string()),
            ("version".into(), self.version.to_string()),
            (time_label.into(), now.as_second().to_string()),
        ]);
        Ok(Secret {
            metadata: ObjectMeta {
                name: Some(secret_name(&self.name, self.version)),
                namespace: Some(self.namespace.clone()),
                labels: Some(labels),
                ..ObjectMeta::default()
            },
            type_: Some(SECRET_TYPE.into()),
            data: Some([(DATA_KEY.into(), ByteString(self.encode()?.into_bytes()))].into()),
            ..Secret::default()
        })
    }

    /// Reads the record in a Secret.
    pub fn from_secret(secret: &Secret) -> Result<Self, Error> {
        let unreadable = |why: &str| Error::Unreadable(why.into());
        let data = secret.data.as_ref().and_then(|data| data.get(DATA_KEY));
        let data = data.ok_or_else(|| unreadable("the Secret has no key `release`"))?;
        // The `base64` command wraps its lines, and Helm reads a record that was edited with it.
        let mut data = data.0.clone();
        data.retain(|byte| !matches!(byte, b'\r' | b'\n'));
        let mut json = BASE64.decode(&data).map_err(|_| unreadable("it is not base64"))?;
        if json.starts_with(&[0x1f, 0x8b]) {
            let gzip = std::mem::take(&mut json);
            let read = MultiGzDecoder::new(gzip.as_slice())
                .take(JSON_BYTES as u64 + 1)
                .read_to_end(&mut json);
            if read.map_err(|error| Error::Unreadable(error.to_string()))? > JSON_BYTES {
                return Err(Error::Unreadable(format!(
                    "it expands to more than {} MiB",
                    JSON_BYTES >> 20
                )));
            }
        }
        // The parser's own message may quote a value.
        let mut record = stored::from_json(&json)
            .map_err(|_| unreadable("it is not the JSON of a Helm release"))?;
        record.labels = secret.metadata.labels.clone().unwrap_or_default();
        record.labels.retain(|label, _| !STORAGE_LABELS.contains(&label.as_str()));
        Ok(record)
    }

    /// Fails if [`Record::to_secret`] would. Nearly every record would fit even uncompressed, and costs nothing here.
    pub fn check_size(&self) -> Result<(), Error> {
        let hooks: usize = self.hooks.iter().map(|hook| hook.manifest.len()).sum();
        let texts = self.manifest.len() + hooks + self.info.notes.len() + self.chart.get().len();
        let is_small = !nests_deeper(&self.config, NESTING)
            && texts + self.config.to_string().len() + self.headroom() < SECRET_BYTES / 2;
        if is_small { Ok(()) } else { self.encode().map(drop) }
    }

    fn encode(&self) -> Result<String, Error> {
        if nests_deeper(&self.config, NESTING) {
            return Err(Error::Unwritable(format!(
                "its values nest more than {NESTING} levels deep"
            )));
        }
        let headroom = self.headroom();
        let (mut size, mut limit) = (0, 0);
        for (detail, level) in ATTEMPTS {
            let json = stored::to_json(self, detail)
                .map_err(|_| Error::Unwritable("its chart is malformed".into()))?;
            size = json.len();
            limit = JSON_BYTES.saturating_sub(headroom);
            if size > limit {
                continue;
            }
            let packed =
                gzip(&json, level).map_err(|error| Error::Unwritable(error.to_string()))?;
            size = BASE64.encode_len(packed.len());
            limit = SECRET_BYTES.saturating_sub(headroom);
            if size <= limit {
                return Ok(BASE64.encode(&packed));
            }
        }
        Err(Error::TooLarge { size, limit })
    }

    /// Room for what a pending record has yet to gain: a description, and the times of each hook's run.
    fn headroom(&self) -> usize {
        let has_run = self.hooks.iter().any(|hook| hook.last_run != crate::LastRun::default());
        if self.info.status.is_pending() && !has_run {
            4 * DESCRIPTION_BYTES + 192 * self.hooks.len()
        } else {
            0
        }
    }
}

fn gzip(bytes: &[u8], level: u32) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::with_capacity(bytes.len() / 3), Compression::new(level));
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn nests_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => {
            levels == 0 || items.iter().any(|item| nests_deeper(item, levels - 1))
        }
        Value::Object(members) => {
            levels == 0 || members.values().any(|member| nests_deeper(member, levels - 1))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::digest::{SHA256, digest};
    use serde_json::{json, value::to_raw_value};

    use super::*;
    use crate::{LastRun, Phase, Status, record::tests::record};

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 123_456_789);

    fn holding(bytes: &[u8]) -> Secret {
        let data =
            [(DATA_KEY.into(), ByteString(BASE64.encode(bytes.as_ref()).into_bytes()))].into();
        Secret { data: Some(data), ..Secret::default() }
    }

    fn chart(record: &Record) -> Value {
        serde_json::from_str(record.chart.get()).unwrap()
    }

    /// Text that compresses to about `bytes`.
    fn noise(bytes: usize) -> String {
        BASE64.encode(
            &(0..bytes / 32)
                .flat_map(|n| digest(&SHA256, &n.to_be_bytes()).as_ref().to_vec())
                .collect::<Vec<u8>>(),
        )
    }

    #[test]
    fn a_record_reads_back_as_written() {
        let mut written = record();
        written.info.last_deployed = Some(NOW);
        written.hooks[0].last_run =
            LastRun { started_at: Some(NOW), completed_at: None, phase: Phase::Running };
        let secret = written.to_secret(NOW).unwrap();
        assert_eq!(
            json!(secret.metadata),
            json!({"name": "sh.helm.release.v1.web.v3", "namespace": "team-a", "labels": {"owner": "helm",
                "name": "web", "status": "pending-upgrade", "version": "3", "createdAt": "1800000000", "team": "a"}})
        );
        let read = Record::from_secret(&secret).unwrap();
        assert_eq!((read.digest(), chart(&read)), (written.digest(), chart(&written)));
        assert_eq!((read.info, read.hooks), (written.info, written.hooks));
        assert_eq!((read.labels, read.apply_method), (written.labels, written.apply_method));
    }

    #[test]
    fn every_spelling_of_nothing_is_read() {
        let json = json!({
            "name": "web", "version": 1, "chart": {"metadata": {"name": "shop"}, "files": null}, "config": null,
            "info": {"first_deployed": "2027-01-15T09:00:00.123456789+01:00", "deleted": "", "status": "deployed",
                "last_deployed": "0001-01-01T00:00:00Z", "rollback_revision": 4},
            "hooks": [{"name": "a", "events": null, "last_run": {"started_at": "", "completed_at": null, "phase": ""}}],
        });
        let read = Record::from_secret(&holding(json.to_string().as_bytes())).unwrap();
        assert_eq!(
            (read.info.first_deployed, read.info.last_deployed, read.info.deleted),
            (Some(NOW), None, None)
        );
        assert_eq!(
            (read.info.status, &read.hooks[0].last_run),
            (Status::Deployed, &LastRun::default())
        );
        assert_eq!(read.config, json!({}));
    }

    #[test]
    fn bad_records_are_refused_without_quoting_them() {
        let bomb = gzip(&vec![b' '; 1 << 20], 2).unwrap().repeat(65);
        let cases = [
            (Secret::default(), "the Secret has no key `release`"),
            (
                holding(br#"{"name": "web", "version": "hunter2"}"#),
                "it is not the JSON of a Helm release",
            ),
            (holding(&bomb), "it expands to more than 64 MiB"),
        ];
        for (secret, why) in cases {
            assert_eq!(Record::from_secret(&secret).unwrap_err(), Error::Unreadable(why.into()));
        }
    }

    #[test]
    fn a_large_chart_keeps_what_helm_reads() {
        let mut large = chart(&record());
        large["files"][0]["data"] = json!(noise(800_000));
        let written = Record { chart: to_raw_value(&large).unwrap().into(), ..record() };
        let read = Record::from_secret(&written.to_secret(NOW).unwrap()).unwrap();
        assert_eq!(chart(&read), json!({"metadata": large["metadata"], "values": large["values"]}));
        assert_eq!(read.digest(), written.digest());
    }

    #[test]
    fn the_largest_pending_record_can_still_be_completed() {
        let mut record = Record { manifest: noise(790_000), ..record() };
        let mut refusals = 0;
        while let Err(error) = record.to_secret(NOW) {
            let Error::TooLarge { size, limit } = error else { panic!("{error}") };
            record.manifest.truncate(record.manifest.len() - (size - limit).max(64));
            refusals += 1;
        }
        assert!(refusals > 0);
        for hook in &mut record.hooks {
            hook.last_run =
                LastRun { started_at: Some(NOW), completed_at: Some(NOW), phase: Phase::Failed };
        }
        record.to_secret(NOW).unwrap();
        record.info.status = Status::Failed;
        record.info.description = noise(100_000).chars().rev().collect();
        assert!(record.to_secret(NOW).unwrap().data.unwrap()[DATA_KEY].0.len() <= SECRET_BYTES);
    }

    #[test]
    fn values_too_deep_to_read_back_are_not_written() {
        let nested = |levels| Record {
            config: (0..levels).fold(json!(1), |a, _| json!({"a": a})),
            ..record()
        };
        Record::from_secret(&nested(NESTING).to_secret(NOW).unwrap()).unwrap();
        assert!(matches!(nested(NESTING + 1).to_secret(NOW), Err(Error::Unwritable(_))));
    }

    #[test]
    fn secret_names_are_parsed_exactly() {
        assert_eq!(parse_secret_name(&secret_name("a.v2", 10)), Some(("a.v2", 10)));
        for name in [
            "web.v1",
            "sh.helm.release.v1.web",
            "sh.helm.release.v1..v1",
            "sh.helm.release.v1.web.v01",
        ] {
            assert_eq!(parse_secret_name(name), None, "{name}");
        }
    }
}
