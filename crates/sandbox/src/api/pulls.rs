//! REST: checks, rules, diffs and merging.

use serde_json::{Value, json};

use super::{Answer, Call, Response};
use crate::git::{Conflict, MergeMethod};
use crate::pulls::{ACTIONS, Check, Pull};
use crate::world::{World, is_fine_grained};

/// Unless it is asked for all, GitHub lists only the newest check of a name in each suite.
fn filtered(call: &Call<'_>, checks: &[Check]) -> Vec<Check> {
    let wants_all = call.request.parameter("filter").as_deref() == Some("all");
    let is_replaced = |check: &Check| {
        checks.iter().any(|later| later.id > check.id && later.suite == check.suite && later.name == check.name)
    };
    checks.iter().filter(|check| wants_all || !is_replaced(check)).cloned().collect()
}

impl World {
    fn rerun_failed_jobs(&mut self, id: &str) -> Answer {
        let first_id = self.next_id();
        let is_it = |run: &crate::Run| run.id.to_string() == id;
        let ci = self.repo().ci.values_mut().find(|ci| ci.runs.iter().any(is_it)).ok_or_else(Response::not_found)?;
        let run = ci.runs.iter_mut().find(|run| is_it(run)).expect("it was just found");
        if run.conclusion.take().is_none() {
            return Err(Response::error(403, "This workflow is already running"));
        }
        run.attempt += 1;
        let failed = ci.checks.iter().filter(|job| job.suite == run.id && job.conclusion.as_deref() == Some("failure"));
        let again: Vec<_> = failed.map(|job| crate::Check { id: first_id, conclusion: None, ..job.clone() }).collect();
        ci.checks.extend(again);
        Ok(Response::json(201, json!({})))
    }

    fn written_review(&self, id: &str) -> Result<&crate::pulls::WrittenReview, Response> {
        let pulls = self.repos[self.current].issues.values().filter_map(|issue| issue.pull.as_ref());
        let found = pulls.flat_map(|pull| &pull.written_reviews).find(|review| review.id.to_string() == id);
        found.ok_or_else(Response::not_found)
    }

