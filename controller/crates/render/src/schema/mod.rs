//! `values.schema.json`.

use gotemplate::Str;

pub(crate) struct Schema {
    text: Str,
}

impl Schema {
    pub(crate) fn new(text: Str) -> Self {
        Self { text }
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }

    pub(crate) fn weight(&self) -> usize {
        0
    }
}
