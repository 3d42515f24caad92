//! From a candidate to a plan, or to the finding that there is nothing to deploy.

use hrr_crd::Approval;
use hrr_crd::status::{self, Asked, Revision, Status};
use hrr_objects::crd::Verdict;
use hrr_objects::redact::Redactor;
use jiff::Timestamp;

use super::course::next_action;
use super::{
    Candidate, Course, Draft, History, Job, Memo, Plan, Release, Traces, changed_answers, digest,
    risks,
};
use crate::cluster::{Client, kinds};
use crate::error::{Error, Result};

/// Runs renders. The operator's takes turns with other releases and watches what is looked up.
pub trait Press {
    /// As [`super::Renderer::render`].
    fn render(
        &mut self,
        release: &Release,
        job: Job,
    ) -> impl Future<Output = (Result<Draft>, Traces)> + Send;
}

/// All that a plan is made from.
pub struct Planner<'a, P> {
    /// The resource, and who acts for it.
    pub release: &'a Release,
    /// The resource's status.
    pub status: &'a Status,
    /// The release's records.
    pub history: &'a History,
    /// Reads what other tools manage, which the release itself need not be allowed to see.
    pub observer: &'a Client,
    /// Learns of every Secret that is met.
    pub redactor: &'a mut Redactor,
    /// Runs the renders.
    pub press: P,
}

/// What is to be done about a candidate.
pub enum Proposal {
    /// Nothing: it was tried and rolled back.
    Rejected,
    /// Nothing: it is what the newest revision has.
    Unchanged {
        /// The render that showed it.
        draft: Box<Draft>,
        /// False if the output differs, but the release is not to follow the cluster there.
        is_identical: bool,
    },
    /// A new revision.
    Plan(Box<Plan>),
}