    pub(super) fn pulls_api(&mut self, call: &Call<'_>) -> Answer {
        let repo = &self.repos[self.current];
        let ci = |sha: &str| repo.ci.get(sha).cloned().unwrap_or_default();
        match (call.request.method.as_str(), call.route) {
            ("GET", ["commits", sha, "check-runs"]) => {
                self.need("checks")?;
                if repo.private && is_fine_grained(call.request.token()) {
                    return Err(Response::error(403, "Resource not accessible by personal access token"));
                }
                let checks = filtered(call, &ci(sha).checks);
                self.page(
                    call,
                    checks.iter().map(|check| self.check_json(sha, check)),
                    |page| json!({"total_count": checks.len(), "check_runs": page}),
                )
            }
            ("GET", ["commits", sha, "status"]) => {
                self.need("statuses")?;
                let statuses = ci(sha).statuses;
                self.page(call, statuses.iter(), |page| self.status_json(sha, &statuses, &page))
            }
            ("GET", ["actions", "runs"]) => {
                self.need("actions")?;
                let sha = call.request.parameter("head_sha").unwrap_or_default();
                let runs = ci(&sha).runs;
                self.page(
                    call,
                    runs.iter().rev().map(|run| self.run_json(&sha, run)),
                    |page| json!({"total_count": runs.len(), "workflow_runs": page}),
                )
            }
            ("GET", ["actions", "runs", id, "jobs"]) => {
                self.need("actions")?;
                let found = repo.ci.iter().find(|(_, ci)| ci.runs.iter().any(|run| run.id.to_string() == *id));
                let (sha, ci) = found.ok_or_else(Response::not_found)?;
                let mut jobs = filtered(call, &ci.checks);
                jobs.retain(|job| job.app == ACTIONS && job.suite.to_string() == *id);
                let shown = jobs.iter().map(|job| self.job_json(sha, job));
                self.page(call, shown, |page| json!({"total_count": jobs.len(), "jobs": page}))
            }
            ("POST", ["actions", "runs", id, "rerun-failed-jobs"]) => {
                self.need("reruns")?;
                self.rerun_failed_jobs(id)
            }
            ("GET", ["rules", "branches", branch @ ..]) => {
                let required: Vec<_> = repo.required_checks.iter().map(|name| json!({"context": name})).collect();
                let parameters =
                    json!({"required_status_checks": required, "strict_required_status_checks_policy": false});
                let rule =
                    (!required.is_empty()).then(|| json!({"type": "required_status_checks", "parameters": parameters}));
                let rule = rule.filter(|_| !branch.join("/").starts_with("agent/"));
                let covering = repo.rules.iter().filter(|(start, _)| branch.join("/").starts_with(start));
                let of_ruleset = covering.cloned().map(|(_, mut rule)| {
                    rule["ruleset_id"] = 1.into();
                    rule
                });
                self.page(call, rule.into_iter().chain(of_ruleset), Value::from)
            }
            ("GET", ["rulesets", _]) => {
                let bypass = if repo.is_ruleset_bypassed { "always" } else { "never" };
                let ruleset = json!({
                    "id": 1, "name": "Rules", "source": repo.name, "enforcement": "active", "current_user_can_bypass": bypass,
                });
                Ok(Response::json(200, ruleset))
            }
            ("GET", ["git", "commits", sha]) => {
                let person = json!({"name": "", "email": "", "date": self.stamp()});
                let reason = if repo.knows_signing_key { "valid" } else { "unknown_key" };
                let verification = json!({
                    "verified": repo.knows_signing_key, "reason": reason, "signature": null, "payload": null, "verified_at": null,
                });
                let commit = json!({
                    "sha": sha, "node_id": "", "url": self.origin, "html_url": self.origin, "author": person, "committer": person,
                    "message": "", "tree": {"sha": sha, "url": self.origin}, "parents": [], "verification": verification,
                });
                Ok(Response::json(200, commit))
            }
            ("GET", ["activity"]) => {
                let name = call.request.parameter("ref").unwrap_or_default();
                let pr = self.open_pull_from(name.trim_start_matches("refs/heads/"));
                Ok(Response::json(200, pr.map(|pr| self.last_push_json(pr)).into_iter().collect()))
            }
            ("GET", ["copilot", "cloud-agent", "configuration"]) => {
                Ok(Response::json(200, self.copilot_settings_json()))
            }
            ("GET", ["actions", "jobs", _, "logs"]) => {
                self.need("actions")?;
                Ok(Response::json(302, Value::Null).with("location", format!("{}/_logs", self.origin)))
            }
            ("GET", ["pulls"]) if call.request.parameter("head").is_none() => {
                self.need("pulls")?;
                let open = repo.issues.values().filter(|pr| pr.is_open() && pr.pull.is_some());
                self.page(call, open.map(|pr| self.listed_pull_json(pr.number)), Value::from)
            }
            ("GET", ["pulls"]) => {
                self.need("pulls")?;
                let head = call.request.parameter("head").unwrap_or_default();
                let open = self.open_pull_from(head.split_once(':').unwrap_or_default().1);
                Ok(Response::json(200, open.map(|pr| self.listed_pull_json(pr)).into_iter().collect()))
            }
            ("POST", ["pulls"]) => {
                self.need("pulls")?;
                let field = |name: &str| call.request.body[name].as_str().unwrap_or_default();
                if self.open_pull_from(field("head")).is_some() {
                    let problem = format!("A pull request already exists for acme:{}.", field("head"));
                    return Err(Response::invalid("head", "custom", &problem));
                }
                if repo.git.as_ref().is_some_and(|git| git.head_of(field("head")).is_none()) {
                    return Err(Response::invalid("head", "invalid", "The branch does not exist."));
                }
                let pr = self.propose_into(field("base"), call.user, field("head"), field("title"), field("body"));
                Ok(Response::json(201, self.pull_json(pr)))
            }
            ("GET", ["pulls", "comments", id]) => {
                Ok(Response::json(200, self.line_comment_json(self.written_review(id)?)))
            }
            ("GET", ["pulls", _, "reviews", id]) => Ok(Response::json(200, self.review_json(self.written_review(id)?))),
            (_, ["pulls", number, rest @ ..]) => {
                self.need("pulls")?;
                let found = number
                    .parse()
                    .ok()
                    .filter(|number| repo.issues.get(number).is_some_and(|issue| issue.pull.is_some()));
                self.pull_api(call, found.ok_or_else(Response::not_found)?, rest)
            }
            _ => Err(Response::not_found()),
        }
    }

