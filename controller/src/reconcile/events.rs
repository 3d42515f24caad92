//! Posts events about resources through kube-runtime's [`Recorder`], which turns repeats into a series.

use std::collections::VecDeque;

use hrr_crd::{EventReason, HelmRenderedRelease};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use kube_runtime::events::{Event, EventType, Recorder, Reporter};
use parking_lot::Mutex;

use crate::cluster::{ApiError, in_time};

const CONTROLLER: &str = "hrr.dev/operator";
/// How many distinct events are remembered, so that their repeats are recognised.
const REMEMBERED: usize = 64;

/// A resource's UID and an event's note.
type Subject = (Option<String>, String);

/// Where all tasks post their events.
pub struct Events {
    client: kube::Client,
    /// The operator's own namespace.
    namespace: String,
    /// Newest last. One `Recorder` takes all events with one reason for repeats of
    /// the first and drops their notes, so each distinct note has its own.
    recorders: Mutex<VecDeque<(Subject, Recorder)>>,
}

impl Events {
    pub fn new(client: kube::Client, namespace: String) -> Self {
        Self { client, namespace, recorders: Mutex::default() }
    }

    /// Posts an event. One that cannot be posted is only logged.
    pub async fn post(&self, resource: &HelmRenderedRelease, reason: EventReason, note: String) {
        let about = resource.object_ref(&());
        let recorder = self.recorder((about.uid.clone(), note.clone()));
        let mut event = Event {
            type_: if reason.is_warning() { EventType::Warning } else { EventType::Normal },
            reason: reason.to_string(),
            note: Some(note),
            action: "Reconcile".into(),
            secondary: None,
        };
        let mut posted = in_time(recorder.publish(&event, &about)).await;
        // A namespace that is being deleted takes no events, and a very long name leaves no room for the event's. The
        // event then goes to the operator's namespace, and names the resource as its related object.
        if let Err(ApiError { code: 403 | 404 | 422, .. }) = posted {
            event.secondary = Some(about);
            let namespace = ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Namespace".into()),
                namespace: Some(self.namespace.clone()),
                name: Some(resource.home().into()),
                ..ObjectReference::default()
            };
            posted = in_time(recorder.publish(&event, &namespace)).await;
        }
        if let Err(error) = posted {
            tracing::debug!(%error, "cannot post an event");
        }
    }

    fn recorder(&self, key: Subject) -> Recorder {
        let mut recorders = self.recorders.lock();
        let known = recorders
            .iter()
            .position(|(known, _)| *known == key)
            .and_then(|at| recorders.remove(at));
        let recorder = known.map_or_else(
            || Recorder::new(self.client.clone(), Reporter::from(CONTROLLER)),
            |it| it.1,
        );
        if recorders.len() == REMEMBERED {
            recorders.pop_front();
        }
        recorders.push_back((key, recorder.clone()));
        recorder
    }
}