impl<P: Press> Planner<'_, P> {
    /// Renders the candidate and holds it against the cluster. `causes` are the answers known to have changed.
    pub async fn propose(
        &mut self,
        candidate: &Candidate,
        course: Course,
        causes: Vec<String>,
    ) -> Result<Proposal> {
        let inputs = &candidate.inputs.digest;
        let stored = Memo::load(self.release, self.status, inputs).await?;
        let memo = stored.unwrap_or_else(|| match &course {
            Course::Again(before) => Memo::new(inputs, before.memo.clone()),
            _ => Memo::new(inputs, None),
        });
        let plan = match course {
            Course::Rejected => return Ok(Proposal::Rejected),
            Course::Again(before) => return self.again(candidate, memo, &before, causes).await,
            Course::Adopt => self.adopt(candidate, memo).await?,
            Course::Anew => self.anew(candidate, memo, self.history.next_number(), None).await?,
        };
        self.check_namespace(&plan).await?;
        Ok(Proposal::Plan(Box::new(plan)))
    }

    /// An install or an upgrade. `recorded` are the objects of records that status does not vouch for.
    pub(super) async fn anew(
        &mut self,
        candidate: &Candidate,
        memo: Memo,
        number: u32,
        recorded: Option<Vec<status::Object>>,
    ) -> Result<Plan> {
        let revision = candidate.revision(number, next_action(self.history, &self.status.ledger));
        let draft = self.render(candidate, memo, &revision).await?;
        self.survey(candidate, revision, draft, recorded).await
    }

    async fn again(
        &mut self,
        candidate: &Candidate,
        memo: Memo,
        before: &Revision,
        mut causes: Vec<String>,
    ) -> Result<Proposal> {
        let (release, status) = (self.release, self.status);
        let action = next_action(self.history, &status.ledger);
        let mut revision = candidate.revision_like(self.history.next_number(), action, before);
        let mut draft = self.render(candidate, memo, &revision).await?;
        draft.record.version = before.number;
        let is_identical = digest([&candidate.salt, &draft.record.digest()]) == before.digest;
        if is_identical && self.brings_unapproved_crds(&draft, &revision.chart).await? {
            let plan = self.survey(candidate, revision, draft, None).await?;
            return Ok(Proposal::Plan(Box::new(plan)));
        }
        causes.extend(changed_answers(&status.asked, &release.catalog));
        causes.extend(status.plan.iter().flat_map(Plan::causes_in));
        let difference = Difference {
            follows: release.resource.follow_cluster(),
            asks: status.asked != Asked::default() || draft.asked != Asked::default(),
            has_cause: !causes.is_empty(),
            is_blind: draft.is_blind(&release.catalog),
        };
        if is_identical || !difference.is_followed() {
            return Ok(Proposal::Unchanged { draft: Box::new(draft), is_identical });
        }
        if causes.is_empty() {
            causes.push(unseen_change(&status.asked.lookups));
        }
        causes.sort();
        causes.dedup();
        revision.followed = risks::followed(before, status.plan.is_some(), Timestamp::now());
        let mut plan = self.survey(candidate, revision, draft, None).await?;
        (plan.causes, plan.memo_is_lost) = (causes, plan.draft.memo.replaces(before));
        Ok(Proposal::Plan(Box::new(plan)))
    }

    /// Whether a change of `crds` or `takeOwnership` alone would apply a CRD that nobody has approved.
    async fn brings_unapproved_crds(&self, draft: &Draft, chart: &status::Chart) -> Result<bool> {
        if self.release.resource.approval() != Approval::Manual {
            return Ok(false);
        }
        let changes =
            self.release.survey_crds(&draft.manifest.crds, chart, &self.status.crds, false).await?;
        Ok(changes.iter().any(|change| {
            matches!(change.verdict, Verdict::Apply(_)) && !change.is_tended(&self.status.crds)
        }))
    }

    pub(super) async fn render(
        &mut self,
        candidate: &Candidate,
        memo: Memo,
        revision: &Revision,
    ) -> Result<Draft> {
        let job = Job {
            inputs: candidate.inputs.clone(),
            revision: revision.rendered_revision,
            is_upgrade: revision.rendered_upgrade,
            memo,
            asked: self.status.asked.clone(),
            follow: None,
        };
        let (draft, traces) = self.press.render(self.release, job).await;
        traces.redact_with(self.redactor);
        draft
    }

    /// Holds a draft against the cluster.
    pub async fn survey(
        &self,
        candidate: &Candidate,
        revision: Revision,
        mut draft: Draft,
        recorded: Option<Vec<status::Object>>,
    ) -> Result<Plan> {
        draft.record.version = revision.number;
        let survey = self
            .release
            .survey(&draft, revision.action, &revision.chart, self.status, recorded.as_deref())
            .await?;
        Ok(Plan {
            revision,
            draft,
            survey,
            salt: candidate.salt.clone(),
            recorded: recorded.unwrap_or_default(),
            causes: Vec::new(),
            memo_is_lost: false,
            only_rewrites: false,
        })
    }

    async fn check_namespace(&self, plan: &Plan) -> Result<()> {
        let resource = &self.release.resource;
        let is_known =
            resource.target_namespace() == self.release.home() || plan.revision.number > 1;
        if is_known || resource.create_namespace() {
            return Ok(());
        }
        match self.release.read(&kinds::NAMESPACE.target("", resource.target_namespace())).await {
            Ok(None) => Err(Error::MissingNamespace(resource.target_namespace().into())),
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(()),
        }
    }
}

/// What is known when the same inputs give another output than before.
#[derive(Clone, Copy, Debug)]
struct Difference {
    follows: bool,
    /// Whether the chart asks the cluster anything. If not, a new renderer made the difference.
    asks: bool,
    /// Whether an answer is known to have changed.
    has_cause: bool,
    /// Whether the chart read the list of APIs while part of that is unknown.
    is_blind: bool,
}

impl Difference {
    fn is_followed(self) -> bool {
        self.follows && self.asks && (self.has_cause || !self.is_blind)
    }
}

/// The cause of a difference that no watch saw coming, as after a restart. Status keeps no answers to lookups.
fn unseen_change(lookups: &[String]) -> String {
    match lookups {
        [] => "an answer of the cluster changed".into(),
        [only] => format!("{only} changed"),
        _ => format!("one of {} changed", lookups.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_followed_only_if_the_cluster_can_have_made_it() {
        let plain = Difference { follows: true, asks: true, has_cause: false, is_blind: false };
        let cases = [
            (plain, true),
            (Difference { follows: false, has_cause: true, ..plain }, false),
            (Difference { asks: false, ..plain }, false),
            (Difference { is_blind: true, ..plain }, false),
            (Difference { is_blind: true, has_cause: true, ..plain }, true),
        ];
        for (difference, expected) in cases {
            assert_eq!(difference.is_followed(), expected, "{difference:?}");
        }
    }
}
