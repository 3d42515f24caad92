//! An API server that answers 429: the operator asks less and less often, and loses nothing.
//!
//! The clock here is the operator's own renewals of its Lease, which are never refused. So only the number and the
//! order of requests count.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use hrr_testbed::lock;

use super::*;

/// Longer than two of the intervals at which the Lease is renewed.
const PAUSE_SECONDS: u32 = 5;
/// Pauses that double from a few milliseconds allow about ten tries in the few renewals that a test lasts.
const MOST_TRIES: usize = 16;

#[derive(Default)]
struct Log {
    renewals: usize,
    /// For each refused request, how many renewals had gone before each of its tries.
    tries: BTreeMap<String, Vec<usize>>,
}

/// Gives every request but those for the Lease the fault that `rule` picks, until the proxy is healed.
fn throttle(
    t: &Test,
    rule: impl Fn(&Request) -> Option<Fault> + Send + 'static,
) -> Arc<Mutex<Log>> {
    let log = Arc::new(Mutex::new(Log::default()));
    let shared = log.clone();
    t.proxy().inject(move |request| {
        let Log { renewals, tries } = &mut *lock(&shared);
        if request.target.contains("/leases") {
            *renewals += usize::from(request.is_write());
            return None;
        }
        rule(request).inspect(|_| {
            tries
                .entry(format!("{} {}", request.method, request.target))
                .or_default()
                .push(*renewals);
        })
    });
    log
}

/// Waits until the one request that names `object` has been tried on both sides of so many renewals.
#[track_caller]
fn tries_across(log: &Mutex<Log>, object: &str, renewals: usize) -> Vec<usize> {
    eventually(|| {
        let log = lock(log);
        let (_, tries) =
            log.tries.iter().find(|(request, _)| request.contains(object)).context("no try")?;
        ensure!(tries[tries.len() - 1] >= tries[0] + renewals, "{object} was tried at {tries:?}");
        Ok(tries.clone())
    })
}

#[test]
fn a_refused_write_waits_as_long_as_it_is_asked_to_or_else_ever_longer_and_holds_up_no_other() {
    let t = Test::exclusive();
    let named = chart("1.0.0", &[&config_map("{{ .Release.Name }}", "{{ .Values.value }}")]);
    let log = throttle(&t, |request| {
        let writes = |name| request.is_write() && request.target.contains(name);
        let asked = writes("/configmaps/asked").then_some(Fault::RetryAfter(PAUSE_SECONDS));
        asked.or(writes("/configmaps/unasked").then_some(Fault::Answer(429)))
    });
    let install = |name| t.install(name, &named, json!({"values": "value: one"}));
    let refused = ["asked", "unasked"].map(install);

    let asked = tries_across(&log, "/configmaps/asked", 3);
    let unasked = tries_across(&log, "/configmaps/unasked", 3);
    install("other").wait_ready(1);
    t.proxy().heal();

    assert!(asked.is_sorted_by(|one, next| one < next), "tried at {asked:?}");
    assert!(unasked.len() <= MOST_TRIES, "tried at {unasked:?}");
    for release in refused {
        release.wait_ready(1);
        assert_eq!(t.value(&release.name), "one");
        assert_eq!(release.history(), ["1 deployed"]);
    }
}

#[test]
fn while_everything_is_refused_no_request_is_hammered_and_no_change_is_missed() {
    // Other tests' releases would make some of the same requests.
    let t = Test::private_with(Setup { proxy: true, ..Setup::default() });
    let release = t.install("web", &app(), json!({}));
    release.wait_ready(1);

    let log = throttle(&t, |_| Some(Fault::Answer(429)));
    assert!(t.proxy().expire_watches() > 0);
    t.delete("ConfigMap", "settings");
    let new = t.install("new", &chart("2.0.0", &[&config_map("new", "one")]), json!({}));
    eventually(|| (lock(&log).renewals >= 4).then_some(()).context("the Lease is not renewed"));
    t.proxy().heal();

    let tries = std::mem::take(&mut lock(&log).tries);
    assert!(tries.values().any(|tries| tries.len() > 1), "nothing was tried again: {tries:?}");
    for (request, tries) in tries {
        assert!(tries.len() <= MOST_TRIES, "{request} was tried at {tries:?}");
    }
    t.wait_present("ConfigMap", "settings");
    new.wait_ready(1);
    assert_eq!([release.history(), new.history()], [["1 deployed"]; 2]);
    assert_follows_the_cluster(&t, &release);
}
