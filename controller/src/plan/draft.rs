//! Renders a chart against the cluster into the revision that would be deployed.

use std::collections::HashSet;
use std::time::Instant;

use hrr_crd::CrdPolicy;
use hrr_crd::status::{Action, Asked};
use hrr_objects::redact::Redactor;
use hrr_release::{Event, Hook, Info, Record};
use hrr_render::{Budget, Rendered};
use hrr_source::Sources;
use serde_json::Value;
use tokio::runtime::Handle;

use super::lookup::{Follow, Host, Log};
use super::manifest::{self, Manifest, Object, RecordedCrds};
use super::{Inputs, Memo, Release, asked};
use crate::cluster::{Catalog, Subscription};
use crate::error::{Error, Result};

/// The most lookups that status lists.
const MAX_LISTED_LOOKUPS: usize = 50;

/// What every render needs.
#[derive(Clone)]
pub struct Renderer {
    /// For the documents that a schema refers to.
    pub sources: Sources,
    /// What one render may use.
    pub budget: Budget,
}

/// One render.
pub struct Job {
    /// The chart and values.
    pub inputs: Inputs,
    /// `.Release.Revision`.
    pub revision: u32,
    /// `.Release.IsUpgrade`.
    pub is_upgrade: bool,
    /// What to give again.
    pub memo: Memo,
    /// What the last render asked.
    pub asked: Asked,
    /// Where to report changes of what is looked up, if anywhere.
    pub follow: Option<Follow>,
}

/// What a render leaves behind whether or not it succeeds.
#[derive(Default)]
pub struct Traces {
    /// The Secrets that it looked up or rendered.
    pub secrets: Vec<Value>,
    /// Watches on what it looked up.
    pub subscriptions: Vec<Subscription>,
}

impl Traces {
    /// Tells the redactor of the Secrets.
    pub fn redact_with(&self, redactor: &mut Redactor) {
        self.secrets.iter().for_each(|secret| redactor.add_object(secret));
    }
}

/// A revision that is rendered and not yet written.
pub struct Draft {
    /// The record, with the job's revision. It is known to fit in a Secret.
    pub record: Record,
    /// The objects to apply, and all CRDs: those of `crds/`, of the templates and of hooks.
    pub manifest: Manifest,
    /// For each of the record's hooks, its objects.
    pub hooks: Vec<Vec<Object>>,
    /// What it asked of the cluster.
    pub asked: Asked,
    /// What makes it repeatable.
    pub memo: Memo,
}

impl Draft {
    /// Whether it read the list of all APIs while some are unreachable, and so may have taken them for removed.
    pub fn is_blind(&self, catalog: &Catalog) -> bool {
        self.asked.all_apis.is_some() && !catalog.unreachable().is_empty()
    }

    /// The objects of the hooks that an action runs, each with its hook and event.
    pub fn hook_objects(&self, action: Action) -> impl Iterator<Item = (Event, &Hook, &Object)> {
        hook_events(action).into_iter().flatten().flat_map(move |event| {
            self.record.hooks_for(event).into_iter().flat_map(move |index| {
                self.hooks[index]
                    .iter()
                    .map(move |object| (event, &self.record.hooks[index], object))
            })
        })
    }
}

/// The events before and after an action applies its objects.
pub fn hook_events(action: Action) -> Option<[Event; 2]> {
    match action {
        Action::Install => Some([Event::PreInstall, Event::PostInstall]),
        Action::Upgrade => Some([Event::PreUpgrade, Event::PostUpgrade]),
        Action::Rollback => Some([Event::PreRollback, Event::PostRollback]),
        Action::Adopt => None,
    }
}

impl Renderer {
    /// Renders on a thread of its own, which holds `permit` until it ends even if the caller has gone.
    pub async fn render(
        &self,
        release: &Release,
        job: Job,
        permit: impl Send + 'static,
    ) -> (Result<Draft>, Traces) {
        let (renderer, release, runtime) = (self.clone(), release.clone(), Handle::current());
        let (send, receive) = tokio::sync::oneshot::channel();
        let thread =
            std::thread::Builder::new().name("render".into()).stack_size(hrr_render::STACK_BYTES);
        let spawned = thread.spawn(move || {
            let mut traces = Traces::default();
            let draft = renderer.render_here(&release, job, runtime, &mut traces);
            drop(permit);
            // Nobody may be waiting any more.
            let _ = send.send((draft, traces));
        });
        let failed = |why: String| {
            (Err(Error::Manifest(format!("the renderer failed: {why}"))), Traces::default())
        };
        match spawned {
            Ok(_) => receive.await.unwrap_or_else(|_| failed("it panicked".into())),
            Err(cause) => failed(cause.to_string()),
        }
    }

    fn render_here(
        &self,
        release: &Release,
        job: Job,
        runtime: Handle,
        traces: &mut Traces,
    ) -> Result<Draft> {
        let resource = &release.resource;
        let request = hrr_render::Request {
            name: resource.release_name(),
            namespace: resource.target_namespace(),
            revision: job.revision,
            is_upgrade: job.is_upgrade,
            values: &job.inputs.values,
            capabilities: &asked::capabilities(resource, &release.catalog, &job.asked)?,
            serve_own_crds: resource.crds() != CrdPolicy::Skip,
            skip_schema_validation: resource.skip_schema_validation(),
            budget: self.budget,
            replay: Some(&job.memo.random),
        };
        let host = Host {
            release,
            sources: &self.sources,
            follow: job.follow.as_ref(),
            runtime,
            frozen: &job.memo.own_lookups,
            started: Instant::now(),
            log: <_>::default(),
        };
        let rendered = hrr_render::render(&job.inputs.chart, &request, &host);
        let mut log = host.log.into_inner();
        let seen = log.lookups.values().flat_map(|lookup| lookup.found());
        let seen = seen.chain(job.memo.own_lookups.values().flatten());
        traces.secrets.extend(seen.filter(|object| object["kind"] == "Secret").cloned());
        let rendered = rendered.map_err(|error| log.failure.take().unwrap_or(error.into()));
        let mut draft = rendered.and_then(|rendered| assemble(release, job, rendered, traces));
        if let Ok(draft) = &mut draft {
            freeze_own_lookups(release, draft, &mut log);
        }
        traces
            .subscriptions
            .extend(log.lookups.into_values().filter_map(|lookup| lookup.subscription));
        draft
    }
}

