//! GraphQL, by operation name. The contract check holds each answer against its document and GitHub's schema.

use serde_json::{Value, json};

use super::Request;
use super::shapes::is_bot;
use crate::QueuePlace;
use crate::pulls::{MAIN, Pull};
use crate::world::{COPILOT, Issue, World, same};

const PAGE: usize = 100;

impl World {
    pub(super) fn graphql(&mut self, request: &Request, user: &str) -> Value {
        let variables = &request.body["variables"];
        let operation = request.operation().unwrap_or_default();
        let failure = |kind, message| json!({"data": null, "errors": [{"type": kind, "message": message}]});
        if operation != "Edited" && self.need("pulls").is_err() {
            return failure("FORBIDDEN", "Resource not accessible by personal access token");
        }
        let id: Vec<usize> =
            variables["id"].as_str().unwrap_or_default().split('_').filter_map(|part| part.parse().ok()).collect();
        let name = format!(
            "{}/{}",
            variables["owner"].as_str().unwrap_or_default(),
            variables["name"].as_str().unwrap_or_default()
        );
        let named =
            self.repos.iter().position(|repo| same(&repo.name, &name) || repo.former_name.as_ref() == Some(&name));
        let Some(repo) = named.or(id.first().copied()) else {
            return failure("NOT_FOUND", "Could not resolve to a Repository");
        };
        self.current = repo;
        let number =
            variables["number"].as_u64().map_or_else(|| id.get(1).copied().unwrap_or(0) as u32, |number| number as u32);
        let data = match operation {
            "Assignable" => {
                let bot = self.repo().has_copilot.then(|| actor(COPILOT));
                json!({"repository": {"suggestedActors": {"nodes": bot.into_iter().collect::<Value>()}}})
            }
            "RepoRules" => {
                let repo = self.repo();
                let protection = json!({"requiresSignatures": false, "requiresLinearHistory": false, "requiredApprovingReviewCount": 1});
                json!({"repository": {
                    "squashMergeAllowed": !repo.forbids_squash, "mergeCommitAllowed": true, "rebaseMergeAllowed": true,
                    "mergeQueue": repo.has_merge_queue.then(|| json!({"configuration": {"mergeMethod": "SQUASH"}})),
                    "ref": {"refUpdateRule": repo.requires_approval.then_some(protection)},
                }})
            }
            _ if !self.repo().issues.contains_key(&number) => {
                return failure("NOT_FOUND", "Could not resolve to a node");
            }
            "Edited" => json!({"repository": {"issue": {"lastEditedAt": self.issue(number).edited_at}}}),
            "Links" => self.links(number),
            "OpenFixes" => self.open_fixes(number),
            "Summary" => {
                let pr = self.issue(number).clone();
                let summary = pr.pull.as_ref().map(|pull| self.summary(&pr, pull));
                json!({"repository": {"pullRequest": summary}})
            }
            "Merged" => {
                let pull = self.pull(number).clone();
                json!({"repository": {"pullRequest": {
                    "mergedAt": pull.merged.as_ref().and(self.issue(number).closed_at),
                    "mergedBy": pull.merged.map(|(by, _)| actor(&by)),
                    "mergeCommit": pull.merge_commit.map(|sha| json!({"oid": sha})),
                }}})
            }
            "Gate" => self.gate(number),
            "ReviewEdits" => {
                let reviews = self.pull(number).written_reviews.iter();
                let nodes: Value =
                    reviews.map(|it| json!({"id": format!("PRR_{}", it.id), "lastEditedAt": it.edited_at})).collect();
                json!({"repository": {"pullRequest": {"reviews": {"nodes": nodes}}}})
            }
            "MarkReady" => {
                self.pull(number).draft = false;
                self.event(number, user, "ready_for_review", json!({}));
                json!({"markPullRequestReadyForReview": {"clientMutationId": null}})
            }
            "ResolveThread" => {
                self.pull(number).threads[id[2]].resolved = true;
                json!({"resolveReviewThread": {"clientMutationId": null}})
            }
            "Enqueue" => {
                let is_fit = !["BLOCKED", "DIRTY"].contains(&self.merge_state(number));
                let pull = self.pull(number);
                if !is_fit || variables["head"] != pull.head() || pull.queue_place == QueuePlace::In {
                    return failure("UNPROCESSABLE", "Pull request cannot be added to the merge queue");
                }
                self.enqueue(number, user);
                json!({"enqueuePullRequest": {"clientMutationId": null}})
            }
            "Dequeue" => {
                self.dequeue(number, user);
                json!({"dequeuePullRequest": {"clientMutationId": null}})
            }
            "ClosePull" => {
                self.close(number, user);
                json!({"closePullRequest": {"clientMutationId": null}})
            }
            _ => return failure("UNKNOWN", "the sandbox does not know this operation"),
        };
        json!({"data": data})
    }

    fn links(&self, issue: u32) -> Value {
        let pulls = || self.repos[self.current].issues.values().filter_map(|pr| Some((pr, pr.pull.as_ref()?)));
        let summaries = |wanted: fn(&Pull) -> &Vec<u32>| {
            pulls().filter(move |(_, pull)| wanted(pull).contains(&issue)).map(|(pr, pull)| self.summary(pr, pull))
        };
        let mentions =
            summaries(|pull| &pull.mentions).map(|pr| json!({"__typename": "CrossReferencedEvent", "source": pr}));
        let connections = summaries(|pull| &pull.connected)
            .map(|pr| json!({"__typename": "ConnectedEvent", "source": {}, "subject": pr}));
        json!({"repository": {
            "nameWithOwner": self.repos[self.current].name,
            "issue": {
                "closedByPullRequestsReferences": connection(summaries(|pull| &pull.closes)),
                "timelineItems": connection(mentions.chain(connections)),
            },
            "pullRequests": {"nodes": pulls().rev().take(50).map(|(pr, pull)| self.summary(pr, pull)).collect::<Value>()},
        }})
    }

