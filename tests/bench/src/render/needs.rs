//! What a case needs, found by rendering it in this process: keys or bcrypt hashes, and how large a budget.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::anyhow;
use hrr_render::{
    Budget, Capabilities, Chart, Host, KubeVersion, Rendered, Request, STACK_BYTES, Values,
};

use super::KUBE_VERSION;

const AMPLE: Budget =
    Budget { depth: 1 << 12, steps: 1 << 32, time: Duration::MAX, bytes: 1 << 30 };

/// A budget that is enough for every case so far that makes no keys, and at most a quarter more than enough.
pub(super) struct Needs(pub Budget);

impl Needs {
    pub fn new() -> Self {
        Self(Budget { depth: 1, steps: 1000, bytes: 1000, ..AMPLE })
    }

    /// Raises the budget to suit a case, and tells whether that makes keys or bcrypt hashes.
    ///
    /// A chart's text does not tell, since most such calls are in branches that do not run; nor does its output, since
    /// many results go unused. A render's memo lists exactly the calls that ran.
    pub fn add(&mut self, chart: &Path, values: Option<&Path>) -> anyhow::Result<bool> {
        let (chart, values) =
            (fs::read(chart)?, values.map(fs::read).transpose()?.unwrap_or_default());
        thread::scope(|scope| {
            let worker = thread::Builder::new().stack_size(STACK_BYTES);
            worker
                .spawn_scoped(scope, || self.fit(&chart, &values))?
                .join()
                .map_err(|_| anyhow!("a render panicked"))?
        })
    }

    fn fit(&mut self, archive: &[u8], yaml: &[u8]) -> anyhow::Result<bool> {
        let mut values = Values::default();
        let loaded = values.merge_yaml(yaml).and_then(|()| Chart::from_archive(archive));
        // A case that fails counts among those without keys, where any that it made first lower the ratio.
        let Ok(chart) = loaded else { return Ok(false) };
        let Ok(rendered) = render(&chart, &values, AMPLE) else { return Ok(false) };
        let memo = serde_json::to_string(&rendered.memo)?;
        if memo.contains("PRIVATE KEY") || memo.contains("$2a$") {
            return Ok(true);
        }
        while let Err(error) = render(&chart, &values, self.0) {
            let Budget { depth, steps, bytes, .. } = &mut self.0;
            match error.to_string() {
                message if message.contains("depth budget") => *depth += 1,
                message if message.contains("work budget") => *steps += *steps / 4,
                message if message.contains("memory budget") => *bytes += *bytes / 4,
                _ => return Err(error),
            }
        }
        Ok(false)
    }
}

fn render(chart: &Chart, values: &Values, budget: Budget) -> anyhow::Result<Rendered> {
    let request = Request {
        name: "r",
        namespace: "ns",
        revision: 1,
        is_upgrade: false,
        values,
        capabilities: &Capabilities::offline(KubeVersion::parse(KUBE_VERSION)?),
        serve_own_crds: false,
        skip_schema_validation: false,
        budget,
        replay: None,
    };
    Ok(hrr_render::render(chart, &request, &Offline)?)
}

struct Offline;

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
        Err("there is no network".into())
    }
}
