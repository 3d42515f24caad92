//! Reading another tool's settings so that none is overlooked: each is taken out when it is dealt with, and those that
//! remain are reported. Reports and errors name settings and never quote them.

use anyhow::{Result, bail};
use serde_json::Value;

/// Part of an object. Paths below it are written with dots.
pub struct Settings {
    /// Where this part is, as the user would look for it.
    pub place: String,
    value: Value,
}

impl Settings {
    pub fn new(place: &str, value: &Value) -> Self {
        Self { place: place.into(), value: value.clone() }
    }

    pub fn name(&self, path: &str) -> String {
        format!("{}.{path}", self.place)
    }

    /// Whether the setting is there, without taking it.
    pub fn has(&self, path: &str) -> bool {
        !path.split('.').fold(&self.value, |value, key| &value[key]).is_null()
    }

    /// The setting, or null.
    pub fn take(&mut self, path: &str) -> Value {
        path.split('.')
            .try_fold(&mut self.value, |value, key| value.get_mut(key))
            .map(Value::take)
            .unwrap_or_default()
    }

    /// Takes settings that have no bearing on a release under hrr.
    pub fn dismiss(&mut self, paths: &[&str]) {
        paths.iter().for_each(|path| drop(self.take(path)));
    }

    /// Text, unless it is absent or empty.
    pub fn text(&mut self, path: &str) -> Result<Option<String>> {
        let value = self.take(path);
        Ok(Some(as_text(&value, &self.name(path))?).filter(|text| !text.is_empty()))
    }

    pub fn required(&mut self, path: &str) -> Result<String> {
        self.text(path)?.ok_or_else(|| anyhow::anyhow!("{} is missing", self.name(path)))
    }

    pub fn flag(&mut self, path: &str) -> Result<Option<bool>> {
        match self.take(path) {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(flag)),
            _ => bail!("{} must be true or false", self.name(path)),
        }
    }

    /// `Some(true)` or `None`, as a resource spells a switch that is off by default.
    pub fn switch(&mut self, path: &str) -> Result<Option<bool>> {
        Ok(self.flag(path)?.filter(|on| *on))
    }

    pub fn part(&mut self, path: &str) -> Self {
        Self { place: self.name(path), value: self.take(path) }
    }

    pub fn list(&mut self, path: &str) -> Result<Vec<Self>> {
        let place = self.name(path);
        let item = |(index, value)| Self { place: format!("{place}[{index}]"), value };
        match self.take(path) {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.into_iter().enumerate().map(item).collect()),
            _ => bail!("{place} must be a list"),
        }
    }

    pub fn texts(&mut self, path: &str) -> Result<Vec<String>> {
        self.list(path)?.iter().map(|item| as_text(&item.value, &item.place)).collect()
    }

    /// The settings that were not taken, less those that are empty or switched off.
    pub fn remaining(self) -> Vec<String> {
        let Self { place, value } = self;
        match value {
            Value::Object(members) => members
                .into_iter()
                .flat_map(|(key, value)| {
                    Self { place: format!("{place}.{key}"), value }.remaining()
                })
                .collect(),
            Value::Null | Value::Bool(false) => Vec::new(),
            Value::Array(items) if items.is_empty() => Vec::new(),
            Value::String(text) if text.is_empty() => Vec::new(),
            _ => vec![place],
        }
    }
}

fn as_text(value: &Value, place: &str) -> Result<String> {
    match value {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        // The YAML parser has already turned 1.10 into 1.1 and `yes` into true, so the text cannot be recovered.
        _ => bail!("{place} must be text: put it in quotes"),
    }
}
