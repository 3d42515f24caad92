//! A chart's template files. Each is parsed when a render first needs it, and later renders share the result.

use std::sync::{Arc, OnceLock};

use gotemplate::{Callee, Meter, Parsed, Str};

/// A file under `templates/`.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    name: String,
    text: Str,
    /// Clones of a template share its parsed form.
    parsed: Arc<OnceLock<gotemplate::Result<Arc<Parsed>>>>,
}

impl Template {
    /// `name` is the path within the chart, such as `templates/service.yaml`.
    pub(crate) fn new(name: String, text: Str) -> Self {
        Self { name, text, parsed: Arc::default() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn text(&self) -> &Str {
        &self.text
    }

    /// About the bytes that it holds once parsed.
    pub(crate) fn weight(&self) -> usize {
        const BYTES_PER_ACTION: usize = 250;
        let actions = memchr::memmem::find_iter(&self.text, b"{{").count();
        size_of::<Parsed>() + self.name.len() + self.text.len() + actions * BYTES_PER_ACTION
    }

    /// A tree far above the estimate is not kept, so that a cache of charts can trust [`Template::weight`].
    fn is_underweighed(&self, parsed: &Parsed) -> bool {
        parsed.weight() > 4 * self.text.len() && parsed.weight() > 2 * self.weight()
    }

    /// The parsed text. `resolve` finds the function that a name calls, and must be the same on every call.
    ///
    /// A syntax error is kept for later renders. A budget that ran out is not, since that depends on the render.
    pub(crate) fn parsed(
        &self,
        resolve: fn(&[u8]) -> Option<Callee>,
        meter: &Meter,
    ) -> gotemplate::Result<Arc<Parsed>> {
        if let Some(parsed) = self.parsed.get() {
            return parsed.clone();
        }
        match Parsed::new(self.text.clone(), &resolve, meter) {
            Err(error) if error.is_over_budget() => Err(error),
            Ok(parsed) if self.is_underweighed(&parsed) => Ok(Arc::new(parsed)),
            parsed => self.parsed.get_or_init(|| parsed.map(Arc::new)).clone(),
        }
    }
}

/// Whether the file at `path` only defines templates for others, and gives no output of its own.
pub(crate) fn is_partial(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with('_'))
}
