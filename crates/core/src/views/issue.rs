//! One issue as the forge has it: its bill by attempt and model, and its pull request with its checks.

use jiff::Timestamp;
use rules::board::attempts::{NumberedClaim, numbered_claims};
use rules::gate::{acts_in, ci};
use rules::issue_state::{Doubt, IssueState};
use rules::lease::discussion::Discussion;
use rules::lease::election::Lease;
use rules::lease::models;
use rules::look::Motion;
use rules::model::{
    Action, Comment, Issue, IssueKind, IssueNumber, LeaseState, Login, Marker, MergeRecord, Nonce, Opinion, Outcome,
    PullNumber, ShownBill,
};
use rules::pick::skip::Skip;
use rules::proof::evidence::{Answer, for_head, is_collected};
use rules::proof::wording;
use rules::report::last_pull;
use rules::settings::{Site, WorkerKind};
use rules::text;
use serde::Serialize;

use super::state::StateReader;
use crate::error::{Code, Error, Result, Tolerate};
use crate::lookup::{Lookup, read_discussion};

const MOST_CHECKS: usize = 200;

/// What the board shows of an opened issue.
#[derive(Clone, Serialize)]
pub struct IssueView {
    pub title: String,
    pub url: String,
    pub is_open: bool,
    /// Its state, where the board has no card for it, or one that was judged from the list alone.
    #[serde(skip)]
    pub own_state: Option<IssueState>,
    /// What it has cost in all time.
    #[serde(flatten)]
    pub used: ShownBill,
    /// Its claims, oldest first.
    pub claims: Vec<ClaimLine>,
    pub pull_request: Option<PullView>,
}

/// One claim in an issue's bill.
#[derive(Clone, Serialize)]
pub struct ClaimLine {
    pub attempt: u32,
    pub holder: Login,
    pub started_at: Timestamp,
    pub ending: ClaimEnding,
    #[serde(flatten)]
    pub used: ShownBill,
    pub models: Vec<ModelLine>,
}

/// How a claim has ended, in the board's words.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum ClaimEnding {
    #[serde(rename = "at work")]
    AtWork,
    #[serde(rename = "its runner stopped")]
    Abandoned,
    #[serde(rename = "ran out")]
    RanOut,
    #[serde(rename = "failed")]
    Failed,
    #[serde(rename = "paused")]
    Paused,
    #[serde(rename = "handed off")]
    HandedOff,
    #[serde(rename = "stopped by a person")]
    Stopped,
    #[serde(rename = "lost to another worker")]
    Beaten,
}

/// What one model has used under a claim.
#[derive(Clone, Serialize)]
pub struct ModelLine {
    pub model: String,
    #[serde(flatten)]
    pub used: ShownBill,
}

/// What the board shows of an issue's pull request.
#[derive(Clone, Serialize)]
pub struct PullView {
    pub number: PullNumber,
    pub url: String,
    pub state: PullStage,
    /// Its checks, unless the token may not read them.
    pub checks: Option<Vec<CheckLine>>,
    /// The people whose approval stands.
    pub approved_by: Vec<Login>,
    pub merge: Option<MergeRecord>,
    /// The three answers for its head, or none if that has no evidence.
    pub evidence: Vec<EvidenceLine>,
}

/// One question of the evidence.
#[derive(Clone, Serialize)]
pub struct EvidenceLine {
    pub question: &'static str,
    pub answer: Answer,
    pub words: &'static str,
}

/// Whether a pull request is open, merged, or closed without a merge.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PullStage {
    Open,
    Merged,
    Closed,
}

/// One check of a pull request, with its result.
#[derive(Clone, Serialize)]
pub struct CheckLine {
    pub name: String,
    pub outcome: Outcome,
}

