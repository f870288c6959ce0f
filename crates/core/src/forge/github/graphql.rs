//! GraphQL, where a failure arrives as a 200. An answer with an error in it is no answer, since its data may be
//! partial. The one exception is a link to an issue from somewhere that the token may not see.

use http::Method;
use rules::model::IssueKey;
use rules::text;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::GitHub;
use crate::error::{Code, Error, Result};
use crate::forge::Forge;
use crate::forge::http::Repeat;

impl GitHub<'_> {
    /// Runs a document and reads what lies at `pointer` under `data`.
    pub(super) async fn graphql<T: DeserializeOwned>(
        &self,
        document: &str,
        variables: Value,
        pointer: &str,
    ) -> Result<T> {
        // GitHub Enterprise Server has REST at /api/v3 and GraphQL at /api/graphql.
        let url = self.http.url(if self.http.base.path().ends_with("/api/v3") { "../graphql" } else { "graphql" });
        let body = json!({"query": document, "variables": variables});
        let answer: Value = self.http.request(Method::POST, url.clone(), body, Repeat::Harmless).await?;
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
            .ok_or_else(|| self.http.unreadable(&url))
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
