//! The releases whose second revision is half done when the operator is replaced.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use hrr_crd::annotations::APPROVED_PLAN;
use hrr_testbed::lock;

use super::charts;
use crate::support::*;

/// Its pre-upgrade hook is running.
const IN_PRE_HOOK: &str = "half-pre-hook";
/// Its objects are applied, and its post-upgrade hook is running.
const IN_POST_HOOK: &str = "half-post-hook";
/// Status holds the intent of an approved plan, and the record does not exist.
const INTENDED: &str = "half-intended";
/// The record exists, and status holds only the intent.
const RECORDED: &str = "half-recorded";
/// Its upgrade has run the pre-upgrade hook, and failed on an immutable field.
const FAILED: &str = "half-failed";

const RELEASES: [&str; 5] = [IN_PRE_HOOK, IN_POST_HOOK, INTENDED, RECORDED, FAILED];

/// Whether an object, record or memo of this name belongs to one of these releases.
pub fn owns(name: &str) -> bool {
    RELEASES.iter().any(|release| name.contains(release))
}

/// What the half-done revisions began with.
pub struct Begun {
    /// The data of the Secret in each record that exists.
    secrets: Vec<(&'static str, Value)>,
    /// How many writes the operator had made before the first of them.
    earlier_writes: usize,
}

/// Has the running operator begin each revision. The proxy keeps it from going on until that is healed.
pub fn begin(t: &Test) -> Begun {
    for name in RELEASES {
        t.install(name, &charts::with_task(), json!({"timeout": "1h"}));
    }
    for name in RELEASES {
        t.release(name).wait_ready(1);
    }
    let earlier_writes = t.writes().len();

    t.release(FAILED).change(json!({"values": "{step: two, task: second}"}));
    t.release(IN_PRE_HOOK).change(json!({"values": "{step: two, pre: hold}"}));
    t.release(IN_POST_HOOK).change(json!({"values": "{step: two, post: hold}"}));
    t.release(FAILED).wait_reason("ImmutableField");
    for (name, hook) in [(IN_PRE_HOOK, "pre"), (IN_POST_HOOK, "post")] {
        t.wait("Job", &format!("{name}-{hook}"), |job| {
            job["spec"]["template"]["spec"]["containers"][0]["image"] == "testbed/hold"
        });
        t.release(name).wait_reason("HookRunning");
    }
    cut_off_at_their_records(t);

    let recorded = RELEASES.into_iter().filter(|name| *name != INTENDED);
    Begun {
        secrets: recorded.map(|name| (name, recorded_secret(t, name))).collect(),
        earlier_writes,
    }
}

/// Loses the request that creates one's record and the reply for the other's, and all later requests about either.
fn cut_off_at_their_records(t: &Test) {
    let pending = BTreeMap::from([(INTENDED, Fault::LoseRequest), (RECORDED, Fault::LoseReply)]);
    let pending = Arc::new(Mutex::new(pending));
    let faults = pending.clone();
    t.proxy().inject(move |request| {
        let text = format!("{} {}", request.target, String::from_utf8_lossy(&request.body));
        let name = [INTENDED, RECORDED].into_iter().find(|name| text.contains(name))?;
        let mut faults = lock(&faults);
        if !faults.contains_key(name) {
            return Some(Fault::LoseRequest);
        }
        let is_record = text.contains(&format!("sh.helm.release.v1.{name}.v2"));
        (request.is_write() && is_record).then(|| faults.remove(name))?
    });

    t.release(RECORDED).change(json!({"values": "step: two"}));
    let intended = t.release(INTENDED);
    intended.change(json!({"values": "step: two", "approval": "Manual"}));
    intended.wait_reason("AwaitingApproval");
    intended.annotate(APPROVED_PLAN, intended.get()["status"]["plan"]["digest"].as_str().unwrap());

    eventually(|| {
        let pending = lock(&pending);
        ensure!(pending.is_empty(), "not yet at their records: {pending:?}");
        Ok(())
    });
    t.release(RECORDED).wait_history(&["1 deployed", "2 pending-upgrade"]);
    assert_eq!(intended.history(), ["1 deployed"]);
    for name in [INTENDED, RECORDED] {
        assert_eq!(t.release(name).get()["status"]["ledger"]["intent"]["number"], 2, "{name}");
    }
}

fn recorded_secret(t: &Test, name: &str) -> Value {
    let manifest = t.helm(&format!("get manifest {name} --revision 2")).ok();
    let objects = hrr_objects::parse(&manifest).unwrap();
    objects.into_iter().find(|object| object["kind"] == "Secret").unwrap()["data"].take()
}

impl Begun {
    /// Lets each revision end, and checks that it is the one that was begun.
    pub fn assert_finished(self, t: &Test) {
        let failed = t.release(FAILED);
        failed.reconcile().wait_reason("ImmutableField");
        assert_eq!(failed.history(), ["1 deployed", "2 failed"]);
        t.delete("Job", &format!("{FAILED}-task"));
        for job in [format!("{IN_PRE_HOOK}-pre"), format!("{IN_POST_HOOK}-post")] {
            let uid = t.uid("Job", &job);
            t.steer_pods(&format!("controller-uid={}", uid.as_str().unwrap()), "normal");
        }

        // `INTENDED` has no record to compare with, but it goes on only if it renders the plan that was approved.
        for name in RELEASES {
            let release = t.release(name);
            release.wait_ready(2);
            release.reconcile().wait_ready(2);
            assert_eq!(release.history(), ["1 superseded", "2 deployed"], "{name}");
            assert!(!t.exists("ConfigMap", &format!("{name}-one")), "{name} was not pruned");
        }
        for (name, data) in self.secrets {
            assert_eq!(t.get("Secret", name)["data"], data, "{name}");
        }
        let writes = t.writes().split_off(self.earlier_writes);
        for hook in RELEASES.iter().flat_map(|name| [format!("{name}-pre"), format!("{name}-post")])
        {
            let creates =
                |call: &&Call| call.resource == "jobs" && call.name == hook && call.status == 201;
            assert_eq!(writes.iter().filter(creates).count(), 1, "runs of {hook}");
        }
    }
}