impl IssueView {
    /// Reads the issue. `on_card` is the state that the board shows for it, if it has a card.
    pub async fn read(reader: StateReader<'_>, number: IssueNumber, on_card: Option<&IssueState>) -> Result<Self> {
        let lookup = reader.lookup;
        let site = &reader.settings.site;
        let key = lookup.key(number);
        let refusal = |problem| Error::new(Code::NotFound, problem).hint("Choose an issue on the board.");
        let issue = match lookup.forge.issue(&key).await.tolerate(&[Code::NotFound, Code::Gone])? {
            None => return Err(refusal(format!("{} has no issue {number}", key.repo))),
            Some(issue) if issue.is_pull_request() => return Err(refusal(format!("{key} is a pull request"))),
            Some(issue) => issue,
        };
        let discussion = read_discussion(lookup.forge, &key).await?.as_last_worker();
        let claims: Vec<_> = numbered_claims(&discussion.leases.all)
            .iter()
            .map(|one| claim_line(one, &discussion, &reader.local.abandoned))
            .collect();
        let markers: Vec<_> = discussion.own_markers().map(|(_, marker)| marker).collect();
        // No marker names the pull request on which Copilot is working.
        let pull_request = match on_card.and_then(IssueState::pull).or(last_pull(&markers)) {
            Some(pull) => PullView::read(lookup, site, pull, &discussion.me).await?,
            None => None,
        };
        let used = ShownBill {
            bill: claims.iter().map(|claim| claim.used.bill).sum(),
            has_unbilled_work: issue.is_with_copilot() || claims.iter().any(|claim| claim.used.has_unbilled_work),
        };
        Ok(Self {
            title: text::title(&issue.title),
            url: site.link_to(&key),
            is_open: issue.is_open,
            own_state: read_own_state(reader, &issue, on_card).await?,
            used,
            claims,
            pull_request,
        })
    }

    /// Whether the view can change with no sign in the forge's lists.
    pub fn motion(&self) -> Motion {
        let is_unsettled = |checks: &Vec<CheckLine>| {
            checks.is_empty()
                || checks.iter().any(|check| check.outcome != Outcome::Passed && check.outcome != Outcome::Skipped)
        };
        match &self.pull_request {
            Some(pull) if pull.state == PullStage::Open && pull.checks.as_ref().is_some_and(is_unsettled) => {
                Motion::Moving
            }
            _ => Motion::moving_if(self.claims.iter().any(|claim| claim.ending == ClaimEnding::AtWork)),
        }
    }
}

/// Reads the issue's state, unless its card has one that a close read would not change.
async fn read_own_state(
    reader: StateReader<'_>,
    issue: &Issue,
    on_card: Option<&IssueState>,
) -> Result<Option<IssueState>> {
    let queue = reader.lookup.queue;
    let is_copilots = queue.worker == WorkerKind::Copilot;
    Ok(match on_card {
        None if !issue.is_open => Some(IssueState::Closed),
        None if is_copilots && !issue.has_all_labels(&queue.filter.labels) => Some(IssueState::Skipped(Skip::Filtered)),
        None | Some(IssueState::Ready | IssueState::Skipped(_) | IssueState::Unknown(Doubt::ClaimNotRead))
            if !is_copilots =>
        {
            Some(reader.with_blocker(issue, reader.read(issue).await?.state).await)
        }
        _ => None,
    })
}

/// The handoff that has ended the claim: the first after its comment, unless another claim came between.
fn handoff_after(lease: &Lease, discussion: &Discussion) -> Option<Marker> {
    let later = discussion
        .comments
        .iter()
        .filter(|comment| comment.id > lease.comment && comment.author() == Some(&lease.author));
    let next =
        later.filter_map(Comment::marker).find(|marker| matches!(marker, Marker::Handoff { .. } | Marker::Claim(_)));
    next.filter(|marker| matches!(marker, Marker::Handoff { .. }))
}