fn assemble(release: &Release, job: Job, rendered: Rendered, traces: &mut Traces) -> Result<Draft> {
    let (resource, catalog, owner) = (&release.resource, &release.catalog, release.owner());
    let skip_crds = resource.crds() == CrdPolicy::Skip;
    let mut note = |objects: Vec<Value>| {
        traces.secrets.extend(objects.iter().filter(|object| object["kind"] == "Secret").cloned());
        objects
    };
    let templated = rendered.manifests.iter().map(manifest::parse_as_recorded);
    let templated: Vec<_> =
        templated.map(|objects| objects.map(&mut note)).collect::<Result<_>>()?;
    let mut parse = |path, text| manifest::parse_document(path, text).map(&mut note);
    let hooks: Vec<_> = rendered
        .hooks
        .iter()
        .map(|hook| parse(&hook.document.path, &hook.document.text))
        .collect::<Result<_>>()?;
    let static_crds = rendered.crds.iter().filter(|_| !skip_crds);
    let shipped: Vec<_> =
        static_crds.map(|file| parse(&file.path, file.text())).collect::<Result<_>>()?;
    let (mut crds, others): (Vec<_>, Vec<_>) =
        shipped.into_iter().flatten().partition(manifest::is_crd);
    let runs_on_deploy = |hook: &hrr_render::Hook| {
        hook.events.iter().any(|event| event.ends_with("-install") || event.ends_with("-upgrade"))
    };
    let deploy_hooks = rendered.hooks.iter().zip(&hooks).filter(|(hook, _)| runs_on_deploy(hook));
    crds.extend(
        deploy_hooks
            .flat_map(|(_, objects)| objects)
            .filter(|object| manifest::is_crd(object))
            .cloned(),
    );

    let documents: Vec<_> = rendered.manifests.into_iter().zip(templated).collect();
    let chart = job.inputs.chart.to_record_for(&job.inputs.values)?;
    let mut record = Record {
        name: owner.name.clone(),
        namespace: owner.namespace.clone(),
        version: job.revision,
        info: Info {
            status: hrr_release::Status::PendingInstall,
            notes: rendered.notes,
            ..Info::default()
        },
        chart: serde_json::value::to_raw_value(&chart)
            .map_err(|cause| Error::Manifest(cause.to_string()))?
            .into(),
        config: job.inputs.config,
        manifest: manifest::text(&documents, RecordedCrds::Kept),
        hooks: rendered.hooks.into_iter().map(recorded_hook).collect(),
        apply_method: Some("ssa".into()),
        labels: <_>::default(),
    };
    if record.check_size().is_err() {
        record.manifest = manifest::text(&documents, RecordedCrds::Omitted);
        record.check_size()?;
    }

    let objects = documents.into_iter().flat_map(|(_, objects)| objects).collect();
    let mut manifest = Manifest::new(objects, &owner.namespace, catalog, &crds)?;
    manifest.check_served(catalog)?;
    manifest.stamp(&owner);
    // Helm creates whatever is in `crds/`, and no record lists it.
    manifest.extras = Manifest::new(others, &owner.namespace, catalog, &crds)?.objects;
    crds.append(&mut manifest.crds);
    let mut hook_objects = Vec::new();
    for objects in hooks {
        let mut hook = Manifest::new(objects, &owner.namespace, catalog, &crds)?;
        manifest.warnings.append(&mut hook.warnings);
        hook_objects.push(hook.objects);
    }
    if !skip_crds {
        // A chart may ship a CRD twice, say in a subchart too. Applying both would flip it for ever.
        let mut names = HashSet::new();
        crds.retain(|crd| names.insert(crate::cluster::meta(crd, "name").to_owned()));
        manifest.crds = crds;
    }
    let mut memo = job.memo;
    memo.random.extend(&rendered.memo);
    Ok(Draft {
        record,
        manifest,
        hooks: hook_objects,
        asked: asked::note(resource, catalog, &rendered.asked),
        memo,
    })
}

fn recorded_hook(hook: hrr_render::Hook) -> Hook {
    Hook {
        name: hook.name,
        kind: hook.kind,
        path: hook.document.path,
        manifest: hook.document.text,
        events: hook.events,
        weight: hook.weight,
        delete_policies: hook.delete_policies,
        output_log_policies: hook.output_log_policies,
        last_run: <_>::default(),
    }
}

/// Moves what was looked up of the release's own objects into the memo, and lists the rest as asked.
fn freeze_own_lookups(release: &Release, draft: &mut Draft, log: &mut Log) {
    let rendered = draft.manifest.objects.iter().chain(draft.hooks.iter().flatten());
    let rendered: HashSet<_> = rendered.map(|object| &object.target.id).collect();
    log.lookups.retain(|question, lookup| {
        let Some(own) = lookup.own_part(release, &rendered) else { return true };
        draft.memo.own_lookups.entry(question.clone()).or_insert(own);
        lookup.is_list()
    });
    draft.asked.lookups = log.lookups.keys().take(MAX_LISTED_LOOKUPS).cloned().collect();
    asked::note_absent(&mut draft.asked, std::mem::take(&mut log.unserved), &release.catalog);
}
