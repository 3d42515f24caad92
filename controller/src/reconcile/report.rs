//! From where a release stands, its conditions.

use hrr_crd::status::conditions::{
    DRIFTED, READY, RECONCILING, SOURCE_AVAILABLE, STALLED, SUSPENDED,
};
use hrr_crd::status::{Cause, Health, Object, Status};
use hrr_objects::health::UNOBSERVED;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// Why a release is not ready, and whether the operator can still hope to change that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub reason: &'static str,
    pub message: String,
    pub stalled: bool,
}

impl Obstacle {
    pub fn passing(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), stalled: false }
    }

    pub fn lasting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), stalled: true }
    }
}

/// What the conditions depend on, besides the rest of status.
#[derive(Default)]
pub struct Standing<'a> {
    pub generation: Option<i64>,
    pub deleting: bool,
    pub suspended: bool,
    /// What a step waits for, or else why one failed.
    pub obstacle: Option<&'a Obstacle>,
    /// Whether the spec has changed and has yet to be looked at.
    pub behind: bool,
    /// Another writer that repairs have given way to.
    pub contest: Option<&'a str>,
    /// Whether the deployed revision has had its `timeout` to become healthy.
    pub overdue: bool,
    /// The source's last answer, if it has been asked.
    pub source: Option<&'a Result<(), String>>,
    pub now: Timestamp,
}

/// The conditions. Those whose status is unchanged keep their time.
pub fn conditions(status: &Status, standing: &Standing<'_>) -> Vec<Condition> {
    let condition = |type_: &str, holds: bool, reason: &str, message: &str| {
        let holds = if holds { "True" } else { "False" };
        let before = status.condition(type_).filter(|before| before.status == holds);
        Condition {
            type_: type_.into(),
            status: holds.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: standing.generation,
            last_transition_time: before
                .map_or(Time(standing.now), |before| before.last_transition_time.clone()),
        }
    };
    let mut conditions = match obstacle(status, standing) {
        None => vec![condition(READY, true, "Deployed", &deployed(status))],
        Some(Obstacle { reason, message, stalled }) => vec![
            condition(READY, false, reason, &message),
            condition(if stalled { STALLED } else { RECONCILING }, true, reason, &message),
        ],
    };
    conditions.extend(match standing.source {
        Some(Ok(())) => Some(condition(SOURCE_AVAILABLE, true, "Fetched", "The chart was fetched")),
        Some(Err(why)) => Some(condition(SOURCE_AVAILABLE, false, "SourceFailed", why)),
        None => status.condition(SOURCE_AVAILABLE).cloned(),
    });
    let mut drifted = status.objects.iter().filter(|object| !object.drift.is_empty());
    if let Some(first) = drifted.next() {
        conditions.push(condition(
            DRIFTED,
            true,
            "Drifted",
            &one_of(first, &first.drift, drifted.count()),
        ));
    }
    if standing.suspended {
        conditions.push(condition(
            SUSPENDED,
            true,
            "Suspended",
            "Nothing is deployed or repaired until it is resumed",
        ));
    }
    conditions
}

fn deployed(status: &Status) -> String {
    format!("Revision {} is deployed and healthy", status.revision.unwrap_or_default())
}

fn obstacle(status: &Status, standing: &Standing<'_>) -> Option<Obstacle> {
    let ledger = &status.ledger;
    if standing.deleting {
        return standing
            .obstacle
            .cloned()
            .or_else(|| Some(Obstacle::passing("Uninstalling", "Uninstalling")));
    }
    if let Some(hold) = &ledger.hold {
        let (reason, what) = match hold.cause {
            Cause::Uninstalled => ("Uninstalled", "uninstalled"),
            Cause::Overridden => ("Overridden", "upgraded or rolled back"),
        };
        let way_out = "to deploy it again, change the spec or set a new hrr.dev/reconcile-at";
        return Some(Obstacle::lasting(
            reason,
            format!("The release was {what} with Helm; {way_out}"),
        ));
    }
    if let Some(obstacle) = standing.obstacle {
        return Some(obstacle.clone());
    }
    if standing.behind && !standing.suspended {
        return Some(Obstacle::passing("Progressing", "Fetching the chart"));
    }
    if let Some(plan) = &status.plan {
        let why = plan.summary.first().map_or("", String::as_str);
        return Some(Obstacle::lasting(
            "AwaitingApproval",
            format!("{why}; to approve, set hrr.dev/approved-plan to {}", plan.digest),
        ));
    }
    if let Some(rejected) = &ledger.rejected {
        return Some(Obstacle::lasting("RolledBack", &rejected.message));
    }
    if let Some(attempt) = &ledger.attempt {
        return Some(Obstacle::lasting(
            "Failed",
            format!("Revision {} was not deployed", attempt.number),
        ));
    }
    let Some(revision) = &ledger.deployed else {
        return Some(match standing.suspended {
            true => Obstacle::lasting("Suspended", "Suspended before it was installed"),
            false => Obstacle::passing("Progressing", "Installing"),
        });
    };
    if let Some(contest) = standing.contest {
        return Some(Obstacle::lasting("Contested", contest));
    }
    let (worst, message) = culprit(&status.objects)?;
    Some(match worst {
        Health::Progressing if !revision.proven && !standing.overdue => {
            Obstacle::passing("Progressing", message)
        }
        // A node may be draining, or an autoscaler at work.
        Health::Progressing if revision.proven => Obstacle::passing("Unhealthy", message),
        _ => Obstacle::lasting("Unhealthy", message),
    })
}

