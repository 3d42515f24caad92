//! The `chart` member of a Helm release record. Helm leaves subcharts out of it.

use data_encoding::BASE64;
use gotemplate::{CycleGuard, Meter};
use serde_json::{Value as Json, json};

use super::{Chart, Instance};
use crate::{Error, Values};

impl Chart {
    /// The chart as Helm records it for a release with these values: only the enabled dependencies are listed, and
    /// the default values include theirs, which is what `helm get values --all` shows.
    pub fn to_record_for(&self, values: &Values) -> Result<Json, Error> {
        let (meter, _guard) = (Meter::default(), CycleGuard::enter());
        let instance = Instance::resolve(self, values, &meter).map_err(Error::values)?;
        let defaults = instance
            .defaults(&meter)
            .and_then(|map| crate::json::value_to_serde(&map.into(), &meter, 0));

        let file = |name: &str, data: &[u8]| {
            Json::from_iter([("name", name.into()), ("data", BASE64.encode(data))])
        };
        let schema = self.schema.as_ref().map(|schema| BASE64.encode(schema.text()));
        Ok(Json::from_iter([
            ("metadata", json!(instance.metadata)),
            ("lock", json!(self.lock)),
            (
                "templates",
                self.templates
                    .iter()
                    .map(|template| file(template.name(), template.text()))
                    .collect(),
            ),
            ("values", defaults.map_err(Error::values)?),
            ("schema", schema.into()),
            ("files", self.files.iter().map(|(name, data)| file(&name.to_text(), data)).collect()),
        ]))
    }
}
