//! A fault at every single write of an install, an upgrade, a rollback and an uninstall, all with hooks.
//!
//! Many releases go through the four together, and the nth meets the fault at its nth write. For a crash, the proxy
//! cuts each release off at its own write, and the operator is killed once all are cut off: one restart serves all.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use hrr_testbed::lock;

use crate::support::*;

/// More than any one operation makes, which [`Run::operation`] checks.
const WRITES: usize = 26;

/// `step` names an object that each upgrade replaces, and the hooks. `broken` fails an upgrade at its very end.
const TEMPLATE: &str = r#"
{{- $name := .Release.Name }}{{ $step := .Values.step }}
{{- range list "kept" (print "only-" $step) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-{{ . }}}
data: {step: {{ $step }}}
{{- end }}
{{- range $when := list "pre" "post" }}{{ range list "install" "upgrade" "rollback" "delete" }}
{{- $fails := and $.Values.broken (eq $when "post") }}
---
apiVersion: v1
metadata:
  name: {{ $name }}-{{ $when }}-{{ . }}-{{ $step }}
  annotations:
    helm.sh/hook: {{ $when }}-{{ . }}
    helm.sh/hook-delete-policy: hook-succeeded,hook-failed
{{- if or $fails (eq $when "pre") }}
kind: Pod
spec:
  restartPolicy: Never
  containers: [{name: main, image: testbed/{{ ternary "exit-1" "normal" (and $fails (eq . "upgrade")) }}}]
{{- else }}
kind: ConfigMap
{{- end }}
{{- end }}{{ end }}
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Blow {
    Crash,
    CrashAndNewSpec,
    /// The request meets this fault, once.
    Once(Fault),
}

/// One release, and where it is struck.
#[derive(Clone, Debug)]
struct Victim {
    name: String,
    blow: Blow,
    /// How many requests get through first.
    after: usize,
    /// The requests of the current operation, once it has reached the part that counts.
    seen: Option<usize>,
    struck: bool,
    /// The ledger in the last status that it wrote.
    ledger: Value,
    /// The `step` that should be deployed.
    step: String,
}

impl Victim {
    fn fate(&mut self, request: &Request, start: &str) -> Option<Fault> {
        let crashes = matches!(self.blow, Blow::Crash | Blow::CrashAndNewSpec);
        if self.struck {
            return crashes.then_some(Fault::LoseRequest);
        }
        if request.is_write() && request.target.contains(start) {
            self.seen.get_or_insert(0);
        }
        let counts = self.counts(request);
        let seen = self.seen.as_mut().filter(|_| counts)?;
        self.struck = *seen == self.after;
        *seen += 1;
        self.struck.then_some(if let Blow::Once(fault) = self.blow {
            fault
        } else {
            Fault::LoseRequest
        })
    }

    /// How often progress is reported depends on timing, so a status counts only if a restart would go by it.
    fn counts(&mut self, request: &Request) -> bool {
        if !request.target.ends_with("/status") {
            return request.is_write() || matches!(self.blow, Blow::Once(Fault::Answer(_)));
        }
        let patch: Value = serde_json::from_slice(&request.body).unwrap();
        let status = items(&patch).find(|operation| operation["path"] == "/status");
        let ledger = status.map(|status| status["value"]["ledger"].clone()).unwrap_or_default();
        std::mem::replace(&mut self.ledger, ledger) != self.ledger
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Install,
    Upgrade,
    Rollback,
    Uninstall,
}

struct Run<'a> {
    t: &'a Test,
    victims: Arc<Mutex<Vec<Victim>>>,
}

impl<'a> Run<'a> {
    fn through_life(t: &'a Test, blows: impl Iterator<Item = (Blow, usize)>) {
        let victims = blows.enumerate().map(|(index, (blow, after))| Victim {
            name: format!("victim-{index:03}"),
            blow,
            after,
            seen: None,
            struck: false,
            ledger: Value::Null,
            step: String::new(),
        });
        let run = Self { t, victims: Arc::new(Mutex::new(victims.collect())) };
        run.operation(Operation::Install, "a");
        run.operation(Operation::Upgrade, "b");
        run.operation(Operation::Rollback, "c");
        run.operation(Operation::Uninstall, "d");
    }

    fn victims(&self) -> Vec<Victim> {
        lock(&self.victims).clone()
    }

    fn operation(&self, operation: Operation, step: &str) {
        let t = self.t;
        let before = self.victims();
        let histories: Vec<_> = before.iter().map(|it| t.release(&it.name).history()).collect();
        let earlier_writes = t.writes().len();
        // A rollback's count begins with the hook that fails the upgrade.
        self.arm(if operation == Operation::Rollback { "-post-upgrade-" } else { "" });
        for victim in lock(&self.victims).iter_mut().filter(|_| operation != Operation::Rollback) {
            victim.step = step.into();
        }
        before.iter().for_each(|victim| self.begin(operation, &victim.name, step));

        for (index, victim) in self.victims().iter().enumerate() {
            eventually(|| match lock(&self.victims)[index].struck {
                true => Ok(()),
                false => self.has_ended(operation, victim),
            });
        }
        if before.iter().any(|victim| victim.blow == Blow::Crash) {
            self.crash(step);
        }

        let victims = self.victims();
        victims.iter().for_each(|victim| eventually(|| self.has_ended(operation, victim)));
        t.proxy().heal();
        let last = victims.iter().max_by_key(|victim| victim.after).unwrap();
        assert!(victims[0].struck && !last.struck, "{operation:?} has writes beyond those tried");
        let writes = t.writes().split_off(earlier_writes);
        for (victim, earlier) in victims.iter().zip(histories) {
            self.check_hooks_and_records(operation, victim, &earlier, &writes);
        }
        self.check_objects(operation, &victims);
    }

    fn arm(&self, start: &'static str) {
        for victim in lock(&self.victims).iter_mut() {
            (victim.seen, victim.struck) = (None, false);
        }
        let (victims, namespace) = (self.victims.clone(), format!("/{}/", self.t.ns));
        self.t.proxy().inject(move |request| {
            if !request.target.contains(&namespace) || request.target.contains("/events") {
                return None;
            }
            let text = format!("{} {}", request.target, String::from_utf8_lossy(&request.body));
            let index: usize = text.split_once("victim-")?.1.get(..3)?.parse().ok()?;
            lock(&victims)[index].fate(request, start)
        });
    }

    fn begin(&self, operation: Operation, name: &str, step: &str) {
        let values = json!({"step": step, "broken": operation == Operation::Rollback});
        let spec = json!({"valuesObject": values, "onFailure": "Rollback"});
        match operation {
            Operation::Install => {
                self.t.install(name, &chart("1.0.0", &[TEMPLATE]), spec);
            }
            Operation::Upgrade | Operation::Rollback => {
                self.t.release(name).change(spec);
            }
            Operation::Uninstall => {
                self.t.release(name).delete();
            }
        }
    }

    fn crash(&self, step: &str) {
        self.t.kill_operator();
        self.t.proxy().heal();
        for victim in lock(&self.victims).iter_mut() {
            if victim.blow == Blow::CrashAndNewSpec && self.t.exists("hrr", &victim.name) {
                victim.step = format!("{step}2");
                let values = json!({"step": victim.step, "broken": false});
                self.t.release(&victim.name).change(json!({"valuesObject": values}));
            }
        }
        self.t.operator().start().must();
    }

    fn has_ended(&self, operation: Operation, victim: &Victim) -> anyhow::Result<()> {
        let found = self.t.find("hrr", &victim.name);
        let Some(resource) = found else {
            ensure!(operation == Operation::Uninstall, "{victim:?} is gone");
            return Ok(());
        };
        let is_broken = resource["spec"]["valuesObject"]["broken"] == true;
        let ready = condition(&resource, "Ready");
        ensure!(
            operation != Operation::Uninstall
                && ready["observedGeneration"] == resource["metadata"]["generation"]
                && ready["reason"] == if is_broken { "RolledBack" } else { "Deployed" },
            "{operation:?} of {victim:?} stands at {ready}"
        );
        Ok(())
    }

    /// Each new revision, and an uninstall, ran its two hooks once. Only the newest revision is deployed.
    fn check_hooks_and_records(
        &self,
        operation: Operation,
        victim: &Victim,
        earlier: &[String],
        writes: &[Call],
    ) {
        let history = self.t.release(&victim.name).history();
        let runs = |when: &str| -> Vec<_> {
            let prefix = format!("{}-{when}-", victim.name);
            let created = writes.iter().filter(|write| write.status == 201);
            created.filter_map(|write| write.name.strip_prefix(&prefix)).collect()
        };
        let (pre, post) = (runs("pre"), runs("post"));
        let context = format!("{operation:?} of {victim:?}: {history:?}, {pre:?}, {post:?}");
        assert_eq!(pre, post, "{context}");
        assert_eq!(BTreeSet::from_iter(&pre).len(), pre.len(), "{context}");
        if operation == Operation::Uninstall {
            assert_eq!((pre.len(), history.len()), (1, 0), "{context}");
            return;
        }
        let added: Vec<_> = history[earlier.len()..]
            .iter()
            .filter_map(|record| Some(record.split_once(' ')?.1))
            .collect();
        let allowed: &[&[&str]] = match (operation, victim.blow) {
            (Operation::Rollback, Blow::CrashAndNewSpec) => {
                &[&["failed", "superseded", "deployed"]]
            }
            (Operation::Rollback, _) => &[&["failed", "deployed"]],
            (_, Blow::CrashAndNewSpec) => &[&["deployed"], &["superseded", "deployed"]],
            _ => &[&["deployed"]],
        };
        assert!(allowed.contains(&added.as_slice()), "{context}");
        assert_eq!(pre.len(), added.len(), "{context}");
        let is_closed =
            |record: &String| record.ends_with("superseded") || record.ends_with("failed");
        assert!(history[..earlier.len()].iter().all(is_closed), "{context}");
    }

    /// The namespace holds each release's two objects and its records, and nothing else of theirs.
    fn check_objects(&self, operation: Operation, victims: &[Victim]) {
        let mut expected = BTreeSet::new();
        for Victim { name, step, .. } in
            victims.iter().filter(|_| operation != Operation::Uninstall)
        {
            expected
                .extend([format!("{name}-kept: {step}"), format!("{name}-only-{step}: {step}")]);
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        eventually(|| {
            let kinds = [("ConfigMap", ""), ("Pod", ""), ("Secret", "owner!=helm")];
            let found: BTreeSet<_> = (kinds.iter())
                .flat_map(|(kind, selector)| self.t.list(kind, selector))
                .map(|it| {
                    format!("{}: {}", text(&it["metadata"]["name"]), text(&it["data"]["step"]))
                })
                .filter(|line| line.contains("victim-"))
                .collect();
            let wrong: Vec<_> = found.symmetric_difference(&expected).collect();
            ensure!(wrong.is_empty(), "after the {operation:?}, leaked or missing: {wrong:?}");
            Ok(())
        });
    }
}

fn at_every_write(blow: Blow) -> impl Iterator<Item = (Blow, usize)> {
    (0..WRITES).map(move |after| (blow, after))
}

#[test]
fn a_crash_at_any_write_ends_in_the_right_objects_and_records_even_if_the_spec_changed() {
    let blows = at_every_write(Blow::Crash).chain(at_every_write(Blow::CrashAndNewSpec));
    Run::through_life(&Test::exclusive(), blows);
}

#[test]
fn a_lost_reply_to_any_write_and_refusals_with_429_or_500_change_nothing_in_the_outcome() {
    // Refusals meet reads too, so they are spread over more requests.
    let refusals = (0..16).map(|n| (Blow::Once(Fault::Answer([429, 500][n % 2])), n * 3 / 2 + 1));
    let lost = at_every_write(Blow::Once(Fault::LoseReply));
    Run::through_life(&Test::exclusive(), lost.chain(refusals));
}
