//! What a case needs, found by rendering it in this process: keys or bcrypt hashes, and how large a budget.

use std::fs;
use std::path::Path;
use std::time::Duration;

use hrr_render::{
    Budget, Capabilities, Chart, Error, KubeVersion, Limit, Offline, Request, Values, render,
};

use super::KUBE_VERSION;

/// Budgets that are enough for every case so far, and at most a quarter more than enough.
pub(super) struct Needs {
    pub without_keys: Budget,
    pub with_keys: Budget,
}

impl Needs {
    pub fn new() -> Self {
        let least = Budget { depth: 1, steps: 1000, bytes: 1000, time: Duration::MAX };
        Self { without_keys: least, with_keys: least }
    }

    /// Raises the budget to suit a case, and tells whether that makes keys or bcrypt hashes. `None` if it fails.
    ///
    /// A chart's text does not tell, since most such calls are in branches that do not run; nor does its output, since
    /// many results go unused. A render's memo lists exactly the calls that ran.
    pub fn add(
        &mut self,
        chart: &Path,
        values_file: Option<&Path>,
    ) -> anyhow::Result<Option<bool>> {
        let (archive, mut values) = (fs::read(chart)?, Values::default());
        let yaml = values_file.map(fs::read).transpose()?.unwrap_or_default();
        let Ok(chart) = values.merge_yaml(&yaml).and_then(|()| Chart::from_archive(&archive))
        else {
            return Ok(None);
        };
        let capabilities = Capabilities::offline(KubeVersion::parse(KUBE_VERSION)?);
        let request = Request::install("r", "ns", &values, &capabilities);
        let Ok(rendered) = render(&chart, &request, &Offline) else { return Ok(None) };
        let memo = serde_json::to_string(&rendered.memo)?;
        let makes_keys = memo.contains("PRIVATE KEY") || memo.contains("$2a$");
        let budget = if makes_keys { &mut self.with_keys } else { &mut self.without_keys };
        let again = Request { replay: Some(&rendered.memo), ..request };
        while let Err(error) = render(&chart, &Request { budget: *budget, ..again }, &Offline) {
            match error {
                Error::OverBudget(Limit::Depth, _) => budget.depth += 1,
                Error::OverBudget(Limit::Steps, _) => budget.steps += budget.steps / 4,
                Error::OverBudget(Limit::Bytes, _) => budget.bytes += budget.bytes / 4,
                other => return Err(other.into()),
            }
        }
        Ok(Some(makes_keys))
    }
}