    fn open_fixes(&self, issue: u32) -> Value {
        let repo = &self.repos[self.current];
        let mut nodes = Vec::new();
        for pr in repo.issues.values().filter(|pr| pr.is_open()) {
            if pr.pull.as_ref().is_some_and(|pull| pull.closes.contains(&issue)) {
                let repository = json!({"nameWithOwner": repo.name});
                nodes.push(json!({"number": pr.number, "state": "OPEN", "repository": repository}));
            }
        }
        json!({"repository": {"issue": {"closedByPullRequestsReferences": {"nodes": nodes}}}})
    }

    fn summary(&self, pr: &Issue, pull: &Pull) -> Value {
        let repository = json!({"nameWithOwner": self.repos[self.current].name});
        json!({
            "id": format!("PR_{}_{}", self.current, pr.number), "number": pr.number, "state": state(pr, pull),
            "body": pr.body, "createdAt": pr.created_at, "closedAt": pr.closed_at, "changedFiles": pull.files.len(),
            "headRefName": pull.branch, "isCrossRepository": pull.from_fork, "author": actor(&pr.author),
            "isInMergeQueue": pull.queue_place == QueuePlace::In,
            "repository": repository, "closingIssuesReferences": {"totalCount": pull.closes.len()},
        })
    }

    fn gate(&mut self, number: u32) -> Value {
        let (merge_state, decision, pr) =
            (self.merge_state(number), self.review_decision(number), self.issue(number).clone());
        let pull = pr.pull.as_ref().expect("asked of a pull request");
        let threads = pull.threads.iter().enumerate().map(|(place, thread)| {
            let comments = thread.authors.iter().map(|author| {
                json!({
                    "author": actor(author), "body": "Is this right?",
                })
            });
            json!({
                "id": format!("RT_{}_{number}_{place}", self.current), "isResolved": thread.resolved,
                "viewerCanResolve": true, "path": "src/part1.rs", "comments": connection(comments),
            })
        });
        let reviews = pull.reviews.iter().map(|review| {
            json!({
                "state": if review.approves { "APPROVED" } else { "CHANGES_REQUESTED" },
                "author": actor(&review.author), "authorCanPushToRepository": self.can_write(&review.author),
                "commit": {"oid": review.sha}, "submittedAt": review.at,
            })
        });
        let commits = pull.commits.iter().skip(pull.commits.len().saturating_sub(10)).map(|commit| {
            json!({"commit": {"oid": commit.sha, "committedDate": commit.at,
                "author": {"user": {"login": commit.author}},
                "signature": commit.by_github.then(|| json!({"wasSignedByGitHub": true})),
                "parents": {"nodes": commit.parents.iter().map(|sha| json!({"oid": sha})).collect::<Value>()}}})
        });
        let queue_events = match &pull.queue_place {
            QueuePlace::NeverIn => json!([]),
            QueuePlace::In => json!([{"__typename": "AddedToMergeQueueEvent"}]),
            QueuePlace::Removed { at, reason, tested } => json!([{
                "__typename": "RemovedFromMergeQueueEvent", "createdAt": at, "reason": reason,
                "beforeCommit": tested.as_ref().map(|sha| json!({"oid": sha})),
            }]),
        };
        let mergeable = if pull.mergeability_unknown {
            "UNKNOWN"
        } else if pull.conflicts {
            "CONFLICTING"
        } else {
            "MERGEABLE"
        };
        json!({"repository": {"pullRequest": {
            "state": state(&pr, pull), "isDraft": pull.draft, "changedFiles": pull.files.len(),
            "headRefOid": pull.head(),
            "baseRefName": pull.base, "baseRepository": {"defaultBranchRef": {"name": MAIN}}, "mergeable": mergeable,
            "mergeStateStatus": merge_state, "reviewDecision": decision,
            "isMergeQueueEnabled": self.repos[self.current].has_merge_queue, "timelineItems": {"nodes": queue_events},
            "reviewThreads": connection(threads), "latestOpinionatedReviews": connection(reviews),
            "commits": {"nodes": commits.collect::<Value>()},
        }}})
    }
}

fn state(pr: &Issue, pull: &Pull) -> &'static str {
    if pull.merged.is_some() {
        "MERGED"
    } else if pr.is_open() {
        "OPEN"
    } else {
        "CLOSED"
    }
}

fn connection(mut nodes: impl Iterator<Item = Value>) -> Value {
    let page: Value = nodes.by_ref().take(PAGE).collect();
    json!({"pageInfo": {"hasNextPage": nodes.next().is_some()}, "nodes": page})
}

/// GraphQL has other names for bots than REST has.
fn actor(login: &str) -> Value {
    let name = if login == COPILOT { "copilot-swe-agent" } else { login.trim_end_matches("[bot]") };
    if login.is_empty() {
        Value::Null
    } else {
        json!({"__typename": if is_bot(login) { "Bot" } else { "User" }, "login": name})
    }
}
