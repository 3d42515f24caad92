//! Waiting for an operator. These waits watch, since polling would load the API server and blur the time.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hrr_testbed::{Api, items, lock, wait};
use serde_json::{Value, json};

use crate::stage::PATIENCE;

/// Longer than any benchmark.
const WATCH_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// What becomes of the resources of one kind. One watch serves all measurements, so that none of them pays for
/// reading the resources that exist.
pub struct Progress(Mutex<Receiver<Result<Step>>>);

/// What a resource has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// At this generation.
    Ready(u64),
    Gone,
}

impl Progress {
    pub fn follow(api: &Api, kind: &str) -> Result<Self> {
        let (api, collection) = (api.clone(), api.collection(kind, "")?);
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            if let Err(error) = forward(&api, &collection, &sender) {
                // Nobody listens once the cluster is gone.
                let _ = sender.send(Err(error));
            }
        });
        Ok(Self(receiver.into()))
    }

    /// Ends the watch, at the next step that it sees.
    pub fn stop(&mut self) {
        self.0 = mpsc::channel().1.into();
    }

    /// Waits until so many more resources have come to this step. Fails if one stalls.
    pub fn wait(&self, count: usize, wanted: Step) -> Result<()> {
        let mut done = 0;
        while done < count {
            let next = lock(&self.0).recv_timeout(PATIENCE);
            let step = next.with_context(|| format!("only {done} of {count} are {wanted:?}"))??;
            done += usize::from(step == wanted);
        }
        Ok(())
    }
}

/// Sends each resource's steps, once each.
fn forward(api: &Api, collection: &str, to: &Sender<Result<Step>>) -> Result<()> {
    let mut seen = HashSet::new();
    // The server closes a watch that falls behind, and the client one that is silent for long.
    loop {
        // The server answers 429 for a moment after the CRD has changed.
        let events = wait::until(Duration::from_secs(10), || api.watch(collection, WATCH_LIMIT))?;
        for event in events.map_while(Result::ok) {
            let Some(step) = step(&event)? else { continue };
            let uid = event["object"]["metadata"]["uid"].to_string();
            if seen.insert((uid, step)) {
                to.send(Ok(step)).ok().context("nobody listens")?;
            }
        }
    }
}

fn step(event: &Value) -> Result<Option<Step>> {
    let (resource, metadata) = (&event["object"], &event["object"]["metadata"]);
    if event["type"] == "DELETED" {
        return Ok(Some(Step::Gone));
    }
    let holds = |kind: &str| {
        items(&resource["status"]["conditions"]).find(|condition| {
            condition["type"] == kind
                && condition["status"] == "True"
                && condition["observedGeneration"] == metadata["generation"]
        })
    };
    // A resource that was created suspended is stalled on purpose.
    if let Some(stalled) = holds("Stalled").filter(|_| resource["spec"]["suspend"] != true) {
        bail!("{} has stalled: {}", metadata["name"], stalled["message"]);
    }
    Ok(holds("Ready").and(metadata["generation"].as_u64()).map(Step::Ready))
}

/// Reads a watch up to the first object that is `wanted`.
pub fn await_event(
    events: &mut impl Iterator<Item = Result<Value>>,
    wanted: impl Fn(&Value) -> bool,
) -> Result<()> {
    events
        .find(|event| event.as_ref().map_or(true, |event| wanted(&event["object"])))
        .context("the watch ended")?
        .map(drop)
}

/// Deletes one of a namespace's Services, and gives the time until it is back.
pub fn repair_time(api: &Api, namespace: &str) -> Result<Duration> {
    let services = api.list("Service", namespace, "")?;
    let old = &services.last().context("the chart has no Service")?["metadata"];
    let name = old["name"].as_str().unwrap_or_default();
    let mut events = api.watch(&api.collection("Service", namespace)?, PATIENCE)?;
    events.by_ref().take(services.len()).try_for_each(|existing| existing.map(drop))?;
    let started = Instant::now();
    api.delete(&api.path("Service", namespace, name)?, &json!({}))?.success()?;
    await_event(&mut events, |seen| {
        seen["metadata"]["name"] == name && seen["metadata"]["uid"] != old["uid"]
    })?;
    Ok(started.elapsed())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(condition: &str, observed: u64) -> Value {
        let condition = json!({"type": condition, "status": "True", "observedGeneration": observed, "message": "why"});
        json!({"type": "MODIFIED", "object": {"metadata": {"generation": 2}, "status": {"conditions": [condition]}}})
    }

    #[test]
    fn only_conditions_about_the_present_spec_count() {
        assert_eq!(step(&event("Ready", 2)).unwrap(), Some(Step::Ready(2)));
        assert_eq!(step(&event("Ready", 1)).unwrap(), None);
        assert_eq!(step(&event("Stalled", 1)).unwrap(), None);
        assert!(step(&event("Stalled", 2)).unwrap_err().to_string().contains("why"));
    }
}
