//! The JSON of REST answers, with every field that GitHub's schema requires.

use serde_json::{Value, json};

use crate::pulls::{Check, MAIN, Run};
use crate::world::{COPILOT, Comment, Event, Issue, REVIEWER, World};

/// As in GitHub's recorded answers.
const COPILOT_ID: u64 = 198_982_749;
const REVIEWER_ID: u64 = 175_728_472;

const WEB: &str = "https://github.example";
const USER_URLS: &str = "avatar_url events_url followers_url following_url gists_url html_url organizations_url \
    received_events_url repos_url starred_url subscriptions_url url";
const REPOSITORY_URLS: &str = "\
    archive_url assignees_url blobs_url branches_url collaborators_url comments_url commits_url compare_url \
    contents_url contributors_url deployments_url downloads_url events_url forks_url git_commits_url git_refs_url \
    git_tags_url hooks_url html_url issue_comment_url issue_events_url issues_url keys_url labels_url languages_url \
    merges_url milestones_url notifications_url pulls_url releases_url stargazers_url statuses_url subscribers_url \
    subscription_url tags_url teams_url trees_url url clone_url git_url ssh_url svn_url";
const REPOSITORY_COUNTS: &str = "\
    forks forks_count stargazers_count watchers watchers_count size open_issues open_issues_count network_count \
    subscribers_count";

/// Names with spaces between them, and the value that each gets.
type Padding<'a> = &'a [(&'a str, &'a dyn Fn() -> Value)];

pub(super) fn is_bot(login: &str) -> bool {
    login == COPILOT || login.ends_with("[bot]")
}

impl World {
    /// Adds the fields that no client reads.
    fn padded(&self, mut object: Value, groups: Padding<'_>) -> Value {
        for (names, value) in groups.iter().filter(|_| !self.lean) {
            for name in names.split(' ') {
                if object.get(name).is_none() {
                    object[name] = value();
                }
            }
        }
        object
    }

    pub(super) fn user_json(&self, login: &str) -> Value {
        let (name, id) = match login {
            "" => return Value::Null,
            COPILOT => (COPILOT, COPILOT_ID),
            REVIEWER => (COPILOT, REVIEWER_ID),
            _ => (login, 1),
        };
        let user = json!({"login": name, "id": id, "type": if is_bot(login) { "Bot" } else { "User" }});
        self.padded(user, &[(USER_URLS, &url), ("node_id gravatar_id", &text), ("site_admin", &no)])
    }

    pub(super) fn writer_json(&self, login: &str) -> Value {
        let mut writer = self.user_json(login);
        writer["permissions"] = json!({"pull": true, "push": true, "admin": false});
        writer["role_name"] = "write".into();
        writer
    }

    pub(super) fn profile_json(&self, login: &str) -> Value {
        let counts = "public_repos public_gists followers following";
        self.padded(
            self.user_json(login),
            &[
                ("name company blog location email hireable bio", &null),
                (counts, &one),
                ("created_at updated_at", &time),
            ],
        )
    }

