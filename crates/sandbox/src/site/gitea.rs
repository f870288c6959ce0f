//! A new repository on the real Gitea as a site.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::gitea_server::SERVER;
use super::{BranchRule, Seen, Site};
use crate::{BOT, OWNER};

/// "x" and a line break, in Base64.
const FILE_CONTENT: &str = "eAo=";

pub struct GiteaSite {
    /// `owner/name`.
    pub repo: String,
    /// Of the workers' clocks. The server's cannot be moved.
    ahead: Mutex<SignedDuration>,
}

fn new_name(start: &str) -> String {
    static LAST: AtomicU32 = AtomicU32::new(0);
    format!("{start}-{}", LAST.fetch_add(1, Ordering::Relaxed))
}

fn texts(list: &Value, field: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|item| item[field].as_str().map(Into::into)).collect()
}

impl GiteaSite {
    pub fn of_user() -> Self {
        let site = Self::made_by("users_repository");
        site.ask(OWNER, "PUT ~/collaborators/ann", json!({"permission": "write"}));
        site
    }

    /// Each worker writes through a team of its own, and `reader` is in a team that only reads. `ann` has no access.
    pub fn of_organisation() -> Self {
        Self::made_by("organisations_repository")
    }

    fn made_by(method: &str) -> Self {
        let repo = SERVER.order(json!([method, new_name("widgets")])).expect("a new repository");
        Self { repo: repo.as_str().expect("its name").into(), ahead: Mutex::default() }
    }

