//! A set of values, read from YAML or JSON and set by path. `chart::coalesce` combines it with the charts' defaults.

mod set;
#[cfg(test)]
mod tests;

use std::fmt;

use gotemplate::{Map, Meter};

use self::set::Syntax;
use crate::data::{self, Data, MAX_DEPTH, Table};
use crate::{Error, json, yaml};

/// The most memory, as [`yaml::Document::weight`] counts it, that one set of values may take.
pub(crate) const MAX_BYTES: usize = 32 << 20;

/// A set of values, built up as by the flags of `helm install`. After an error it may hold part of the change.
#[derive(Clone, Default)]
pub struct Values {
    table: Table,
    weight: usize,
}

impl Values {
    /// Merges YAML text, as one more `-f`.
    pub fn merge_yaml(&mut self, text: &[u8]) -> Result<(), Error> {
        Ok(yaml::documents(text, |document| {
            self.charge(document.weight())
                .map_err(|error| document.root().error(error.to_string()))?;
            data::overlay(&mut self.table, document.root().to_table("the values")?);
            Ok(())
        })?)
    }

    /// Merges a JSON object, with the same result as the same data written in YAML.
    pub fn merge_json(&mut self, json: &serde_json::Value) -> Result<(), Error> {
        let too_deep =
            || Error::Values(format!("the values are nested more than {} deep", MAX_DEPTH));
        self.merge(json::serde_to_data(json, 0).ok_or_else(too_deep)?)
    }

    /// Sets the value at a `--set` path to a string, which is taken as it is.
    pub fn set_text(&mut self, path: &str, text: &[u8]) -> Result<(), Error> {
        self.charge(text.len())?;
        set::assign_at(self, path, Data::Text(text.into()))
    }

    /// As `--set a.b=1,c[0]=x`.
    pub fn set(&mut self, assignments: &str) -> Result<(), Error> {
        set::assign_all(self, assignments, Syntax::Text(&mut |text| Ok(set::guess_type(text))))
    }

    /// As `--set-string`.
    pub fn set_string(&mut self, assignments: &str) -> Result<(), Error> {
        set::assign_all(self, assignments, Syntax::Text(&mut |text| Ok(Data::Text(text.into()))))
    }

    /// As `--set-literal`: one assignment, in which commas, braces and backslashes stand for themselves.
    pub fn set_literal(&mut self, assignment: &str) -> Result<(), Error> {
        if assignment.is_empty() {
            return Ok(());
        }
        let escaped = assignment.replace('\\', r"\\").replace(',', r"\,").replace('{', r"\{");
        // The comma makes an empty value count like any other.
        self.set_string(&format!("{escaped},"))
    }

    /// As `--set-file`. `read` gives the contents of the named file, or says why it cannot.
    pub fn set_file(
        &mut self,
        assignments: &str,
        mut read: impl FnMut(&str) -> Result<Vec<u8>, String>,
    ) -> Result<(), Error> {
        let mut contents =
            |name: &str| read(name).map(|data| Data::Text(data.into())).map_err(Error::Values);
        set::assign_all(self, assignments, Syntax::Text(&mut contents))
    }

    /// As `--set-json`: either `a.b=[1],c="x"` or one object to merge.
    pub fn set_json(&mut self, assignments: &str) -> Result<(), Error> {
        if !assignments.trim_start().starts_with('{') {
            return set::assign_all(self, assignments, Syntax::Json);
        }
        let invalid = |offset| Error::Values(format!("invalid JSON at byte {offset}"));
        self.merge(
            json::parse(assignments.trim().as_bytes())
                .map_err(|error| invalid(error.offset + 1))?,
        )
    }

    /// The values as a Helm release records them.
    pub fn to_json(&self) -> serde_json::Value {
        json::table_to_serde(&self.table)
    }

    /// A copy for templates to use and change.
    pub(crate) fn to_map(&self, meter: &Meter) -> gotemplate::Result<Map> {
        data::table_to_map(&self.table, meter)
    }

    /// About the bytes that the values hold in memory.
    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    fn merge(&mut self, data: Data) -> Result<(), Error> {
        match data {
            Data::Map(table) => data::overlay(&mut self.table, table),
            Data::Null => {}
            _ => return Err(Error::Values("the values must be a map of keys to values".into())),
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.weight += bytes;
        if self.weight > MAX_BYTES {
            return Err(Error::Values(format!("the values take over {} MiB", MAX_BYTES >> 20)));
        }
        Ok(())
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.table == other.table
    }
}

/// Shows only the top keys, since the values may be secret.
impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Values")?;
        f.debug_list().entries(self.table.iter().map(|(key, _)| key)).finish()
    }
}