/// The worst health among objects that are not all healthy, and the object that has it.
pub fn culprit(objects: &[Object]) -> Option<(Health, String)> {
    let health = |object: &Object| object.health.unwrap_or(Health::Progressing);
    let unwell: Vec<_> =
        objects.iter().filter(|object| health(object) != Health::Healthy).collect();
    let worst = unwell.iter().rev().max_by_key(|object| health(object))?;
    Some((health(worst), one_of(worst, &worst.message, unwell.len() - 1)))
}

/// An object as messages name it.
pub fn name(object: &Object) -> String {
    let slash = if object.namespace.is_empty() { "" } else { "/" };
    format!("{} {}{slash}{}", object.kind, object.namespace, object.name)
}

fn one_of(object: &Object, message: &str, others: usize) -> String {
    let more = if others == 0 { String::new() } else { format!(" (and {others} more)") };
    format!("{}: {message}{more}", name(object))
}

/// When a new revision was deployed, if all that it lacks is a first word from its objects' controllers.
pub fn awaits_controllers_since(status: &Status) -> Option<Timestamp> {
    let since =
        status.ledger.deployed.as_ref().filter(|deployed| !deployed.proven)?.since.as_ref()?;
    let mut unwell = status.objects.iter().filter(|object| object.health != Some(Health::Healthy));
    unwell.all(|object| object.message == UNOBSERVED).then_some(since.0)
}

#[cfg(test)]
mod tests {
    use hrr_crd::status::{Hold, Ledger, Revision};

    use super::*;

    fn running(healths: &[Health]) -> Status {
        let object = |(index, &health)| Object {
            kind: "Job".into(),
            namespace: "a".into(),
            name: format!("j{index}"),
            health: Some(health),
            message: "why".into(),
            ..Object::default()
        };
        let ledger = Ledger { deployed: Some(Revision::default()), ..Ledger::default() };
        Status {
            objects: healths.iter().enumerate().map(object).collect(),
            ledger,
            ..Status::default()
        }
    }

    fn summary(status: &Status, standing: &Standing<'_>) -> String {
        let words = conditions(status, standing)
            .into_iter()
            .map(|c| format!("{}={}:{}", c.type_, c.status, c.reason));
        words.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_a_new_revision_with_no_other_news_awaits_its_controllers() {
        let since = Timestamp::UNIX_EPOCH;
        for (messages, proven, expected) in [
            ([UNOBSERVED, UNOBSERVED], false, Some(since)),
            ([UNOBSERVED, "0 of 1 pods are ready"], false, None),
            ([UNOBSERVED, UNOBSERVED], true, None),
        ] {
            let mut status = running(&[Health::Progressing, Health::Progressing, Health::Healthy]);
            status
                .objects
                .iter_mut()
                .zip(messages)
                .for_each(|(object, message)| object.message = message.into());
            status.ledger.deployed =
                Some(Revision { since: Some(Time(since)), proven, ..Revision::default() });
            assert_eq!(awaits_controllers_since(&status), expected, "{messages:?} {proven}");
        }
    }

    #[test]
    fn conditions_follow_kstatus() {
        let (well, rolling) = (running(&[Health::Healthy]), running(&[Health::Progressing]));
        let mut held = well.clone();
        held.ledger.hold = Some(Hold::default());
        let failure = Obstacle::lasting("RenderFailed", "");
        let outage = Err("down".to_owned());
        let plain = Standing::default;
        let cases = [
            (&well, plain(), "Ready=True:Deployed"),
            (
                &well,
                Standing { behind: true, ..plain() },
                "Ready=False:Progressing Reconciling=True:Progressing",
            ),
            (
                &well,
                Standing { obstacle: Some(&failure), ..plain() },
                "Ready=False:RenderFailed Stalled=True:RenderFailed",
            ),
            (
                &well,
                Standing { source: Some(&outage), ..plain() },
                "Ready=True:Deployed SourceAvailable=False:SourceFailed",
            ),
            (
                &well,
                Standing { suspended: true, ..plain() },
                "Ready=True:Deployed Suspended=True:Suspended",
            ),
            (&rolling, plain(), "Ready=False:Progressing Reconciling=True:Progressing"),
            (
                &rolling,
                Standing { overdue: true, ..plain() },
                "Ready=False:Unhealthy Stalled=True:Unhealthy",
            ),
            (
                &held,
                Standing { obstacle: Some(&failure), ..plain() },
                "Ready=False:Uninstalled Stalled=True:Uninstalled",
            ),
        ];
        for (status, standing, expected) in cases {
            assert_eq!(summary(status, &standing), expected);
        }
    }

    #[test]
    fn the_worst_object_is_named() {
        let status =
            running(&[Health::Progressing, Health::Failed, Health::Healthy, Health::Failed]);
        assert_eq!(
            culprit(&status.objects),
            Some((Health::Failed, "Job a/j1: why (and 2 more)".into()))
        );
    }

    #[test]
    fn reporting_again_later_changes_nothing() {
        let mut status = running(&[Health::Progressing]);
        status.conditions = conditions(&status, &Standing::default());
        assert_eq!(
            conditions(&status, &Standing { now: Timestamp::MAX, ..Standing::default() }),
            status.conditions
        );
    }
}
