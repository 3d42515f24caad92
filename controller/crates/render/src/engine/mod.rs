//! Runs the templates of a chart and its enabled subcharts, in Helm's order and with Helm's built-in objects.
//!
//! All charts share one set of template names. A file is parsed when a render first needs it and then kept, so a
//! disabled subchart costs nothing and its syntax errors go unnoticed, as in Helm.

mod capabilities;
mod files;
mod glob;
mod hosted;
mod scope;
#[cfg(test)]
mod tests;
mod values;

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use gotemplate::{CycleGuard, Machine, Map, Meter, Parsed, Str};

use self::capabilities::Cluster;
use self::hosted::{Helm, without_no_value};
use self::scope::Job;
use crate::{Asked, Error, Host, Memo, Metadata, Request, funcs};

/// A file under `templates/`.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    name: String,
    text: Str,
    /// Clones share it.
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

    /// Running out of budget is not kept, since it depends on what else the render has done.
    fn parsed(&self, meter: &Meter) -> gotemplate::Result<Arc<Parsed>> {
        if let Some(parsed) = self.parsed.get() {
            return parsed.clone();
        }
        match Parsed::new(self.text.clone(), &hosted::resolve, meter) {
            Err(error) if error.is_over_budget() => Err(error),
            Ok(parsed) if self.is_underweighed(&parsed) => Ok(Arc::new(parsed)),
            parsed => self.parsed.get_or_init(|| parsed.map(Arc::new)).clone(),
        }
    }
}

/// A chart as one release uses it.
pub(crate) struct Node<'a> {
    /// As `.Chart` shows it: under its alias, with only its enabled dependencies.
    pub metadata: &'a Metadata,
    pub templates: &'a [Template],
    /// The names and contents of `.Files`.
    pub files: &'a [(Str, Str)],
    /// The enabled subcharts.
    pub children: Vec<Node<'a>>,
}

/// What the templates gave.
pub(crate) struct Output {
    /// The full path and output of each file that is not a partial, in the order in which they ran.
    pub files: Vec<(String, Vec<u8>)>,
    pub asked: Asked,
    pub memo: Memo,
}

/// Runs every template. `values` are the coalesced values of the whole tree, and are of no use afterwards.
pub(crate) fn run(
    root: &Node<'_>,
    values: Map,
    request: &Request<'_>,
    host: &dyn Host,
    meter: &Meter,
) -> Result<Output, Error> {
    let _guard = CycleGuard::enter();
    let cluster = Cluster::new(request.capabilities.clone());
    let mut state = funcs::State::new(request.replay);
    let files = scope::jobs(root, &values, request, &cluster, meter)
        .and_then(|jobs| {
            run_jobs(jobs, &mut Machine::new(meter, &Helm::new(host, meter), &mut state), meter)
        })
        .map_err(Error::template)?;
    Ok(Output { files, asked: cluster.asked(), memo: state.into_memo() })
}

fn run_jobs(
    mut jobs: Vec<Job<'_>>,
    machine: &mut Machine<'_>,
    meter: &Meter,
) -> gotemplate::Result<Vec<(String, Vec<u8>)>> {
    // Deepest first, then in reverse byte order, so that a parent's definitions replace its subcharts'.
    // Of two files with one path, the one found last is kept.
    jobs.reverse();
    jobs.sort_by(|a, b| {
        (Reverse(a.depth), Reverse(&a.path)).cmp(&(Reverse(b.depth), Reverse(&b.path)))
    });
    jobs.dedup_by(|later, kept| later.path == kept.path);

    for job in &jobs {
        let parsed = job
            .template
            .parsed(meter)
            .and_then(|parsed| meter.hold(parsed.weight()).map(|()| parsed));
        machine.add(job.path.as_str().into(), parsed.map_err(|error| error.in_file(&job.path))?)?;
    }

    let mut files = Vec::with_capacity(jobs.len());
    for job in jobs.into_iter().filter(|job| !is_partial(&job.path)) {
        let output = machine.execute(job.path.as_bytes(), &job.enter(), |output| {
            without_no_value(output).into_owned()
        })?;
        meter.hold(output.len()).map_err(|error| error.in_file(&job.path))?;
        files.push((job.path, output));
    }
    Ok(files)
}

pub(crate) fn is_partial(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with('_'))
}