    fn pull_api(&mut self, call: &Call<'_>, pr: u32, rest: &[&str]) -> Answer {
        let (pull, body) = (self.pull(pr).clone(), &call.request.body);
        match (call.request.method.as_str(), rest) {
            ("PATCH", []) => {
                if let Some(title) = body["title"].as_str() {
                    self.retitle(pr, call.user, title);
                }
                if let Some(text) = body["body"].as_str() {
                    self.edit_body(pr, text);
                }
                Ok(Response::json(200, self.pull_json(pr)))
            }
            ("POST", ["requested_reviewers"]) => {
                for login in body["reviewers"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                    if !self.can_write(login) {
                        return Err(Response::error(422, "Reviews may only be requested from collaborators."));
                    }
                    self.request_review(pr, call.user, login);
                }
                Ok(Response::json(201, self.listed_pull_json(pr)))
            }
            ("GET", ["reviews"]) => {
                self.page(call, pull.written_reviews.iter().map(|it| self.review_json(it)), Value::from)
            }
            ("GET", ["comments"]) => self.page(
                call,
                pull.written_reviews.iter().filter(|it| it.on_line.is_some()).map(|it| self.line_comment_json(it)),
                Value::from,
            ),
            ("GET", ["files"]) => self.page(
                call,
                pull.files.iter().map(|(name, patch)| self.file_json(name, patch.as_deref())),
                Value::from,
            ),
            ("PUT", ["update-branch"]) if body["expected_head_sha"] != pull.head() => {
                Err(Response::invalid("expected_head_sha", "custom", "expected head sha didn't match current head ref"))
            }
            ("PUT", ["update-branch"]) => {
                self.update_branch(pr, call.user)
                    .map_err(|Conflict| Response::error(422, "merge conflict between base and head"))?;
                self.start_ci(pr, true);
                Ok(Response::json(202, json!({"message": "Updating pull request branch.", "url": self.origin})))
            }
            ("PUT", ["merge"]) => match self.merge_state(pr) {
                _ if body["sha"].as_str().is_some_and(|sha| sha != pull.head()) || self.is_trailing(&pull) => {
                    Err(Response::error(409, "Head branch was modified. Review and try the merge again."))
                }
                _ if self.repo().has_merge_queue => {
                    Err(Response::error(405, "Changes must be made through the merge queue"))
                }
                _ if pull.draft => Err(Response::error(405, "Pull Request is still a draft")),
                state if state == "DIRTY" || !self.issue(pr).is_open() => {
                    Err(Response::error(405, "Pull Request is not mergeable"))
                }
                "BLOCKED" | "BEHIND" => Err(Response::error(405, "Repository rule violations found")),
                // GitHub merges over a failing check that is not required.
                _ => self.merge_as_asked(call, pr),
            },
            _ => Err(Response::not_found()),
        }
    }

    /// Whether the branch has a push that the pull request does not show yet.
    fn is_trailing(&self, pull: &Pull) -> bool {
        let tip = self.repos[self.current].git.as_ref().and_then(|git| git.head_of(&pull.branch));
        self.pulls_trail && tip.is_some_and(|tip| tip != pull.head())
    }

    fn merge_as_asked(&mut self, call: &Call<'_>, pr: u32) -> Answer {
        let (method, refusal) = match call.request.body["merge_method"].as_str() {
            Some("squash") => (MergeMethod::Squash, "Pull Request is not mergeable"),
            Some("rebase") => (MergeMethod::Rebase, "This branch can't be rebased"),
            _ => (MergeMethod::Merge, "Pull Request is not mergeable"),
        };
        let text = |field| call.request.body.get(field).and_then(Value::as_str);
        let message =
            text("commit_title").map(|title| format!("{title}\n\n{}", text("commit_message").unwrap_or_default()));
        self.merge_by(pr, call.user, method, message).map_err(|Conflict| Response::error(405, refusal))?;
        let sha = self.pull(pr).merge_commit.clone();
        Ok(Response::json(200, json!({"sha": sha, "merged": true, "message": "Pull Request successfully merged"})))
    }
}
