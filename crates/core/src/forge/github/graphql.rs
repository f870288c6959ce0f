//! GraphQL, where a failure arrives as a 200. An answer with an error in it is no answer, since its data may be
//! partial. The one exception is a link to an issue from somewhere that the token may not see.

use http::Method;
use jiff::Timestamp;
use rules::model::{EventKind, IssueKey};
use rules::text;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::failure;
use super::pull_wire::Fix;
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::http::{GitHub, Repeat};

impl GitHub<'_> {
    /// Runs a document and reads what lies at `pointer` under `data`.
    pub(super) async fn graphql<T: DeserializeOwned>(
        &self,
        document: &str,
        variables: Value,
        pointer: &str,
    ) -> Result<T> {
        // GitHub Enterprise Server has REST at /api/v3 and GraphQL at /api/graphql.
        let url = self.url(if self.base.path().ends_with("/api/v3") { "../graphql" } else { "graphql" });
        let body = json!({"query": document, "variables": variables});
        let answer: Value = self.change(Method::POST, url.clone(), body, Repeat::Harmless).await?;
        let mut errors = answer["errors"].as_array().into_iter().flatten();
        if let Some(error) = errors.find(|error| !is_withheld_link(error)) {
            let (code, hint) = match error["type"].as_str() {
                Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => {
                    (Code::Forbidden, "`hermes issues doctor` names what the token lacks.")
                }
                Some("NOT_FOUND") => (Code::NotFound, "Check that it still exists and that the token may see it."),
                // The second is a document that this server's schema does not fit.
                kind if kind == Some("UNPROCESSABLE") || error["extensions"]["code"].is_string() => {
                    (Code::Rejected, "The same request would fail again.")
                }
                _ => (Code::Unavailable, "Try again in a few minutes."),
            };
            let said = text::line(&self.scrubber().scrub(error["message"].as_str().unwrap_or_default()), 300);
            return Err(Error::new(code, format!("GitHub's GraphQL API answered: {said}")).hint(hint));
        }
        answer["data"]
            .pointer(pointer)
            .and_then(|data| T::deserialize(data).ok())
            .ok_or_else(|| failure::unreadable(&url))
    }

    /// GraphQL always costs quota, so it is asked only if something has linked to the issue.
    pub async fn open_fixes(&self, issue: &IssueKey) -> Result<Vec<IssueKey>> {
        if !self.is_linked_to(issue).await? {
            return Ok(Vec::new());
        }
        let document = include_str!("graphql/open_fixes.graphql");
        let nodes = "/repository/issue/closedByPullRequestsReferences/nodes";
        let answer = self.graphql::<Vec<Option<Fix>>>(document, variables(issue), nodes).await;
        // A token with Issues alone may not see pull requests, and an older server cannot be asked.
        let fixes = answer.tolerate(&[Code::Forbidden, Code::Rejected])?.unwrap_or_default();
        Ok(fixes.iter().flatten().filter_map(Fix::key_if_open).collect())
    }

    async fn is_linked_to(&self, issue: &IssueKey) -> Result<bool> {
        let url = self.issue_url(issue, "/timeline");
        if let Some(&known) = self.known.borrow().get(&url) {
            return Ok(known);
        }
        let timeline = self.timeline(issue).await?;
        let is_linked = timeline.iter().any(|event| event.kind == EventKind::Linked);
        self.known.borrow_mut().insert(url, is_linked);
        Ok(is_linked)
    }

    /// REST does not say when an issue's body was last edited.
    pub async fn body_edited_at(&self, issue: &IssueKey) -> Result<Option<Timestamp>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Edited {
            last_edited_at: Option<Timestamp>,
        }
        let document = include_str!("graphql/edited.graphql");
        Ok(self.graphql::<Edited>(document, variables(issue), "/repository/issue").await?.last_edited_at)
    }
}

/// A pull request of our own repository is never withheld, so this cannot be one that we would merge.
fn is_withheld_link(error: &Value) -> bool {
    let path = &error["path"];
    let is_link = path[2] == "timelineItems" || path[2] == "closedByPullRequestsReferences";
    let is_refusal = error["type"] == "FORBIDDEN" || error["type"] == "NOT_FOUND";
    is_refusal && is_link && path[3] == "nodes" && path[4].is_number()
}

pub(super) fn variables(issue: &IssueKey) -> Value {
    let (owner, name) = issue.repo.owner_and_name();
    json!({"owner": owner, "name": name, "number": issue.number})
}
