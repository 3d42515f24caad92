//! What templates are told of the cluster's version and APIs, and whether those answers still stand.

use std::collections::BTreeSet;

use hrr_crd::HelmRenderedRelease;
use hrr_crd::status::Asked;
use hrr_objects::Catalog;
use hrr_render::{Capabilities, KubeVersion};

use crate::digests::of_parts;
use crate::{Error, Result};

const MAX_ABSENT_APIS: usize = 200;

/// The cluster as a render sees it. An API that the last render found and that is now unreachable is still there.
pub fn capabilities(
    resource: &HelmRenderedRelease,
    catalog: &Catalog,
    before: &Asked,
) -> Result<Capabilities> {
    let version = match &resource.spec.kube_version {
        Some(text) => KubeVersion::parse(text)
            .map_err(|cause| Error::Values { origin: "spec.kubeVersion".into(), cause })?,
        None => catalog.kube_version(),
    };
    let unreachable = before.present_apis.iter().filter(|api| catalog.is_unreachable(api));
    let extra = resource.api_versions().iter().chain(unreachable).cloned();
    Ok(Capabilities::new(version, catalog.apis().clone()).with_extra(extra))
}

/// What a render asked of the cluster and was told. Answers that the spec dictates are left out.
pub fn note(resource: &HelmRenderedRelease, catalog: &Catalog, asked: &hrr_render::Asked) -> Asked {
    let answered = |answer: bool| {
        let of_cluster =
            asked.apis.iter().filter(|(api, _)| !resource.api_versions().contains(api));
        of_cluster.filter(|(_, given)| **given == answer).map(|(api, _)| api.clone()).collect()
    };
    Asked {
        present_apis: answered(true),
        absent_apis: answered(false),
        all_apis: asked.all_apis.then(|| of_parts(catalog.apis().iter())),
        kube_version: (asked.kube_version && resource.spec.kube_version.is_none())
            .then(|| catalog.kube_version().version),
        lookups: Vec::new(),
    }
}

/// Adds APIs that were not found, and bounds their list. A chart can ask about any text, but status shows only what
/// could be an API. Past a limit, the release follows the whole list of APIs instead.
pub fn note_absent(asked: &mut Asked, mut absent: BTreeSet<String>, catalog: &Catalog) {
    absent.extend(std::mem::take(&mut asked.absent_apis));
    absent.retain(|api| could_be_api(api) && !asked.present_apis.contains(api));
    if absent.len() > MAX_ABSENT_APIS {
        asked.all_apis = Some(of_parts(catalog.apis().iter()));
    }
    asked.absent_apis = absent.into_iter().take(MAX_ABSENT_APIS).collect();
}

fn could_be_api(text: &str) -> bool {
    let is_version = |part: &str| {
        part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    text.len() <= 400
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c))
        && text.split('/').take(2).any(is_version)
}

/// The answers that the cluster would now give differently, in words.
pub fn changed_answers(asked: &Asked, catalog: &Catalog) -> Vec<String> {
    let served = |api: &&String| catalog.apis().contains(*api);
    let added = asked.absent_apis.iter().filter(served).map(|api| format!("{api} is now served"));
    let removed =
        asked.present_apis.iter().filter(|api| !served(api) && !catalog.is_unreachable(api));
    let mut changes: Vec<_> =
        added.chain(removed.map(|api| format!("{api} is no longer served"))).collect();
    // While an API is unreachable, nobody knows the whole list.
    if let Some(all) = &asked.all_apis
        && catalog.unreachable().is_empty()
        && *all != of_parts(catalog.apis().iter())
    {
        changes.push("the list of APIs changed".into());
    }
    let version = catalog.kube_version().version;
    if asked.kube_version.as_ref().is_some_and(|before| *before != version) {
        changes.push(format!("Kubernetes is now {version}"));
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example_catalog;

    #[test]
    fn status_lists_a_bounded_number_of_absent_apis_and_no_other_text() {
        let mut asked =
            Asked { absent_apis: vec!["hunter2".into(), "a.io/v1 ".into()], ..Asked::default() };
        note_absent(&mut asked, ["a.io/v1/Thing".into()].into(), &example_catalog());
        assert_eq!((&asked.absent_apis, &asked.all_apis), (&vec!["a.io/v1/Thing".into()], &None));
        note_absent(&mut asked, (0..500).map(|n| format!("v{n}")).collect(), &example_catalog());
        assert!(asked.absent_apis.len() == MAX_ABSENT_APIS && asked.all_apis.is_some());
    }

    #[test]
    fn names_each_answer_that_changed() {
        let asked = Asked {
            present_apis: vec![
                "apps/v1".into(),
                "policy/v1beta1".into(),
                "metrics.k8s.io/v1beta1".into(),
            ],
            absent_apis: vec!["v1/ConfigMap".into(), "example.com/v1".into()],
            kube_version: Some("v1.33.0".into()),
            ..Asked::default()
        };
        assert_eq!(
            changed_answers(&asked, &example_catalog()),
            [
                "v1/ConfigMap is now served",
                "policy/v1beta1 is no longer served",
                "Kubernetes is now v1.34.3+IKS"
            ]
        );
    }

    #[test]
    fn an_unreachable_api_stays_only_for_a_release_that_found_it() {
        let api = "metrics.k8s.io/v1beta1";
        let resource = HelmRenderedRelease::new("a", <_>::default());
        let has = |before| capabilities(&resource, &example_catalog(), &before).unwrap().has(api);
        assert!(has(Asked { present_apis: vec![api.into()], ..Asked::default() }));
        assert!(!has(Asked::default()));
    }
}
