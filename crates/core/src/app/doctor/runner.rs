//! Whether this machine can take a runner's queue from an issue to a merge.

use jiff::SignedDuration;
use rules::lease::discussion::claim_authors;
use rules::model::{CiAccess, ListedComment, Login, Marker};
use rules::runner::repo_rules::{Finding, Trials, Weight};
use rules::settings::{Queue, Reviewer};

use super::{Report, Status};
use crate::engine::RELEASE;
use crate::error::Result;
use crate::lookup::Lookup;
use crate::lookup::bills::workers_markers;
use crate::workers::runner::{RulesCheck, origin_of};
use crate::workshop::{self, Origin, Refs, ThisMachine};

/// How far back to look for claims by older releases.
const OLDER_CLAIMS_SINCE: SignedDuration = SignedDuration::from_hours(3 * 24);

impl Report {
    /// `None` after a failure.
    pub(super) async fn runner(&mut self, lookup: Lookup<'_>, me: &Login) -> Option<()> {
        let Lookup { env, forge, queue } = lookup;
        let name = &queue.name;
        let workshop = self.require("runner", workshop::of_this_machine(env))?;
        let confinement = workshop.confinement(&queue.runner).await;
        let confinement = self.require("sandbox", confinement)?;
        self.sandbox(queue, &confinement);
        self.require("runner", workshop.check_programs(queue).await)?;
        self.require("runner", workshop.check_disk())?;
        self.require("runner", forge.check_may_open_pulls(&queue.repo).await)?;
        let origin = self.require("runner", origin_of(lookup).await)?;
        let ci = self.require("runner", forge.ci_access(&queue.repo, &origin.base).await)?;
        let gaps = self.require("runner", workshop.examine(origin.clone()).await)?;
        self.pass("runner", format!("{name}: its programs are there, and git can fetch and push"));
        for gap in gaps {
            self.warn("runner", format!("{name}: {}", gap.problem), gap.fix);
        }
        let findings = self.require("rules", Box::pin(rules_not_met(lookup, &*workshop, origin)).await)?;
        if findings.is_empty() {
            self.pass("rules", format!("{name}: the runner meets the repository's rules"));
        }
        for Finding { weight, problem, fix } in findings {
            let status = if weight == Weight::Stops { Status::Failed } else { Status::Warning };
            self.add("rules", status, format!("{name}: {problem}"), Some(fix));
        }
        if ci == CiAccess::TooLittle {
            let fix = "Give the token read access to Actions and Commit statuses.";
            self.warn("runner", format!("{name}: CI cannot be read, so the runner merges nothing"), fix);
        }
        if ci == CiAccess::WorkflowsAndStatuses {
            let detail = format!("{name}: the token cannot read check runs, so CI is judged by workflow runs");
            self.warn("runner", detail, "If other apps report checks, use a classic token with the scope `repo`.");
        }
        if queue.gate.require_ci {
            self.pass(
                "merging",
                format!("{name}: CI must pass first. If the repository has none, set require_ci to false"),
            );
        }
        if queue.runner.verify_command.is_empty() {
            let fix = "Set verify_command to what runs the tests.";
            self.warn("runner", format!("{name}: nothing is verified before a pull request is opened"), fix);
        }
        self.pass("merging", format!("{name}: {}", who_merges(queue, me)));
        let claims =
            self.require("runner", workers_markers(forge, &queue.repo, env.now() - OLDER_CLAIMS_SINCE).await)?;
        if let Some(older) =
            claims.iter().filter(|listed| is_older_claim(listed)).max_by_key(|listed| listed.comment.id)
        {
            let when = older.comment.created_at.strftime("%Y-%m-%d %H:%M UTC");
            let detail = format!("{name}: a release before {RELEASE} claimed {} on {when}", older.issue);
            let fix =
                "Upgrade every machine that shares the queue. An older runner can merge past comments and commands.";
            self.warn("runner", detail, fix);
        }
        self.unlisted_apps(lookup).await?;
        let rests = crate::app::runner::status(env).ok()?.status.rests;
        for resting in rests.iter().filter(|resting| resting.queue == *name) {
            let detail = format!("{name} was resting at the last look: {}", resting.rest.fault.reason);
            let fix = match resting.rest.resets_at {
                Some(_) => {
                    "Wait, or set fallback_agent. If you have raised the limit, `hermes issues run N` tries at once."
                }
                None => "A runner tries again by itself, and at once when it is started.",
            };
            self.warn("runner", detail, fix);
        }
        Some(())
    }

    /// Two workers that do not count each other's claims can work on one issue.
    async fn unlisted_apps(&mut self, Lookup { env, forge, queue }: Lookup<'_>) -> Option<()> {
        let listed = self.require("runner", forge.markers_since(&queue.repo, env.now() - OLDER_CLAIMS_SINCE).await)?;
        let comments: Vec<_> = listed.into_iter().map(|listed| listed.comment).collect();
        for app in claim_authors(&comments).into_iter().filter(|author| author.is_of_app()) {
            if !self.require("runner", forge.may_claim(&queue.repo, app).await)? {
                let detail = format!("{}: {app} claims issues here, and this machine ignores those claims", queue.name);
                self.warn("runner", detail, "If it is your App, add it to the setting worker_logins.");
            }
        }
        Some(())
    }
}

async fn rules_not_met(lookup: Lookup<'_>, machine: &dyn ThisMachine, origin: Origin) -> Result<Vec<Finding>> {
    let check = RulesCheck::begin(lookup, &origin.base, &origin.author).await?;
    let mut trials = Trials::default();
    if check.needs_trials()? {
        let sample = machine.sample(origin.clone()).await?;
        trials = check.run_trials(&*sample.mirror, &Refs::default(), &sample.commits[0]).await?;
    }
    Ok(check.findings(&trials))
}

/// Whether it is a claim that names an older release, or none.
fn is_older_claim(listed: &ListedComment) -> bool {
    let numbers = |version: &str| version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
    let Some(Marker::Claim(claim)) = listed.comment.marker() else { return false };
    claim.release.is_none_or(|release| numbers(&release) < numbers(RELEASE))
}

pub(crate) fn who_merges(queue: &Queue, me: &Login) -> String {
    match queue.gate.review {
        Reviewer::Human => format!(
            "the runner merges what a person approves. {me} opens the pull requests and cannot approve its own, so if \
             that is you, comment `/hermes merge`"
        ),
        Reviewer::Agent => "the runner merges what its reviewing agent approves".into(),
        Reviewer::Auto if !rules::proof::evidence::is_collected(queue) => {
            "the runner merges what a person approves: `review: auto` needs a `verify_command` and `test_paths`".into()
        }
        Reviewer::Auto => "the runner merges what is small and proven, and asks a person for the rest".into(),
        Reviewer::None => "the runner merges with no review".into(),
    }
}
