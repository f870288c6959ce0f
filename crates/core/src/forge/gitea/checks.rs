//! A commit's CI, which on Gitea is all statuses, and what a branch's protection asks of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use regex_lite::Regex;
use rules::gate::ci::{Cancellation, counting_outcome};
use rules::model::{CheckFailure, CheckResult, CommitSha, Outcome, PullStatus, Repo, Reports};
use serde::Deserialize;

use super::Gitea;
use super::logs::log_id_in;
use crate::error::Result;
use crate::forge::http::encoded;
use crate::forge::or_default;

#[derive(Deserialize)]
struct Status {
    /// A later one on the same commit has a higher id.
    id: u64,
    context: String,
    status: String,
    #[serde(default, deserialize_with = "or_default")]
    description: String,
    #[serde(default, deserialize_with = "or_default")]
    target_url: String,
}

impl Status {
    /// Actions post a cancelled job as a failure. Up to Gitea 1.24, and on Forgejo, they post a skipped one as a
    /// success. Only the description tells, and it is never translated.
    fn outcome(&self) -> Outcome {
        match (self.status.as_str(), self.description.as_str()) {
            ("skipped", _) | ("success", "Has been skipped") => Outcome::Skipped,
            ("success", _) => Outcome::Passed,
            ("failure", "Has been cancelled") => Outcome::Cancelled,
            ("failure" | "error", _) => Outcome::Failed,
            _ => Outcome::Unfinished,
        }
    }
}

#[derive(Deserialize)]
pub struct BranchRules {
    pub required_approvals: usize,
    enable_status_check: bool,
    /// Globs.
    #[serde(default, deserialize_with = "or_default")]
    status_check_contexts: Vec<String>,
}

impl Gitea<'_> {
    /// The rules themselves need an admin to read, but the branch shows these.
    pub(super) async fn branch_rules(&self, repo: &Repo, branch: &str) -> Result<BranchRules> {
        self.get(self.repo_url(repo, &format!("/branches/{}", encoded(branch)))).await
    }

    /// From every status that was ever posted. The combined status sums up one page alone, and an entry can change
    /// pages between two requests.
    pub(super) async fn read_reports(&self, repo: &Repo, pull: &PullStatus) -> Result<Reports> {
        let rules = self.branch_rules(repo, &pull.base_branch).await?;
        let mut reports = self.read_commit_reports(repo, &pull.head).await?;
        if rules.enable_status_check {
            reports.required = unmet(rules.status_check_contexts, reports.statuses.as_deref().unwrap_or_default());
        }
        Ok(reports)
    }

    pub(super) async fn read_commit_reports(&self, repo: &Repo, commit: &CommitSha) -> Result<Reports> {
        let statuses = Some(latest_of_each_name(self.statuses(repo, commit).await?));
        Ok(Reports {
            checks: Some(Vec::new()),
            jobs: Vec::new(),
            runs: Some(Vec::new()),
            required: Vec::new(),
            statuses,
        })
    }

    pub(super) async fn read_failures(&self, repo: &Repo, commit: &CommitSha) -> Result<Vec<CheckFailure>> {
        let mut statuses = self.statuses(repo, commit).await?;
        statuses.retain(|status| status.outcome() == Outcome::Failed);
        statuses.sort_by_key(|status| Reverse(status.id));
        let failure = |status: Status| CheckFailure {
            log: log_id_in(&status.target_url),
            name: status.context,
            description: status.description,
            ..CheckFailure::default()
        };
        Ok(statuses.into_iter().map(failure).collect())
    }

    async fn statuses(&self, repo: &Repo, commit: &CommitSha) -> Result<Vec<Status>> {
        let path = format!("/commits/{}/statuses?sort=highestindex", encoded(commit.as_str()));
        self.all_pages(self.repo_url(repo, &path)).await
    }
}

fn latest_of_each_name(mut statuses: Vec<Status>) -> Vec<CheckResult> {
    statuses.sort_by_key(|status| status.id);
    let mut histories: BTreeMap<String, Vec<Outcome>> = BTreeMap::new();
    for status in statuses {
        let outcome = status.outcome();
        histories.entry(status.context).or_default().push(outcome);
    }
    histories.into_iter().map(|(name, history)| CheckResult { name, outcome: standing(&history) }).collect()
}

/// The outcome that counts for a check. Gitea keeps a status for the start of each run too, which only the newest
/// needs.
fn standing(oldest_first: &[Outcome]) -> Outcome {
    if oldest_first.last() == Some(&Outcome::Unfinished) {
        return Outcome::Unfinished;
    }
    let ended = oldest_first.iter().copied().filter(|outcome| *outcome != Outcome::Unfinished);
    counting_outcome(ended, Cancellation::ReplacesPass)
}

/// The globs that no status fits. One with more than `*` and `?` in it is left for Gitea to hold at the merge.
fn unmet(mut globs: Vec<String>, statuses: &[CheckResult]) -> Vec<String> {
    globs.retain(|glob| {
        let pattern = regex_lite::escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
        let is_plain = !glob.contains(['[', '{', '\\']);
        match Regex::new(&format!("^{pattern}$")) {
            Ok(pattern) if is_plain => !statuses.iter().any(|status| pattern.is_match(&status.name)),
            _ => false,
        }
    });
    globs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn posted(words: &[&str]) -> Vec<CheckResult> {
        let status = |(words, id): (&&str, u64)| {
            let (status, description) = words.split_once(": ").unwrap_or((words, ""));
            let status = json!({"id": id, "context": "ci / test (push)", "status": status, "description": description});
            serde_json::from_value(status).unwrap()
        };
        latest_of_each_name(words.iter().zip(1..).map(status).collect())
    }

    #[test]
    fn only_a_success_passes_and_a_skip_hides_no_failure() {
        for (words, expected) in [
            (&["failure", "pending", "success"][..], Outcome::Passed),
            (&["success", "pending"], Outcome::Unfinished),
            (&["warning"], Outcome::Unfinished),
            (&["passed"], Outcome::Unfinished),
            (&["pending", "skipped"], Outcome::Skipped),
            (&["failure", "skipped"], Outcome::Failed),
            (&["failure", "pending", "skipped"], Outcome::Failed),
            (&["pending", "success: Has been skipped"], Outcome::Skipped),
            (&["failure", "success: Has been skipped"], Outcome::Failed),
            (&["success", "failure: Has been cancelled", "skipped"], Outcome::Cancelled),
            (&["failure", "failure: Has been cancelled"], Outcome::Failed),
            (&["failure: Has been cancelled", "pending", "success"], Outcome::Passed),
        ] {
            assert_eq!(posted(words)[0].outcome, expected, "{words:?}");
        }
    }

    #[test]
    fn a_required_glob_is_unmet_until_some_status_fits_it() {
        let globs = ["ci / *", "ci / test (pus?)", "ci", "lint*", "{a,b}"].map(String::from).to_vec();
        assert_eq!(unmet(globs, &posted(&["success"])), ["ci", "lint*"]);
    }
}