    pub(super) fn installation_json(&self, id: &str) -> Value {
        let installation = json!({
            "id": id.parse::<u64>().ok(), "repository_selection": "selected",
            "target_type": "User", "permissions": {}, "events": [],
        });
        let groups: Padding<'_> = &[
            ("app_id target_id", &one),
            ("app_slug", &text),
            ("access_tokens_url repositories_url html_url", &url),
            ("created_at updated_at", &time),
            ("account single_file_name suspended_by suspended_at", &null),
        ];
        self.padded(installation, groups)
    }

    pub(super) fn rate_limit_json(&self) -> Value {
        let used = self.quota_used().min(5000);
        let limit =
            json!({"limit": 5000, "remaining": 5000 - used, "used": used, "reset": self.now().as_second() + 3600});
        json!({"resources": {"core": limit, "search": limit}, "rate": limit})
    }

    pub(super) fn repository_json(&self) -> Value {
        let repo = &self.repos[self.current];
        let (owner, name) = repo.name.split_once('/').unwrap_or_default();
        let visibility = match (repo.internal, repo.private) {
            (true, _) => "internal",
            (false, true) => "private",
            (false, false) => "public",
        };
        let known = json!({
            "id": repo.id, "name": name, "full_name": repo.name, "owner": self.user_json(owner),
            "private": visibility != "public", "visibility": visibility, "has_issues": true, "default_branch": MAIN,
            "clone_url": format!("{}/{}.git", self.origin, repo.name),
        });
        let flags = "fork has_projects has_wiki has_pages has_discussions archived disabled";
        let nulls = "description homepage language mirror_url license";
        self.padded(
            known,
            &[
                (REPOSITORY_URLS, &url),
                (REPOSITORY_COUNTS, &one),
                (flags, &no),
                (nulls, &null),
                ("node_id", &text),
                ("created_at updated_at pushed_at", &time),
            ],
        )
    }

    fn web_url(&self, number: u32) -> String {
        format!("{WEB}/{}/issues/{number}", self.repos[self.current].name)
    }

    pub(super) fn labels_json(&self, issue: &Issue) -> Value {
        issue.labels.iter().map(|name| self.label_json(name)).collect()
    }

    pub(super) fn label_json(&self, name: &str) -> Value {
        let groups: Padding<'_> = &[
            ("id", &one),
            ("node_id color", &text),
            ("url", &url),
            ("description archived_at archived_by", &null),
            ("default", &no),
        ];
        self.padded(json!({"name": name}), groups)
    }

    pub(super) fn issue_json(&self, issue: &Issue) -> Value {
        let repo = &self.repos[self.current];
        let open = |numbers: &[u32]| numbers.iter().filter(|number| repo.issues[number].is_open()).count();
        let mut known = json!({
            "number": issue.number, "title": issue.title, "body": Some(&issue.body).filter(|body| !body.is_empty()),
            "state": if issue.is_open() { "open" } else { "closed" }, "user": self.user_json(&issue.author),
            "labels": self.labels_json(issue),
            "assignees": issue.assignees.iter().map(|login| self.user_json(login)).collect::<Value>(),
            "comments": issue.comments.len(), "locked": issue.locked, "html_url": self.web_url(issue.number),
            "repository_url": format!("{}/repos/{}", self.origin, repo.name), "created_at": issue.created_at,
            "updated_at": issue.updated_at, "closed_at": issue.closed_at,
        });
        // GitHub does not promise either summary.
        if !issue.blocked_by.is_empty() {
            known["issue_dependencies_summary"] = json!({
                "blocked_by": open(&issue.blocked_by), "total_blocked_by": issue.blocked_by.len(), "blocking": 0,
                "total_blocking": 0,
            });
        }
        if !issue.sub_issues.is_empty() {
            let (total, completed) = (issue.sub_issues.len(), issue.sub_issues.len() - open(&issue.sub_issues));
            known["sub_issues_summary"] =
                json!({"total": total, "completed": completed, "percent_completed": 100 * completed / total});
        }
        if let Some(pull) = &issue.pull {
            let merged_at = pull.merged.as_ref().and(issue.closed_at);
            known["pull_request"] =
                self.padded(json!({"merged_at": merged_at}), &[("url html_url diff_url patch_url", &url)]);
        }
        self.padded(
            known,
            &[
                ("url comments_url events_url labels_url", &url),
                ("id", &one),
                ("node_id", &text),
                ("assignee milestone", &null),
            ],
        )
    }

    /// The list's schema, unlike any other, wants each label to have a description.
    pub(super) fn listed_pull_json(&self, number: u32) -> Value {
        let mut pull = self.pull_json(number);
        pull["labels"].as_array_mut().into_iter().flatten().for_each(|label| label["description"] = "".into());
        pull
    }

    pub(super) fn pull_json(&self, number: u32) -> Value {
        let pr = &self.repos[self.current].issues[&number];
        let pull = pr.pull.as_ref().expect("asked of a pull request");
        let side = |branch: &str, sha: String| {
            let mut repo = self.repository_json();
            repo["has_downloads"] = true.into();
            if pull.from_fork && branch == pull.branch {
                repo["id"] = 1.into();
            }
            json!({"label": format!("acme:{branch}"), "ref": branch, "sha": sha, "user": repo["owner"], "repo": repo})
        };
        let link = || json!({"href": WEB});
        let links = "comments commits statuses html issue review_comments review_comment self";
        let known = json!({
            "number": number, "title": pr.title, "body": pr.body, "user": self.user_json(&pr.author),
            "state": if pr.is_open() { "open" } else { "closed" }, "html_url": self.web_url(number),
            "labels": self.labels_json(pr), "draft": pull.draft, "merged": pull.merged.is_some(),
            "head": side(&pull.branch, pull.head()), "base": side(&pull.base, "b".repeat(40)),
            "created_at": pr.created_at, "updated_at": pr.updated_at, "closed_at": pr.closed_at,
            "_links": self.padded(json!({}), &[(links, &link)]), "author_association": "CONTRIBUTOR",
        });
        let urls = "url diff_url patch_url issue_url commits_url review_comments_url review_comment_url comments_url \
            statuses_url";
        self.padded(
            known,
            &[
                (urls, &url),
                ("id additions deletions changed_files commits comments review_comments", &one),
                ("node_id mergeable_state", &text),
                ("assignee milestone merged_at merge_commit_sha merged_by mergeable auto_merge", &null),
                ("locked maintainer_can_modify", &no),
            ],
        )
    }

    pub(super) fn comment_json(&self, number: u32, comment: &Comment) -> Value {
        let known = json!({
            "id": comment.id, "user": self.user_json(&comment.author), "body": comment.body,
            "created_at": comment.created_at, "updated_at": comment.updated_at,
            "html_url": format!("{}#issuecomment-{}", self.web_url(number), comment.id),
            "issue_url": format!("{}/repos/{}/issues/{number}", self.api_url(), self.repos[self.current].name),
        });
        // As for a private member of an organisation: no client may rely on it.
        self.padded(known, &[("url", &url), ("node_id", &text), ("author_association", &|| "CONTRIBUTOR".into())])
    }

    pub(super) fn timeline_json(&self, issue: &Issue) -> Vec<Value> {
        let comments = issue.comments.iter().filter(|comment| comment.visible_at <= self.now()).map(|comment| {
            let mut entry = self.comment_json(issue.number, comment);
            (entry["event"], entry["actor"]) = ("commented".into(), entry["user"].clone());
            (comment.id, entry)
        });
        let mut entries: Vec<_> =
            issue.events.iter().map(|event| (event.id, self.event_json(event))).chain(comments).collect();
        entries.sort_by_key(|(id, _)| *id);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }

    fn event_json(&self, event: &Event) -> Value {
        let (kind, detail) = (event.kind.as_str(), &event.detail);
        if kind == "committed" {
            let person = || json!({"name": event.actor, "email": "noreply@github.example", "date": event.at});
            let unsigned = || {
                json!({
                    "verified": false, "reason": "unsigned", "signature": null, "payload": null, "verified_at": null,
                })
            };
            let tree = || json!({"sha": detail["sha"], "url": WEB});
            let groups: Padding<'_> = &[
                ("url html_url", &url),
                ("node_id", &text),
                ("author committer", &person),
                ("tree", &tree),
                ("parents", &none),
                ("verification", &unsigned),
            ];
            return self.padded(json!({"event": kind, "sha": detail["sha"], "message": detail["message"]}), groups);
        }
        let mut entry = json!({"event": kind, "actor": self.user_json(&event.actor), "created_at": event.at});
        if kind == "cross-referenced" {
            if let Some(source) = detail["source"].as_u64() {
                let source = &self.repos[self.current].issues[&(source as u32)];
                entry["source"] = json!({"type": "issue", "issue": self.issue_json(source)});
                return self.padded(entry, &[("updated_at", &|| json!(event.at))]);
            }
            return self
                .padded(entry, &[("updated_at", &|| json!(event.at)), ("source", &|| json!({"type": "issue"}))]);
        }
        entry["performed_via_github_app"] = detail["app"].as_str().map_or(Value::Null, |slug| self.app_json(slug));
        match kind {
            "labeled" | "unlabeled" => entry["label"] = json!({"name": detail["label"], "color": "ededed"}),
            "assigned" | "unassigned" => {
                entry["assignee"] = self.user_json(detail["assignee"].as_str().unwrap_or_default())
            }
            "renamed" => entry["rename"] = detail["rename"].clone(),
            "review_requested" => {
                entry["review_requester"] = entry["actor"].clone();
                if let Some(reviewer) = detail["reviewer"].as_str() {
                    entry["requested_reviewer"] = self.user_json(reviewer);
                }
            }
            _ => {}
        }
        self.padded(
            entry,
            &[("id", &|| event.id.into()), ("node_id", &text), ("url", &url), ("commit_id commit_url", &null)],
        )
    }

    pub(super) fn app_json(&self, slug: &str) -> Value {
        let groups: Padding<'_> = &[
            ("id", &one),
            ("node_id name description", &text),
            ("external_url html_url", &url),
            ("owner", &|| self.user_json("github")),
            ("created_at updated_at", &time),
            ("permissions", &|| json!({})),
            ("events", &none),
        ];
        self.padded(json!({"slug": slug}), groups)
    }

    pub(super) fn check_json(&self, sha: &str, check: &Check) -> Value {
        let known = json!({
            "id": check.id, "name": check.name, "head_sha": sha, "status": status(&check.conclusion),
            "conclusion": check.conclusion, "check_suite": {"id": check.suite}, "app": self.app_json(&check.app),
        });
        let said = self.repos[self.current].ci.get(sha).and_then(|ci| ci.outputs.get(&check.name));
        let [title, summary, details] = [0, 1, 2].map(|part| said.map(|said| &said[part]));
        let output = || json!({"title": title, "summary": summary, "text": details, "annotations_count": 0, "annotations_url": WEB});
        self.padded(
            known,
            &[
                ("url html_url details_url", &url),
                ("node_id", &text),
                ("started_at completed_at external_id", &null),
                ("output", &output),
                ("pull_requests", &none),
            ],
        )
    }

    pub(super) fn job_json(&self, sha: &str, check: &Check) -> Value {
        let known = json!({
            "id": check.id, "run_id": check.suite, "name": check.name, "head_sha": sha,
            "status": status(&check.conclusion), "conclusion": check.conclusion,
        });
        let nulls = "completed_at runner_id runner_name runner_group_id runner_group_name workflow_name head_branch";
        let groups: Padding<'_> = &[
            ("url html_url run_url check_run_url", &url),
            ("node_id", &text),
            ("created_at started_at", &time),
            (nulls, &null),
            ("labels", &none),
        ];
        self.padded(known, groups)
    }

    pub(super) fn run_json(&self, sha: &str, run: &Run) -> Value {
        let known = json!({
            "id": run.id, "name": format!("workflow {}", run.workflow), "workflow_id": run.workflow,
            "check_suite_id": run.id, "event": run.event, "head_sha": sha, "status": status(&run.conclusion),
            "conclusion": run.conclusion, "path": run.path, "run_attempt": run.attempt,
        });
        let urls = "url html_url jobs_url logs_url check_suite_url cancel_url rerun_url artifacts_url workflow_url";
        self.padded(
            known,
            &[
                (urls, &url),
                ("node_id head_branch display_title", &text),
                ("run_number", &one),
                ("created_at updated_at", &time),
                ("head_commit", &null),
                ("pull_requests", &none),
                ("repository head_repository", &|| self.repository_json()),
            ],
        )
    }

    /// With no status at all, GitHub says `pending`.
    pub(super) fn status_json(&self, sha: &str, all: &[(String, String)], page: &[&(String, String)]) -> Value {
        let any = |wanted: &[&str]| all.iter().any(|(_, state)| wanted.contains(&state.as_str()));
        let state = if any(&["failure", "error"]) {
            "failure"
        } else if all.is_empty() || any(&["pending"]) {
            "pending"
        } else {
            "success"
        };
        let one_status = |(context, state): &&(String, String)| {
            let groups: Padding<'_> = &[
                ("id", &one),
                ("node_id", &text),
                ("url", &url),
                ("target_url avatar_url", &null),
                ("created_at updated_at", &time),
            ];
            let description = self.repos[self.current].ci.get(sha).and_then(|ci| ci.descriptions.get(context));
            self.padded(json!({"context": context, "state": state, "description": description}), groups)
        };
        let known = json!({
            "state": state, "sha": sha, "total_count": all.len(),
            "statuses": page.iter().map(one_status).collect::<Value>(),
        });
        self.padded(known, &[("url commit_url", &url), ("repository", &|| self.repository_json())])
    }

    pub(super) fn review_json(&self, review: &crate::pulls::WrittenReview) -> Value {
        let verdict = if review.approves { "APPROVED" } else { "CHANGES_REQUESTED" };
        let known = json!({
            "id": review.id, "user": self.user_json(&review.author), "body": review.body,
            "state": if review.is_dismissed { "DISMISSED" } else { verdict }, "node_id": format!("PRR_{}", review.id),
            "submitted_at": review.at, "author_association": "CONTRIBUTOR",
            "_links": {"html": {"href": WEB}, "pull_request": {"href": WEB}},
        });
        self.padded(known, &[("commit_id", &text), ("html_url pull_request_url", &url)])
    }

    pub(super) fn line_comment_json(&self, review: &crate::pulls::WrittenReview) -> Value {
        let known = json!({
            "id": review.id, "pull_request_review_id": review.id, "user": self.user_json(&review.author),
            "body": review.on_line, "path": "a", "line": 1, "created_at": review.at, "updated_at": review.at,
            "author_association": "CONTRIBUTOR",
            "_links": {"self": {"href": WEB}, "html": {"href": WEB}, "pull_request": {"href": WEB}},
        });
        let texts = "node_id commit_id original_commit_id diff_hunk";
        self.padded(known, &[(texts, &text), ("url html_url pull_request_url", &url)])
    }

    pub(super) fn last_push_json(&self, number: u32) -> Value {
        let pr = &self.repos[self.current].issues[&number];
        let pull = pr.pull.as_ref().expect("asked of a pull request");
        json!({
            "id": 1, "node_id": "A", "before": "0".repeat(40), "after": pull.head(), "activity_type": "push",
            "ref": format!("refs/heads/{}", pull.branch), "timestamp": pull.pushed_at.unwrap_or(pr.created_at), "actor": null,
        })
    }

    /// The HTML of a text, as far as it shows uploaded images.
    pub(super) fn html_of(&self, body: &str) -> String {
        let shown = self.uploads.keys().filter(|uuid| body.contains(*uuid));
        shown.map(|uuid| format!(r#"<img src="{}/_images/1-{uuid}.png?a=b&amp;jwt=signed">"#, self.origin)).collect()
    }

    pub(super) fn file_json(&self, name: &str, patch: Option<&str>) -> Value {
        // GitHub counts the lines of a text file that is too large to show, and none of a binary one.
        let unshown_lines = if name.ends_with(".png") { 0 } else { 50_000 };
        let changes = patch.map_or(unshown_lines, |patch| patch.lines().count());
        let mut known = json!({"filename": name, "status": "modified", "changes": changes});
        if let Some(patch) = patch {
            known["patch"] = patch.into();
        }
        self.padded(known, &[("sha", &text), ("additions deletions", &one), ("blob_url raw_url contents_url", &url)])
    }

    pub(super) fn copilot_settings_json(&self) -> Value {
        let tools = json!({
            "codeql": true, "copilot_code_review": true, "secret_scanning": true,
            "dependency_vulnerability_checks": true,
        });
        json!({
            "require_actions_workflow_approval": self.repos[self.current].holds_workflows, "mcp_configuration": null,
            "enabled_tools": tools, "is_firewall_enabled": true, "is_firewall_recommended_allowlist_enabled": true,
            "custom_allowlist": [], "is_automations_enabled": false,
            "require_write_access_for_automation_triggers": true,
        })
    }
}

fn status(conclusion: &Option<String>) -> &'static str {
    if conclusion.is_some() { "completed" } else { "in_progress" }
}

fn url() -> Value {
    WEB.into()
}

fn text() -> Value {
    "x".into()
}

fn time() -> Value {
    "2026-01-01T00:00:00Z".into()
}

fn one() -> Value {
    1.into()
}

fn no() -> Value {
    false.into()
}

fn null() -> Value {
    Value::Null
}

fn none() -> Value {
    json!([])
}
