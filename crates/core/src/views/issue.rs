//! One issue as the forge has it: its bill by attempt and model, and its pull request with its checks.

use jiff::Timestamp;
use rules::board::attempts::{Try, tries};
use rules::gate::ci;
use rules::lease::discussion::Discussion;
use rules::lease::models;
use rules::look::Motion;
use rules::model::{IssueKind, IssueNumber, LeaseState, Login, Outcome, PullNumber, ShownBill};
use rules::report::last_pull;
use rules::settings::Site;
use rules::text;
use serde::Serialize;

use crate::error::{Code, Error, Result, Tolerate};
use crate::lookup::{Lookup, read_discussion};

const MOST_CHECKS: usize = 200;

#[derive(Clone, Serialize)]
pub struct IssueView {
    pub title: String,
    pub url: String,
    pub is_open: bool,
    /// Of all time.
    #[serde(flatten)]
    pub used: ShownBill,
    /// Oldest first.
    pub claims: Vec<ClaimLine>,
    pub pull_request: Option<PullView>,
}

#[derive(Clone, Serialize)]
pub struct ClaimLine {
    pub attempt: u32,
    pub holder: Login,
    pub started_at: Timestamp,
    pub ending: &'static str,
    #[serde(flatten)]
    pub used: ShownBill,
    pub models: Vec<ModelLine>,
}

#[derive(Clone, Serialize)]
pub struct ModelLine {
    pub model: String,
    #[serde(flatten)]
    pub used: ShownBill,
}

#[derive(Clone, Serialize)]
pub struct PullView {
    pub number: PullNumber,
    pub url: String,
    /// `open`, `merged` or `closed`.
    pub state: &'static str,
    /// `None` if the token may not read them.
    pub checks: Option<Vec<CheckLine>>,
}

#[derive(Clone, Serialize)]
pub struct CheckLine {
    pub name: String,
    pub outcome: Outcome,
}

impl IssueView {
    /// `known_pull` is for a pull request that no marker names, as while Copilot works.
    pub async fn read(
        lookup: Lookup<'_>,
        site: &Site,
        number: IssueNumber,
        known_pull: Option<PullNumber>,
    ) -> Result<Self> {
        let key = lookup.key(number);
        let refusal = |problem| Error::new(Code::NotFound, problem).hint("Choose an issue on the board.");
        let issue = match lookup.forge.issue(&key).await.tolerate(&[Code::NotFound, Code::Gone])? {
            None => return Err(refusal(format!("{} has no issue {number}", key.repo))),
            Some(issue) if issue.is_pull_request() => return Err(refusal(format!("{key} is a pull request"))),
            Some(issue) => issue,
        };
        let discussion = read_discussion(lookup.forge, &key).await?.as_last_worker();
        let claims: Vec<_> = tries(&discussion.leases.all).iter().map(|one| claim_line(one, &discussion)).collect();
        let markers: Vec<_> = discussion.own_markers().map(|(_, marker)| marker).collect();
        let pull_request = match known_pull.or(last_pull(&markers)) {
            Some(pull) => PullView::read(lookup, site, pull).await?,
            None => None,
        };
        let used = ShownBill {
            bill: claims.iter().map(|claim| claim.used.bill).sum(),
            has_unbilled_work: issue.is_with_copilot() || claims.iter().any(|claim| claim.used.has_unbilled_work),
        };
        let (title, url) = (text::title(&issue.title), site.link_to(&key));
        Ok(Self { title, url, is_open: issue.is_open, used, claims, pull_request })
    }

    pub fn motion(&self) -> Motion {
        let is_unsettled = |checks: &Vec<CheckLine>| {
            checks.is_empty()
                || checks.iter().any(|check| check.outcome != Outcome::Passed && check.outcome != Outcome::Skipped)
        };
        match &self.pull_request {
            Some(pull) if pull.state == "open" && pull.checks.as_ref().is_some_and(is_unsettled) => Motion::Moving,
            _ => Motion::moving_if(self.claims.iter().any(|claim| claim.ending == AT_WORK)),
        }
    }
}

const AT_WORK: &str = "at work";

fn claim_line(one: &Try<'_>, discussion: &Discussion) -> ClaimLine {
    let marker = &one.lease.marker;
    let ending = match marker.state {
        _ if one.failures > 0 => "failed",
        LeaseState::Held if one.lease.blocks(discussion.leases.now) => AT_WORK,
        LeaseState::Held => "ran out",
        LeaseState::Released => "handed off",
        LeaseState::Stopped | LeaseState::Lost => "stopped by a person",
        LeaseState::Beaten => "lost to another worker",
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
    /// `None` if it is gone, or the token may not see it.
    async fn read(lookup: Lookup<'_>, site: &Site, number: PullNumber) -> Result<Option<Self>> {
        const HIDDEN: [Code; 3] = [Code::NotFound, Code::Gone, Code::Forbidden];
        let key = lookup.pull_key(number);
        let Some(pull) = lookup.forge.pull_as_issue(&key).await.tolerate(&HIDDEN)? else { return Ok(None) };
        let state = match pull.kind {
            IssueKind::Issue => return Ok(None),
            IssueKind::PullRequest { is_merged: true } => "merged",
            _ if pull.is_open => "open",
            _ => "closed",
        };
        let reading = async { lookup.forge.reports(&key.repo, &lookup.forge.pull_status(&key).await?).await };
        let reports = reading.await.tolerate(&HIDDEN)?.filter(|reports| ci::summary(reports) != ci::Ci::Unreadable);
        let mut checks = None;
        if let Some(reports) = reports {
            let line = |check: rules::model::CheckResult| CheckLine {
                name: text::line(&check.name, 200),
                outcome: check.outcome,
            };
            checks = Some(ci::results(&reports).into_iter().take(MOST_CHECKS).map(line).collect());
        }
        Ok(Some(Self { number, url: site.link_to(&key.among_issues()), state, checks }))
    }
}