    pub fn url(&self) -> &'static str {
        &SERVER.url
    }

    pub fn owner(&self) -> &str {
        self.repo.split('/').next().unwrap_or_default()
    }

    pub fn new_token(&self, login: &str, scopes: &[&str]) -> String {
        SERVER.order(json!(["new_token", login, scopes])).expect("a token").as_str().expect("text").into()
    }

    /// `request` is such as `GET ~/labels`, where `~` is the repository.
    pub fn try_asking(&self, login: &str, request: &str, body: Value) -> Result<Value, String> {
        let (method, path) = request.split_once(' ').expect("a method and a path");
        SERVER.order(json!(["ask", method, path.replace('~', &format!("repos/{}", self.repo)), body, login]))
    }

    #[track_caller]
    pub fn ask(&self, login: &str, request: &str, body: Value) -> Value {
        self.try_asking(login, request, body).unwrap_or_else(|refusal| panic!("{request}: {refusal}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask(OWNER, &format!("GET {path}"), Value::Null)
    }

    /// Even if there is one of that name.
    pub fn new_label(&self, name: &str) -> Value {
        self.ask(OWNER, "POST ~/labels", json!({"name": name, "color": "#00aabb"}))["id"].take()
    }

    pub fn label_names(&self) -> Vec<String> {
        texts(&self.get("~/labels"), "name")
    }

    /// Adds a file, by `ann`. A branch that is not there is made from `main`.
    pub fn commit(&self, branch: &str, file: &str, base64: &str, message: &str) {
        let exists = self.try_asking(OWNER, &format!("GET ~/branches/{branch}"), Value::Null).is_ok();
        let place = if exists { "branch" } else { "new_branch" };
        self.ask(
            "ann",
            &format!("POST ~/contents/{file}"),
            json!({place: branch, "content": base64, "message": message}),
        );
    }

    pub fn add_signing_key(&self, login: &str, public_key: &str) {
        SERVER.order(json!(["add_signing_key", login, public_key])).expect("Gitea takes it");
    }

    pub fn head_of(&self, pr: u32) -> String {
        self.get(&format!("~/pulls/{pr}"))["head"]["sha"].as_str().expect("a commit").into()
    }

    pub fn is_behind(&self, pr: u32) -> bool {
        SERVER.order(json!(["is_behind", self.get(&format!("~/pulls/{pr}"))["id"]])) == Ok(true.into())
    }

    /// Gitea works on pushes in the background, in real time.
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !holds() {
            assert!(Instant::now() < deadline, "it never came about that {what}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn label_id(&self, list: &str, name: &str) -> Option<Value> {
        let labels = self.get(list);
        labels.as_array()?.iter().find(|label| label["name"] == name).map(|label| label["id"].clone())
    }

    fn edit(&self, number: u32, login: &str, fields: Value) {
        self.ask(login, &format!("PATCH ~/issues/{number}"), fields);
    }
}

impl Site for GiteaSite {
    fn settings(&self) -> Value {
        json!({"forge": "gitea", "api_url": self.url(), "repo": self.repo})
    }

    fn token_of(&self, login: &str) -> String {
        SERVER.tokens[login].clone()
    }

    fn now(&self) -> Timestamp {
        Timestamp::now() + *self.ahead.lock().expect("no panic holds it")
    }

    fn wait(&self, duration: SignedDuration) {
        *self.ahead.lock().expect("no panic holds it") += duration;
    }

    fn pass(&self, seconds: i64) {
        self.wait(SignedDuration::from_secs(seconds));
        SERVER.order(json!(["age", self.repo, seconds])).expect("it makes no request");
    }

    fn make_private(&self) {
        for author in self.get("~/issues").as_array().into_iter().flatten().map(|issue| &issue["user"]["login"]) {
            if let Some(login @ ("stranger" | "reader")) = author.as_str() {
                self.ask(OWNER, &format!("PUT ~/collaborators/{login}"), json!({"permission": "read"}));
            }
        }
        self.ask(OWNER, "PATCH ~", json!({"private": true}));
    }

    fn open_by(&self, author: &str, title: &str, body: &str) -> u32 {
        let issue = self.ask(author, "POST ~/issues", json!({"title": title, "body": body}));
        issue["number"].as_u64().expect("a number") as u32
    }

    fn see(&self, number: u32) -> Seen {
        let issue = self.get(&format!("~/issues/{number}"));
        let mut assignees = texts(&issue["assignees"], "login");
        assignees.sort();
        Seen {
            body: issue["body"].as_str().unwrap_or_default().into(),
            title: issue["title"].as_str().expect("a title").into(),
            is_open: issue["state"] == "open",
            labels: texts(&issue["labels"], "name"),
            assignees,
            comments: texts(&self.get(&format!("~/issues/{number}/comments")), "body"),
        }
    }

    fn label(&self, number: u32, name: &str) {
        let id = self.label_id("~/labels", name).unwrap_or_else(|| self.new_label(name));
        self.ask(OWNER, &format!("POST ~/issues/{number}/labels"), json!({"labels": [id]}));
    }

    fn unlabel(&self, number: u32, name: &str) {
        let id = self.label_id(&format!("~/issues/{number}/labels"), name).expect("the issue has that label");
        self.ask(OWNER, &format!("DELETE ~/issues/{number}/labels/{id}"), Value::Null);
    }

    fn assign(&self, number: u32, login: &str) {
        let mut assignees = self.see(number).assignees;
        assignees.push(login.into());
        self.edit(number, OWNER, json!({"assignees": assignees}));
    }

    fn comment(&self, number: u32, author: &str, body: &str) -> u64 {
        let comment = self.ask(author, &format!("POST ~/issues/{number}/comments"), json!({"body": body}));
        comment["id"].as_u64().expect("an id")
    }

    fn edit_comment(&self, id: u64, author: &str, body: &str) {
        self.ask(author, &format!("PATCH ~/issues/comments/{id}"), json!({"body": body}));
    }

    fn count_reactions(&self, comment: u64) -> usize {
        self.get(&format!("~/issues/comments/{comment}/reactions")).as_array().map_or(0, Vec::len)
    }

    fn upload(&self, number: u32, name: &str, contents: &[u8]) -> String {
        let order = json!(["upload", self.repo, number, name, BASE64_STANDARD.encode(contents)]);
        SERVER.order(order).expect("Gitea takes it").as_str().expect("its address").into()
    }

    fn approve_with(&self, pr: u32, author: &str, body: &str) {
        let review = json!({"event": "APPROVED", "body": body, "commit_id": self.head_of(pr)});
        self.ask(author, &format!("POST ~/pulls/{pr}/reviews"), review);
    }

    fn edit_review(&self, pr: u32, author: &str, body: &str) {
        let timeline = self.get(&format!("~/issues/{pr}/timeline"));
        let review = timeline.as_array().into_iter().flatten().rfind(|event| event["type"] == "review");
        self.edit_comment(review.and_then(|event| event["id"].as_u64()).expect("it has a review"), author, body);
    }

    fn dismiss_review(&self, pr: u32) {
        let reviews = self.get(&format!("~/pulls/{pr}/reviews"));
        let id = &reviews.as_array().and_then(|all| all.last()).expect("it has a review")["id"];
        self.ask(OWNER, &format!("POST ~/pulls/{pr}/reviews/{id}/dismissals"), json!({"message": "Stale."}));
    }

    fn start_thread(&self, pr: u32, author: &str) {
        let comments = json!([{"path": "a", "new_position": 1, "body": "Is this right?"}]);
        self.ask(author, &format!("POST ~/pulls/{pr}/reviews"), json!({"event": "COMMENT", "comments": comments}));
    }

    fn delete_comments(&self, number: u32) {
        for comment in self.get(&format!("~/issues/{number}/comments")).as_array().expect("a list") {
            self.ask(OWNER, &format!("DELETE ~/issues/comments/{}", comment["id"]), Value::Null);
        }
    }

    fn edit_body(&self, number: u32, author: &str, body: &str) {
        self.edit(number, author, json!({"body": body}));
    }

    fn retitle(&self, number: u32, author: &str, title: &str) {
        self.edit(number, author, json!({"title": title}));
    }

    fn close(&self, number: u32) {
        self.edit(number, OWNER, json!({"state": "closed"}));
    }

    fn block(&self, number: u32, blocker: u32) {
        let (owner, name) = self.repo.split_once('/').expect("owner/name");
        let blocker = json!({"owner": owner, "repo": name, "index": blocker});
        self.ask(OWNER, &format!("POST ~/issues/{number}/dependencies"), blocker);
    }

    fn push(&self, branch: &str) {
        self.commit(branch, &new_name("part"), FILE_CONTENT, "Change a part");
    }

    fn propose(&self, branch: &str, body: &str) -> u32 {
        self.push(branch);
        let pull = json!({"head": branch, "base": "main", "title": "Mend it", "body": body});
        self.ask("ann", "POST ~/pulls", pull)["number"].as_u64().expect("a number") as u32
    }

    fn report_with(&self, pr: u32, check: &str, state: &str, description: &str) {
        let status = json!({"context": check, "state": state, "description": description});
        self.ask(OWNER, &format!("POST ~/statuses/{}", self.head_of(pr)), status);
    }

    fn report_on_commit(&self, commit: &str, check: &str, state: &str) {
        self.ask(OWNER, &format!("POST ~/statuses/{commit}"), json!({"context": check, "state": state}));
    }

    fn review(&self, pr: u32, author: &str, approves: bool) {
        let event = if approves { "APPROVED" } else { "REQUEST_CHANGES" };
        let review = json!({"event": event, "body": "Thanks.", "commit_id": self.head_of(pr)});
        self.ask(author, &format!("POST ~/pulls/{pr}/reviews"), review);
    }

    fn request_changes(&self, pr: u32, author: &str, body: &str, on_line: &str) {
        let comments = json!([{"path": "a", "new_position": 1, "body": on_line}]);
        let review =
            json!({"event": "REQUEST_CHANGES", "body": body, "commit_id": self.head_of(pr), "comments": comments});
        self.ask(author, &format!("POST ~/pulls/{pr}/reviews"), review);
    }

    fn resolve_threads(&self, pr: u32) {
        let id = self.get(&format!("~/issues/{pr}"))["id"].take();
        SERVER.order(json!(["resolve_threads", id])).expect("it makes no request");
    }

    fn set_rule(&self, rule: BranchRule) {
        let protection = match rule {
            BranchRule::NoPush => json!({"rule_name": "agent/*", "enable_push": false}),
            BranchRule::NoPushOfFile(file) => {
                json!({"rule_name": "agent/*", "enable_push": true, "protected_file_patterns": file})
            }
            BranchRule::NoMergeOfFile(file) => json!({"rule_name": "main", "protected_file_patterns": file}),
            BranchRule::UpToDate => json!({"rule_name": "main", "enable_push": true, "block_on_outdated_branch": true}),
            BranchRule::NoWorkflowChange => return,
        };
        self.ask(OWNER, "POST ~/branch_protections", protection);
    }

    fn lift_rule(&self) {
        for name in texts(&self.get("~/branch_protections"), "rule_name") {
            self.ask(OWNER, &format!("DELETE ~/branch_protections/{}", name.replace('/', "%2F")), Value::Null);
        }
    }

    fn token_that_cannot_push(&self) -> String {
        self.new_token(BOT, &["write:issue", "read:repository", "read:user"])
    }

    fn clone_url(&self) -> String {
        format!("{}/{}.git", self.url(), self.repo)
    }

    fn merge(&self, pr: u32) {
        let request = format!("POST ~/pulls/{pr}/merge");
        self.wait_until("it merges", || self.try_asking(OWNER, &request, json!({"Do": "squash"})).is_ok());
    }

    fn is_merged(&self, pr: u32) -> bool {
        self.get(&format!("~/pulls/{pr}"))["merged"] == true
    }

    fn settle(&self, pr: u32) {
        self.wait_until("it can merge", || {
            let newest = self.get(&format!("~/pulls/{pr}/commits"))[0]["sha"].take();
            let pull = self.get(&format!("~/pulls/{pr}"));
            // It notes the push last, and dates it then.
            let timeline = self.get(&format!("~/issues/{pr}/timeline"));
            let mut pushes = timeline.as_array().into_iter().flatten().filter(|event| event["type"] == "pull_push");
            let is_noted = pushes.any(|push| push["body"].to_string().contains(newest.as_str().unwrap_or_default()));
            pull["head"]["sha"] == newest && pull["mergeable"] == true && is_noted
        });
    }
}
