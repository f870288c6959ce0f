//! REST: issues, comments, labels and assignees.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Answer, Call, Response};
use crate::world::{APP, COPILOT, Issue, World, same};

const COPILOT_IN_REQUESTS: &str = "copilot-swe-agent[bot]";

impl World {
    pub(super) fn issues_api(&mut self, call: &Call<'_>) -> Answer {
        let method = call.request.method.as_str();
        if method != "GET" {
            self.need("issues")?;
        }
        match (method, call.route) {
            ("GET", []) => Ok(Response::json(200, self.repository_json())),
            ("GET", ["collaborators", login, "permission"]) => {
                let permission = if self.can_write(login) { "write" } else { "read" };
                Ok(Response::json(200, json!({"permission": permission, "role_name": permission, "user": null})))
            }
            ("GET", ["collaborators"]) => {
                self.need("collaborators")?;
                let writers = self.repos[self.current].writers.iter();
                self.page(call, writers.map(|login| self.writer_json(login)), Value::from)
            }
            ("GET", ["labels"]) => {
                let labels = self.repos[self.current].labels.iter();
                self.page(call, labels.map(|name| self.label_json(name)), Value::from)
            }
            ("POST", ["labels"]) if call.request.body["name"] == "" => {
                Err(Response::invalid("name", "missing_field", "name is missing"))
            }
            ("POST", ["labels"]) => {
                let name = call.request.body["name"].as_str().unwrap_or_default();
                if self.repo().labels.iter().any(|known| same(known, name)) {
                    return Err(Response::invalid("name", "already_exists", "name is taken"));
                }
                self.repo().labels.push(name.into());
                Ok(Response::json(201, self.label_json(name)))
            }
            ("GET", ["issues"]) => self.list_issues(call),
            ("GET", ["issues", "comments"]) => self.list_comments(call),
            ("POST", ["issues", "comments", id, "reactions"]) => {
                let id = id.parse().map_err(|_| Response::not_found())?;
                let is_new = self.reactions.insert((id, call.user.into()));
                let reaction = json!({
                    "id": id, "node_id": "R", "user": null, "content": call.request.body["content"], "created_at": self.stamp(),
                });
                Ok(Response::json(if is_new { 201 } else { 200 }, reaction))
            }
            (_, ["issues", "comments", id]) => {
                self.change_comment(call, id.parse().map_err(|_| Response::not_found())?)
            }
            (_, ["issues", number, rest @ ..]) => {
                let number = self.find_issue(call, number, rest)?;
                self.issue_api(call, number, rest)
            }
            _ => Err(Response::not_found()),
        }
    }

    fn find_issue(&self, call: &Call<'_>, number: &str, rest: &[&str]) -> Result<u32, Response> {
        let issue = number
            .parse()
            .ok()
            .and_then(|number| self.repos[self.current].issues.get(&number))
            .ok_or_else(Response::not_found)?;
        match &issue.transferred_to {
            Some((repo, number)) => Err(self.redirect(
                call.request,
                format!("/repos/{repo}/issues/{number}/{}", rest.join("/")).trim_end_matches('/'),
            )),
            None if issue.deleted => Err(Response::error(410, "This issue was deleted")),
            None => Ok(issue.number),
        }
    }

    fn list_issues(&self, call: &Call<'_>) -> Answer {
        let parameter = |name| call.request.parameter(name);
        let (state, labels, assignee) =
            (parameter("state").unwrap_or("open".into()), parameter("labels"), parameter("assignee"));
        let since = parameter("since").and_then(|since| since.parse::<Timestamp>().ok());
        let listed = |issue: &&Issue| {
            !issue.deleted
                && issue.transferred_to.is_none()
                && (state == "all" || issue.is_open() == (state == "open"))
                && labels.iter().flat_map(|labels| labels.split(',')).all(|label| issue.has_label(label))
                && assignee.as_deref().is_none_or(|wanted| wanted == "*" && !issue.assignees.is_empty())
                && since.is_none_or(|since| issue.updated_at >= since)
        };
        let mut issues: Vec<_> = self.repos[self.current].issues.values().filter(listed).collect();
        if parameter("sort").as_deref() == Some("updated") {
            issues.sort_by_key(|issue| issue.updated_at);
        }
        if parameter("direction").as_deref() != Some("asc") {
            issues.reverse();
        }
        self.page(call, issues.into_iter(), |page| page.into_iter().map(|issue| self.issue_json(issue)).collect())
    }

    fn list_comments(&self, call: &Call<'_>) -> Answer {
        let since = call.request.parameter("since").and_then(|since| since.parse::<Timestamp>().ok());
        let mut comments = Vec::new();
        for issue in
            self.repos[self.current].issues.values().filter(|issue| !issue.deleted && issue.transferred_to.is_none())
        {
            let shown = issue
                .comments
                .iter()
                .filter(|comment| comment.visible_at <= self.now() && Some(comment.updated_at) >= since);
            comments.extend(shown.map(|comment| (issue.number, comment)));
        }
        comments.sort_by_key(|(_, comment)| comment.id);
        let sort = call.request.parameter("sort");
        if sort.as_deref() == Some("updated") {
            comments.sort_by_key(|(_, comment)| comment.updated_at);
        }
        if sort.is_some() && call.request.parameter("direction").as_deref() == Some("desc") {
            comments.reverse();
        }
        self.page(call, comments.into_iter(), |page| {
            page.into_iter().map(|(number, comment)| self.comment_json(number, comment)).collect()
        })
    }