/// Builds the row for one claim: how it ended, and what each model cost.
fn claim_line(one: &NumberedClaim<'_>, discussion: &Discussion, abandoned: &[Nonce]) -> ClaimLine {
    let marker = &one.lease.marker;
    let ending = match marker.state {
        _ if one.failures > 0 => ClaimEnding::Failed,
        LeaseState::Held if abandoned.contains(&marker.nonce) => ClaimEnding::Abandoned,
        LeaseState::Held if one.lease.blocks(discussion.leases.now) => ClaimEnding::AtWork,
        LeaseState::Held => ClaimEnding::RanOut,
        LeaseState::Released => match handoff_after(one.lease, discussion) {
            Some(Marker::Handoff { out_of_attempts: true, .. }) => ClaimEnding::Failed,
            Some(Marker::Handoff { action: Action::Block, .. }) => ClaimEnding::Paused,
            _ => ClaimEnding::HandedOff,
        },
        LeaseState::Stopped | LeaseState::Lost => ClaimEnding::Stopped,
        LeaseState::Beaten => ClaimEnding::Beaten,
    };
    let bill = marker.used.unwrap_or_default();
    let mut lines = Vec::new();
    for part in models::split(bill, &marker.models) {
        lines.push(ModelLine { model: part.model, used: ShownBill { bill: part.bill, has_unbilled_work: false } });
    }
    ClaimLine {
        attempt: one.attempt,
        holder: one.lease.author.clone(),
        started_at: one.lease.created_at,
        ending,
        used: ShownBill { bill, has_unbilled_work: marker.used.is_none() },
        models: lines,
    }
}

impl PullView {
    /// Reads the pull request, unless it is gone or the token may not see it. `worker` has last claimed its issue.
    async fn read(lookup: Lookup<'_>, site: &Site, number: PullNumber, worker: &Login) -> Result<Option<Self>> {
        const HIDDEN: [Code; 3] = [Code::NotFound, Code::Gone, Code::Forbidden];
        let key = lookup.pull_key(number);
        let Some(pull) = lookup.forge.pull_as_issue(&key).await.tolerate(&HIDDEN)? else { return Ok(None) };
        let state = match pull.kind {
            IssueKind::Issue => return Ok(None),
            IssueKind::PullRequest { is_merged: true } => PullStage::Merged,
            _ if pull.is_open => PullStage::Open,
            _ => PullStage::Closed,
        };
        let status = lookup.forge.pull_status(&key).await.tolerate(&HIDDEN)?;
        let mut reports = None;
        if let Some(status) = &status {
            reports = lookup.forge.reports(&key.repo, status).await.tolerate(&HIDDEN)?;
        }
        let reports = reports.filter(|reports| ci::summary(reports) != ci::Ci::Unreadable);
        let approvals =
            status.iter().flat_map(|status| &status.reviews).filter(|review| review.opinion == Opinion::Approved);
        let approved_by = approvals.filter_map(|review| Some(review.author.as_ref()?.login.clone())).collect();
        let mut merge = None;
        if state == PullStage::Merged {
            merge = lookup.forge.merge_record(&key).await.tolerate(&HIDDEN)?.flatten();
        }
        let mut checks = None;
        if let Some(reports) = reports {
            let line = |check: rules::model::CheckResult| CheckLine {
                name: text::line(&check.name, 200),
                outcome: check.outcome,
            };
            checks = Some(ci::results(&reports).into_iter().take(MOST_CHECKS).map(line).collect());
        }
        let mut evidence = Vec::new();
        if let Some(status) = status.filter(|_| lookup.queue.worker == WorkerKind::Runner && is_collected(lookup.queue))
        {
            let acts = acts_in(&lookup.forge.timeline(&key.among_issues()).await?, worker);
            let answers = for_head(&acts, &status.head, lookup.queue).into_iter().flat_map(|(_, it)| it.answers());
            evidence.extend(answers.map(|(question, answer)| EvidenceLine {
                question,
                answer,
                words: wording::answer(answer),
            }));
        }
        Ok(Some(Self { number, url: site.link_to(&key.among_issues()), state, checks, approved_by, merge, evidence }))
    }
}
