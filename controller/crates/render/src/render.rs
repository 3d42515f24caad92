//! One render, step by step, in Helm's order.

use gotemplate::{CycleGuard, Meter};

use crate::chart::{Instance, in_range};
use crate::values::coalesce::{self, Nulls};
use crate::{Chart, Error, Host, KubeVersion, Rendered, Request, crds, engine, manifests, schema};

const MAX_RELEASE_NAME: usize = 53;

/// Renders a chart for one release. Call it on a thread with [`STACK_BYTES`](crate::STACK_BYTES) of stack.
pub fn render(chart: &Chart, request: &Request<'_>, host: &dyn Host) -> Result<Rendered, Error> {
    check_release_name(request.name)?;
    chart.check_installable()?;
    check_kube_version(&chart.metadata().kube_version, request.capabilities.kube_version())?;

    let (meter, _guard) = (Meter::new(request.budget), CycleGuard::enter());
    let root = Instance::resolve(chart, request.values, &meter).map_err(Error::values)?;
    let values = request.values.to_map(&meter).map_err(Error::values)?;
    coalesce::add_defaults(&values, &root, Nulls::Delete, &meter).map_err(Error::values)?;
    if !request.skip_schema_validation {
        schema::validate(&root, &values, host, &meter)?;
    }

    let crds = crds::collect(&root)?;
    let mut capabilities = request.capabilities.clone();
    if request.serve_own_crds {
        let mut own = crds::served_apis(&root)?;
        own.retain(|api| !capabilities.has(api));
        capabilities = capabilities.with_extra(own);
    }

    let request = Request { capabilities: &capabilities, ..*request };
    let mut output = engine::run(&root.to_node(), values, &request, host, &meter)?;
    output.asked.kube_version |= !chart.metadata().kube_version.is_empty();

    let notes_path = format!("{}/templates/NOTES.txt", root.metadata.name);
    let notes = output.files.iter().find(|(path, _)| *path == notes_path);
    let notes = notes.map(|(_, text)| crate::json::lossy(text).into_owned()).unwrap_or_default();
    output.files.retain(|(path, _)| !path.ends_with("NOTES.txt"));
    let (manifests, hooks) = manifests::arrange(output.files)?;
    Ok(Rendered { crds, manifests, hooks, notes, asked: output.asked, memo: output.memo })
}

fn check_release_name(name: &str) -> Result<(), Error> {
    let is_label = |label: &str| {
        let allowed = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
        !label.is_empty() && label.bytes().all(allowed) && label.trim_matches('-') == label
    };
    let valid = name.len() <= MAX_RELEASE_NAME && name.split('.').all(is_label);
    if valid { Ok(()) } else { Err(Error::ReleaseName(name.into())) }
}

/// Helm cuts a vendor's suffix only without a cluster, and so refuses `v1.34.3-eks-036c24b` for `>=1.25.0`.
fn check_kube_version(required: &str, cluster: &KubeVersion) -> Result<(), Error> {
    if required.is_empty() || in_range(&cluster.without_suffix(), required) {
        return Ok(());
    }
    Err(Error::UnsupportedKubeVersion { required: required.into(), found: cluster.version.clone() })
}