    fn issue_api(&mut self, call: &Call<'_>, number: u32, rest: &[&str]) -> Answer {
        let (user, body, now) = (call.user, &call.request.body, self.now());
        let names =
            |key: &str| body[key].as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>();
        let issue = &self.repos[self.current].issues[&number];
        match (call.request.method.as_str(), rest) {
            ("GET", []) => {}
            ("GET", ["comments"]) => {
                let shown = issue.comments.iter().filter(|comment| comment.visible_at <= now);
                return self.page(call, shown, |page| {
                    page.into_iter().map(|comment| self.comment_json(number, comment)).collect()
                });
            }
            ("GET", ["timeline"]) => return self.page(call, self.timeline_json(issue).into_iter(), Value::from),
            ("GET", ["dependencies", "blocked_by"]) => {
                let issues = &self.repos[self.current].issues;
                let blockers: Vec<_> =
                    issue.blocked_by.iter().map(|blocker| self.issue_json(&issues[blocker])).collect();
                return self.page(call, blockers.into_iter(), Value::from);
            }
            ("GET", ["assignees", login]) if self.is_assignable(number, login) => {
                return Ok(Response::json(204, Value::Null));
            }
            ("POST", ["comments"]) => {
                return self.post_comment(number, user, body["body"].as_str().unwrap_or_default());
            }
            ("PATCH", []) if body["state"] == "closed" => {
                self.close(number, user);
                self.issue(number).state_reason = body["state_reason"].as_str().map(Into::into);
            }
            ("PATCH", []) if body["state"] == "open" => {
                if !self.issue(number).is_open() {
                    self.reopen(number, user);
                }
            }
            ("POST" | "DELETE", ["labels", ..]) if !self.can_write(user) && user != APP => {
                return Err(Response::error(403, "Must have admin rights to Repository."));
            }
            ("POST", ["labels"]) => {
                names("labels").into_iter().for_each(|name| self.label(number, user, name));
                return Ok(Response::json(200, self.labels_json(&self.repos[self.current].issues[&number])));
            }
            ("DELETE", ["labels", name @ ..]) => {
                let removed = self.unlabel(number, user, &name.join("/"));
                let left = Response::json(200, self.labels_json(&self.repos[self.current].issues[&number]));
                return if removed { Ok(left) } else { Err(Response::error(404, "Label does not exist")) };
            }
            ("POST", ["assignees"]) => {
                for login in names("assignees") {
                    self.add_assignee(number, user, login, &body["agent_assignment"])?;
                }
                let mut answer = self.issue_json(&self.repos[self.current].issues[&number]);
                // In this answer alone, Copilot is no `Bot`.
                for assignee in answer["assignees"].as_array_mut().into_iter().flatten() {
                    assignee["type"] = "User".into();
                }
                return Ok(Response::json(201, answer));
            }
            ("DELETE", ["assignees"]) => {
                names("assignees").into_iter().for_each(|login| {
                    self.unassign(number, user, if login == COPILOT_IN_REQUESTS { COPILOT } else { login })
                });
            }
            _ => return Err(Response::not_found()),
        }
        Ok(Response::json(200, self.issue_json(&self.repos[self.current].issues[&number])))
    }

    fn is_assignable(&self, number: u32, login: &str) -> bool {
        let comments = &self.repos[self.current].issues[&number].comments;
        !self.denied.contains(&format!("assign {login}"))
            && (self.can_write(login) || comments.iter().any(|comment| same(&comment.author, login)))
    }

    /// A login that cannot be assigned is dropped without a word.
    fn add_assignee(&mut self, number: u32, user: &str, login: &str, options: &Value) -> Result<(), Response> {
        if login == COPILOT_IN_REQUESTS {
            self.need("copilot")?;
            if self.repo().has_copilot && !self.issue(number).is_assigned_to(COPILOT) {
                self.copilot_is_assigned(number, user, options.clone());
            }
        } else if self.is_assignable(number, login) && (self.can_write(user) || user == APP) {
            self.assign(number, user, login);
        }
        Ok(())
    }

    fn post_comment(&mut self, number: u32, user: &str, body: &str) -> Answer {
        let issue = self.issue(number);
        if issue.locked {
            return Err(Response::error(403, "Unable to create comment because issue is locked."));
        }
        if issue.comments.len() >= 2500 {
            return Err(Response::error(403, "Commenting is disabled on issues with more than 2500 comments"));
        }
        if body.chars().count() > 65_536 {
            return Err(Response::invalid("body", "custom", "Body is too long (maximum is 65536 characters)"));
        }
        if issue.pull.is_some() && body.contains("@copilot") {
            self.copilot_is_mentioned(number);
        }
        let id = self.comment(number, user, body);
        self.comment_answer(201, number, id)
    }

    fn change_comment(&mut self, call: &Call<'_>, id: u64) -> Answer {
        match call.request.method.as_str() {
            "PATCH" => {
                let number = self.edit_comment(id, call.request.body["body"].as_str().unwrap_or_default());
                self.comment_answer(200, number.ok_or_else(Response::not_found)?, id)
            }
            "GET" => {
                let mut issues = self.repos[self.current].issues.values();
                let issue = issues.find(|issue| issue.comments.iter().any(|comment| comment.id == id));
                self.comment_answer(200, issue.ok_or_else(Response::not_found)?.number, id)
            }
            "DELETE" if self.delete_comment(id) => Ok(Response::json(204, Value::Null)),
            _ => Err(Response::not_found()),
        }
    }

    fn comment_answer(&self, status: u16, number: u32, id: u64) -> Answer {
        let comment = self.repos[self.current].issues[&number].comments.iter().rfind(|comment| comment.id == id);
        Ok(Response::json(status, self.comment_json(number, comment.ok_or_else(Response::not_found)?)))
    }
}
